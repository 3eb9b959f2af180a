"""`pinproof record`: golden traces from live traffic or a log, and their update."""

import argparse
import signal
import threading
from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pinproof.builds.pins import parse_pin
from pinproof.checks.traces import capture, replay, store
from pinproof.checks.traces.generations import own_fault
from pinproof.checks.traces.secrets import credentials_in
from pinproof.checks.traces.update import update_trace
from pinproof.commands import serve
from pinproof.config.line import LaunchLine
from pinproof.config.options import Options
from pinproof.config.resolve import as_given
from pinproof.config.spec import YOUR_LINE, Spec
from pinproof.config.stand_ins import runnable
from pinproof.config.targets import JEV, LLAMA
from pinproof.errors import HOLDS, UNVERIFIED, BadInput, PinproofError
from pinproof.models.own import own_model
from pinproof.servers.clients.endpoint import Endpoint
from pinproof.servers.relay import Relay, Request
from pinproof.servers.targets.resources import Resources
from pinproof.system import outlet
from pinproof.system.files import user_path
from pinproof.system.outlet import publishing
from pinproof.system.progress import say
from pinproof.system.text import plural, printable


class _Upstreams:
    """The servers behind the recorder. The proxy is started only if something asks for /v1/systemone."""

    def __init__(self, spec: Spec, stack: ExitStack, context: int, line: LaunchLine | None) -> None:
        if LLAMA.name not in spec.pins:
            raise BadInput("there is no llama pin to record from; pass --llama PIN or --upstream URL")
        self._resources = stack.enter_context(closing(Resources(spec)))
        self._stack, self._context, self._line = stack, context, line
        self._started: dict[str, Endpoint] = {}
        self._lock = threading.Lock()
        self.pin = spec.pins[LLAMA.name]

    def serving(self, path: str) -> Endpoint:
        subject = JEV.name if store.route_of(path) == store.SYSTEMONE else LLAMA.name
        with self._lock:
            if self.pin.is_attached:
                return self._resources.host.attach(subject, self.pin.value)
            if subject not in self._started:
                self._started[subject] = serve.start(self._resources, subject, context=self._context, line=self._line)
                self._stack.callback(self._started[subject].remove)
            return self._started[subject]


def run(values: argparse.Namespace) -> int:
    if values.update and values.import_from:
        raise BadInput("--update and --import are separate jobs; give one")
    options = Options.among(vars(values))
    spec = as_given(options, {} if values.import_from or values.upstream else None)
    (spec,) = runnable(spec)
    if values.upstream:
        spec = replace(spec, pins={LLAMA.name: parse_pin(f"url:{values.upstream.removeprefix('url:')}")}, model=None)
    folder, name = spec.traces or user_path("traces"), values.name and values.name.removesuffix(".jsonl")
    if name and (Path(name).is_absolute() or any(part.startswith(".") for part in name.split("/"))):
        raise BadInput(
            f"a trace named {name} would not be replayed; give a name below {folder.name}, with no leading dot"
        )
    if values.update:
        paths = store.trace_files(folder / f"{name}.jsonl" if name else folder)
        return _update(spec, paths, values.context, getattr(values, "force", False))
    stem = Path(values.import_from).stem.lstrip(".") if values.import_from else datetime.now().strftime("%Y%m%d-%H%M%S")
    with store.claiming(path := folder / f"{name or stem}.jsonl"):
        if path.exists():
            raise BadInput(f"{path} exists and would be lost; pass another --name")
        if values.import_from:
            count, whole = _import(spec, user_path(values.import_from), path), True
        else:
            count, whole = _listen(spec, path, values.context, values.port)
    print(f"recorded {plural(count, 'exchange')} in {path}" if count else "nothing was recorded")
    return HOLDS if count and whole else UNVERIFIED


def _declared(spec: Spec, path: Path) -> str:
    """The line for a new trace's header. Of a server that we did not start, it is known only if it was given."""
    started = LLAMA.name in spec.pins and not spec.pins[LLAMA.name].is_attached
    return spec.line.text(path.parent) if spec.line and (started or YOUR_LINE in spec.asked) else ""


def _import(spec: Spec, log: Path, path: Path) -> int:
    model, count, passed_over = own_model(spec.model) if spec.model else None, 0, Counter[str]()
    outlet.derived_from([log])
    with publishing(path) as trace:
        described = {"name": model.path.name, "sha256": model.sha256} if model else None
        trace.write(store.header_line(described, "import", _declared(spec, path)))
        for exchange in capture.imported(log, lambda why: passed_over.update([why])):
            trace.write(exchange.line())
            count += 1
        if not count:
            _tell(passed_over)
            raise BadInput(f"{log} holds no exchange" + " that can be stored" * bool(passed_over))
    _tell(passed_over)
    return count


def _listen(spec: Spec, path: Path, context: int, port: int) -> tuple[int, bool]:
    """How many exchanges were stored, and whether all that should have been were."""
    passed_over, lost = Counter[str](), []
    credentials_in({}, {})  # loads the rules before a client waits for them
    with ExitStack() as stack:
        upstreams, writer = _Upstreams(spec, stack, context, spec.line), store.Appender(path)
        stack.callback(writer.close)

        def keep(exchange: store.Recorded, request: Request) -> None:
            def heading() -> str:
                offered = next(
                    (value for name, value in request.headers.items() if name.lower() == "authorization"), ""
                )
                endpoint = upstreams.serving(request.path)
                endpoint = replace(endpoint, api_key=offered.removeprefix("Bearer ") or endpoint.api_key)
                return store.header_line(replay.model_fingerprint(endpoint), str(upstreams.pin), _declared(spec, path))

            try:
                writer.append(exchange, heading)
                if fault := own_fault(exchange):
                    say(printable(f"exchange {writer.count} is recorded, but will fail its replay: {fault}"))
            except PinproofError as error:  # the client still gets its reply
                lost.append(error)
                say(f"an exchange was not recorded: {error}")

        behaviour = capture.recording(
            lambda route: upstreams.serving(route).url, keep, lambda why: passed_over.update([why])
        )
        stack.callback((relay := Relay(behaviour, port)).close)
        upstreams.serving(store.COMPLETION)
        with suppress(KeyboardInterrupt):
            print(f"recording: point your client at {relay.url}; Ctrl-C ends it", flush=True)
            while True:
                signal.pause()
    _tell(passed_over)
    return writer.count, not lost


def _tell(passed_over: Counter[str]) -> None:
    for why, count in passed_over.most_common():
        print(printable(f"not recorded: {count} x {why}"))


def _update(spec: Spec, paths: list[Path], context: int, force: bool) -> int:
    changed = 0
    # One stack holds every new file, so that none replaces its old one unless all were answered.
    with ExitStack() as drafts:
        for path in dict.fromkeys(each.resolve() for each in paths):
            drafts.enter_context(store.claiming(path))
        for path in paths:
            line = spec.line if YOUR_LINE in spec.asked else replay.launch_line_of(path, spec.line)
            with ExitStack() as servers:
                upstreams = _Upstreams(
                    spec, servers, max(context, replay.longest_context(path)), line and line.with_own_key()
                )
                draft, launch = drafts.enter_context(publishing(path)), line.text(path.parent) if line else ""
                changed += update_trace(path, draft, upstreams.serving, str(upstreams.pin), _show, launch, force)
    print(f"{plural(changed, 'reply', 'replies')} changed in {plural(len(paths), 'trace')}")
    return HOLDS


def _show(text: str) -> None:
    print(printable(text))
