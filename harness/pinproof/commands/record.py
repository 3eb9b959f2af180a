"""`pinproof record`: golden traces from live traffic or a log, and their update."""

import argparse
import signal
import threading
from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pinproof.clients.endpoint import Endpoint
from pinproof.commands import serve
from pinproof.errors import HOLDS, UNVERIFIED, BadInput, PinproofError
from pinproof.files import replacing, user_path
from pinproof.kinds import JEV, LLAMA
from pinproof.models.own import own_model
from pinproof.pins.pin import parse_pin
from pinproof.progress import say
from pinproof.relay import Relay, Request
from pinproof.report.text import plural, printable
from pinproof.spec import Spec
from pinproof.spec.line import LaunchLine
from pinproof.spec.model import YOUR_LINE
from pinproof.spec.options import Options
from pinproof.spec.resolve import resolve
from pinproof.targets.resources import Resources
from pinproof.traces import capture, replay, store
from pinproof.traces.generations import own_fault
from pinproof.traces.update import update_trace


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
            if self.pin.kind == "url":
                return self._resources.host.attach(subject, self.pin.value)
            if subject not in self._started:
                self._started[subject] = serve.start(self._resources, subject, context=self._context, line=self._line)
                self._stack.callback(self._started[subject].remove)
            return self._started[subject]


def run(values: argparse.Namespace) -> int:
    if values.update and values.import_from:
        raise BadInput("--update and --import are separate jobs; give one")
    options = Options.among(vars(values))
    spec = resolve(options, {} if values.import_from or values.upstream else None)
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
        if values.import_from:
            count, whole = _import(spec, user_path(values.import_from), path), True
        else:
            count, whole = _listen(spec, path, values.context, values.port)
    print(f"recorded {plural(count, 'exchange')} in {path}" if count else "nothing was recorded")
    return HOLDS if count and whole else UNVERIFIED


def _declared(spec: Spec, path: Path) -> str:
    """The line for a new trace's header. Of a server that we did not start, it is known only if it was given."""
    started = LLAMA.name in spec.pins and spec.pins[LLAMA.name].kind != "url"
    return spec.line.text(path.parent) if spec.line and (started or YOUR_LINE in spec.asked) else ""


def _import(spec: Spec, log: Path, path: Path) -> int:
    model, count = own_model(spec.model) if spec.model else None, 0
    with replacing(path) as trace:
        described = {"name": model.path.name, "sha256": model.sha256} if model else None
        trace.write(store.header_line(described, "import", _declared(spec, path)))
        for exchange in capture.imported(log):
            trace.write(exchange.line())
            count += 1
        if not count:
            raise BadInput(f"{log} holds no exchange")
    return count


def _listen(spec: Spec, path: Path, context: int, port: int) -> tuple[int, bool]:
    """How many exchanges were stored, and whether all that should have been were."""
    passed_over, lost = Counter[str](), []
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
    for why, count in passed_over.most_common():
        print(printable(f"not recorded: {count} x {why}"))
    return writer.count, not lost


def _update(spec: Spec, paths: list[Path], context: int, force: bool) -> int:
    changed = 0
    # One stack holds every new file, so that none replaces its old one unless all were answered.
    with ExitStack() as drafts:
        for path in paths:
            line = spec.line if YOUR_LINE in spec.asked else replay.launch_line_of(path, spec.line)
            with ExitStack() as servers:
                upstreams = _Upstreams(spec, servers, max(context, replay.longest_context(path)), line)
                draft, launch = drafts.enter_context(replacing(path)), line.text(path.parent) if line else ""
                changed += update_trace(
                    path,
                    draft,
                    upstreams.serving,
                    str(upstreams.pin),
                    lambda text: print(printable(text)),
                    launch,
                    force,
                )
    print(f"{plural(changed, 'reply', 'replies')} changed in {plural(len(paths), 'trace')}")
    return HOLDS
