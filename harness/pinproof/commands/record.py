"""`pinproof record`: golden traces from live traffic or a log, and their update."""

import argparse
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from pinproof.clients.endpoint import Endpoint
from pinproof.commands import serve
from pinproof.commands.runs import stage_for
from pinproof.config import find_pins, load_pins
from pinproof.errors import HOLDS, UNVERIFIED, BadInput, PinproofError
from pinproof.files import replacing, user_path
from pinproof.models.own import own_model
from pinproof.pins.pin import parse_pin
from pinproof.progress import say
from pinproof.relay import Relay, Request
from pinproof.report.text import plural, printable
from pinproof.session.stage import Stage
from pinproof.traces import capture, replay, store
from pinproof.traces.update import update_trace


class _Upstreams:
    """The servers behind the recorder. The proxy is started only if something asks for /v1/systemone."""

    def __init__(self, values: argparse.Namespace, stack: ExitStack, context: int) -> None:
        self._values, self._stack, self._context = values, stack, context
        self._started: dict[str, Endpoint] = {}
        self._lock = threading.Lock()

    @cached_property
    def _stage(self) -> Stage:
        upstream = self._values.upstream and f"url:{self._values.upstream.removeprefix('url:')}"
        stage = stage_for(
            self._values,
            llama=upstream or self._values.llama,
            traces="",
            model=None if upstream else self._values.model,
        )
        self._stack.callback(stage.context.close)
        if "llama" not in stage.targets:
            raise BadInput("there is no llama pin to record from; pass --llama PIN or --upstream URL")
        return stage

    @property
    def pin(self) -> str:
        return str(self._stage.plan.pins["llama"])

    def serving(self, path: str) -> Endpoint:
        subject = "jev" if store.route_of(path) == store.SYSTEMONE else "llama"
        with self._lock:
            if self._stage.targets["llama"].attached:
                return self._stage.context.attach(subject, parse_pin(self.pin).value)
            if subject not in self._started:
                self._started[subject] = serve.start(self._stage, subject, context=self._context)
                self._stack.callback(self._started[subject].remove)
            return self._started[subject]


def run(values: argparse.Namespace) -> int:
    if values.update and values.import_from:
        raise BadInput("--update and --import are separate jobs; give one")
    settings = load_pins(find_pins(values.pins), values.device).settings
    folder = user_path(values.traces or settings.get("traces", "traces"))
    if values.update:
        return _update(values, folder)
    stem = Path(values.import_from).stem if values.import_from else datetime.now().strftime("%Y%m%d-%H%M%S")
    path = folder / f"{(values.name or stem).removesuffix('.jsonl')}.jsonl"
    if path.exists():
        raise BadInput(f"{path} exists and would be lost; pass another --name")
    count = (
        _import(values, values.model or settings.get("model"), path) if values.import_from else _listen(values, path)
    )
    print(f"recorded {plural(count, 'exchange')} in {path}" if count else "nothing was recorded")
    return HOLDS if count else UNVERIFIED


def _import(values: argparse.Namespace, model_spec: str | None, path: Path) -> int:
    model, count = own_model(model_spec) if model_spec else None, 0
    with replacing(path) as trace:
        trace.write(store.header_line({"name": model.path.name, "sha256": model.sha256} if model else None, "import"))
        for exchange in capture.imported(user_path(values.import_from)):
            trace.write(exchange.line())
            count += 1
        if not count:
            raise BadInput(f"{values.import_from} holds no exchange")
    return count


def _listen(values: argparse.Namespace, path: Path) -> int:
    with ExitStack() as stack:
        upstreams, writer = _Upstreams(values, stack, values.context), store.Appender(path)
        stack.callback(writer.close)

        def keep(exchange: store.Recorded, request: Request) -> None:
            def heading() -> str:
                offered = next(
                    (value for name, value in request.headers.items() if name.lower() == "authorization"), ""
                )
                endpoint = upstreams.serving(request.path)
                endpoint = replace(endpoint, api_key=offered.removeprefix("Bearer ") or endpoint.api_key)
                return store.header_line(replay.model_fingerprint(endpoint), upstreams.pin)

            try:
                writer.append(exchange, heading)
            except PinproofError as error:  # the client still gets its reply
                say(f"an exchange was not recorded: {error}")

        relay = Relay(capture.recording(lambda route: upstreams.serving(route).url, keep), values.port)
        stack.callback(relay.close)
        upstreams.serving(store.COMPLETION)
        with suppress(KeyboardInterrupt):
            print(f"recording: point your client at {relay.url}; Ctrl-C ends it", flush=True)
            while True:
                signal.pause()
    return writer.count


def _update(values: argparse.Namespace, folder: Path) -> int:
    paths = store.trace_files(folder / f"{values.name.removesuffix('.jsonl')}.jsonl" if values.name else folder)
    show: Callable[[str], None] = lambda line: print(printable(line))  # noqa: E731
    # One stack holds every new file, so that none replaces its old one unless all were answered.
    with ExitStack() as servers, ExitStack() as drafts:
        upstreams = _Upstreams(values, servers, max(values.context, *map(replay.longest_context, paths)))
        changed = sum(
            update_trace(path, drafts.enter_context(replacing(path)), upstreams.serving, upstreams.pin, show)
            for path in paths
        )
    print(f"{plural(changed, 'reply', 'replies')} changed in {plural(len(paths), 'trace')}")
    return HOLDS
