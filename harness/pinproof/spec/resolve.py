"""From the options and pins.toml to a spec. This is the only place where either is interpreted."""

import re
from pathlib import Path

from pinproof import resources
from pinproof.config import Pins, find_pins, load_pins, located, parse_promises
from pinproof.devices import CPU, DEVICES
from pinproof.errors import BadInput
from pinproof.files import read_text, suggestion, user_path
from pinproof.kinds import JEV, KINDS
from pinproof.known import all_known_failures
from pinproof.oracles.agreement import parse_thresholds
from pinproof.pins.install import check_kind
from pinproof.pins.pin import Pin, parse_pin
from pinproof.spec import model as parts
from pinproof.spec.line import LaunchLine, read_line
from pinproof.spec.model import ReportFiles, Scope, Spec
from pinproof.spec.options import MODEL_CHOICES, Options


def resolve(options: Options, pins: dict[str, Pin] | None = None, *, accepting: bool = False) -> Spec:
    """`pins` stand in for the target options. When `accepting`, the user's list of failures need not exist yet."""
    path, device = find_pins(options.pins), DEVICES[options.device or CPU.name]
    file, folder = load_pins(path, device.name), Path.cwd() if path == resources.PINS else path.parent
    if pins is None:
        typed = {name: getattr(options, name) for name in KINDS if getattr(options, name) is not None}
        pins = {name: check_kind(name, parse_pin(text)) for name, text in typed.items()} or None
    if pins is None and not file.pins:
        raise BadInput(f'{path} pins nothing; add a line such as llama = "9222"')
    chosen = file.pins if pins is None else with_checksums(pins, file)
    settings = dict(file.settings)
    if chosen and all(pin.kind == "url" for pin in chosen.values()):
        for flag, key in (("--model", "model"), ("--server-args", "server_args")):
            if getattr(options, key):
                raise BadInput(f"{flag} cannot be used with url: pins alone: an attached server runs as it was started")
        settings = {key: value for key, value in settings.items() if key not in ("model", "models", "server_args")}

    def setting(key: str) -> str | None:
        given = getattr(options, key)
        return (settings.get(key) if given is None else given) or None

    line = _line(options, settings, path)
    templates = [
        *_existing(options.template or file.lists.get("templates", ()), "template"),
        *(line.templates if line else ()),
    ]
    known_file = user_path(options.known_failures) if options.known_failures else folder / "known-failures.toml"
    has_list = known_file.exists() or (options.known_failures and not accepting)
    model, draft, traces, only = (
        setting("model"),
        setting("draft_model"),
        setting("traces"),
        parse_promises(options.only),
    )
    _check_numbers_and_study(options)
    return Spec(
        pins=chosen,
        named=tuple(pins or ()),
        device=device,
        runtime=options.runtime,
        model=model and located(model),
        models=_models(setting("models"), model),
        draft_model=draft and located(draft),
        line=line,
        client=setting("client"),
        traces=user_path(traces) if traces else None,
        checks=_existing(options.checks or file.lists.get("checks", ()), "file or folder of checks"),
        templates=tuple(dict.fromkeys(templates)),
        reference=options.reference,
        thresholds=options.thresholds,
        asked=_asked(options),
        only=tuple(only),
        keyword=options.k,
        check_ids=_listed_ids(options.checks_from),
        shard=_shard(options.shard),
        profile=options.profile,
        seed=options.seed,
        workers=options.n,
        allow_crashes=options.allow_crashes,
        fresh_servers=options.fresh_servers,
        request_timeout=options.request_timeout,
        mutant=options.mutant,
        known=all_known_failures(known_file if has_list else None),
        known_as=options.known_as,
        scope=_scope(options, file, only),
        folder=folder,
        pins_file=path if options.pins else None,
        known_file=known_file,
        artifacts=options.artifacts,
        reports=ReportFiles(options.json, options.junit, options.markdown, options.html),
        quiet=options.quiet,
        rerun=options.rerun,
    )


def with_checksums(pins: dict[str, Pin], file: Pins) -> dict[str, Pin]:
    """A pin that is also in pins.toml is held to the checksum there."""
    return {
        name: file.pins[name] if file.pins.get(name) == pin and not pin.sha256 else pin for name, pin in pins.items()
    }


def line_in(settings: dict[str, str], path: Path) -> LaunchLine | None:
    text = settings.get("server_args")
    return read_line(text, path.parent, f"{path.name}: server_args") if text else None


def _line(options: Options, settings: dict[str, str], path: Path) -> LaunchLine | None:
    if options.server_args is None:
        return line_in(settings, path)
    return read_line(options.server_args) if options.server_args else None


def _models(choice: str | None, model: str | None) -> str:
    choice = choice and choice.lower()
    if choice not in (None, *MODEL_CHOICES):
        raise BadInput(f"models cannot be {choice!r}; {suggestion(str(choice), MODEL_CHOICES)}")
    if choice == "own" and not model:
        raise BadInput("--models own runs on your model alone; name it with --model")
    return (choice or "both") if model else "probes"


def _existing(names: object, what: str) -> tuple[Path, ...]:
    paths = tuple(user_path(name) for name in (names if isinstance(names, list | tuple) else [str(names)]))
    if absent := next((path for path in paths if not path.exists()), None):
        raise BadInput(f"there is no {what} {absent}")
    return paths


def _asked(options: Options) -> tuple[str, ...]:
    given = {
        parts.YOUR_MODEL: options.model and options.models != "probes",
        parts.YOUR_TRACES: options.traces,
        parts.YOUR_CLIENT: options.client,
        parts.YOUR_LINE: options.server_args,
        parts.YOUR_CHECKS: options.checks,
        parts.YOUR_TEMPLATES: options.template,
        parts.YOUR_REFERENCE: options.reference,
    }
    return tuple(name for name, value in given.items() if value)


def _scope(options: Options, file: Pins, only: list[str]) -> Scope:
    """What is asked for by name is relied on."""
    if options.k or options.checks_from:
        return Scope()
    folders = file.lists.get("relies_on", ())
    return Scope(tuple(dict.fromkeys([*folders, *only])) if folders else (), file.lists.get("families", ()))


def _check_numbers_and_study(options: Options) -> None:
    if options.reference:
        check_kind(JEV.name, parse_pin(options.reference))
    parse_thresholds(options.thresholds)
    if options.thresholds and not options.reference:
        raise BadInput("--thresholds gates the agreement study, which needs --reference")
    if options.request_timeout is not None and not 0 < options.request_timeout < 1e6:
        raise BadInput("--request-timeout must be a positive number of seconds")


def _listed_ids(source: str | None) -> tuple[str, ...] | None:
    if not source:
        return None
    if not (ids := tuple(dict.fromkeys(filter(None, map(str.strip, read_text(user_path(source)).split("\n")))))):
        raise BadInput(f"{source} lists no check")
    return ids


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise BadInput(f"bad --shard {text!r}: write I/N, with I from 1 to N")
    return int(found[1]), int(found[2])
