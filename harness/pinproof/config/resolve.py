"""From the options and pins.toml to a spec. This is the only place where either is interpreted."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path

from pinproof.builds.devices import CPU, DEVICES
from pinproof.builds.pin import Pin
from pinproof.builds.pins import parse_pin, pin_for
from pinproof.config import spec as parts
from pinproof.config.known_failures import load_known_failures
from pinproof.config.line import LaunchLine, read_line
from pinproof.config.options import MODEL_CHOICES, Options
from pinproof.config.own_commands import OwnCommands
from pinproof.config.pins_file import Pins, find_pins, load_pins, located, parse_promises
from pinproof.config.repository.checkout import Checkout
from pinproof.config.repository.deployments.lines import Deployed
from pinproof.config.repository.pins import Move, sites_of, the_one, with_tree
from pinproof.config.repository.project import NO_DEPLOYMENT, deployed_in, files_of, with_deployment
from pinproof.config.repository.sites import Site
from pinproof.config.spec import ReportFiles, Scope, Spec
from pinproof.config.stand_ins import runnable
from pinproof.config.targets import JEV, KINDS
from pinproof.config.written import keys_among
from pinproof.errors import BadInput
from pinproof.oracles.agreement import parse_thresholds
from pinproof.system import outlet, resources
from pinproof.system.files import read_text, suggestion, user_path
from pinproof.system.outputs import require_apart


def resolve(options: Options) -> Spec:
    """For one run, of the target options or pins.toml."""
    spec = as_given(options)
    return runnable(with_its_deployment(spec, options, discover=False))[0]


def with_its_deployment(spec: Spec, options: Options, discover: bool) -> Spec:
    """With `discover`, a repository's own deployment files count if none is named."""
    file, checkout = load_pins(find_pins(options.pins)), Checkout.around(spec.folder)
    if spec.pins and all(pin.is_attached for pin in spec.pins.values()):
        return spec
    return with_deployment(spec, deployment_of(options, file, checkout, spec, discover or "pinned_in" in file.lists))


def deployment_of(options: Options, file: Pins, checkout: Checkout, spec: Spec, discover: bool) -> Deployed:
    is_off = NO_DEPLOYMENT in (options.deployment or file.lists.get("deployment", ()))
    if not spec.deployment and (is_off or spec.line or not discover):
        return Deployed()
    found = deployed_in(checkout, spec.folder, spec.deployment, file, spec.model)
    require_apart(vars(spec.reports), [*with_deployment(spec, found).files, *files_of(found, checkout)])
    return found


def spare_pins(options: Options, sites: Sequence[Site], checkout: Checkout) -> None:
    """No report may replace a file that holds a pin."""
    require_apart(vars(options), filter(Path.is_file, (checkout.root / site.file for site in sites)))


def pinned_in(options: Options, file: Pins, checkout: Checkout, folder: Path) -> list[str]:
    """Each as FILE or FILE#KEY, from the root of the repository."""
    given, base = (options.pinned_in, None) if options.pinned_in else (file.lists.get("pinned_in", ()), folder)
    parts = (name.partition("#") for name in given)
    return [checkout.name_of(user_path(path, base)) + mark + key for path, mark, key in parts]


def pins_in_place(options: Options, file: Pins, folder: Path, device: str) -> dict[str, list[Site]]:
    """By target, the places that pin one build, with the one that stands for them first."""
    checkout = Checkout.around(folder)
    named = pinned_in(options, file, checkout, folder)
    sites = sites_of(
        checkout, named or [checkout.name_of(path) for path in _deployment(options, file) if path.is_file()]
    )
    sites = sites or ([] if named else sites_of(checkout))
    spare_pins(options, sites, checkout)
    found = {}
    for target in {site.target for site in sites}:
        standing = [Move(site, site) for site in sites if site.target == target]
        first = with_tree(the_one(standing, device, "this repository has several pins").new, checkout)
        found[target] = [first, *(site for site in sites if site.build == first.build and site != first)]
    return found


def _deployment(options: Options, file: Pins) -> tuple[Path, ...]:
    names = options.deployment or file.lists.get("deployment", ())
    return _existing([name for name in names if name != NO_DEPLOYMENT], "deployment file")


def as_given(options: Options, pins: dict[str, Pin] | None = None, *, accepting: bool = False) -> Spec:
    """`pins` stand in for the target options. When `accepting`, the user's list of failures need not exist yet."""
    outlet.withhold_credentials(*vars(options).values())
    path, device = find_pins(options.pins), DEVICES[options.device or CPU.name]
    file, folder = load_pins(path, device.name), Path.cwd() if path == resources.PINS else path.parent
    if pins is None:
        typed = {name: getattr(options, name) for name in KINDS if getattr(options, name) is not None}
        pins = {name: pin_for(name, parse_pin(text)) for name, text in typed.items()} or None
    sources = list[str]()
    is_in_place = options.pinned_in or "pinned_in" in file.lists or (options.deployment and path == resources.PINS)
    is_searched = pins is None and (is_in_place or not file.pins)
    if is_searched and (found := [sites[0] for sites in pins_in_place(options, file, folder, device.name).values()]):
        own = {} if path == resources.PINS or options.pinned_in else file.pins
        file.pins = {site.target: site.pin for site in found if site.pin} | own
        sources = [f"{site.place} pins {site.brief}" for site in found if site.target not in own]
    if pins is None and not file.pins:
        raise BadInput(f'{path} pins nothing; add a line such as llama = "9222"')
    chosen = file.pins if pins is None else with_checksums(pins, file)
    settings, left_out = dict(file.settings), list[str]()
    if chosen and all(pin.is_attached for pin in chosen.values()):
        for flag, key in (("--model", "model"), ("--server-args", "server_args"), ("--deployment", "deployment")):
            if getattr(options, key):
                raise BadInput(f"{flag} cannot be used with url: pins alone: an attached server runs as it was started")
            left_out += [f"{key} of {path.name}: an attached server runs as it was started"] * (
                key in {*settings, *file.lists}
            )
        settings = {key: value for key, value in settings.items() if key not in ("model", "models", "server_args")}

    def setting(key: str) -> str | None:
        given, stored = getattr(options, key), settings.get(key)
        if given and stored and key != "models" and stored not in (given, located(given)):
            left_out.append(f"{key} of {path.name}, which --{key.replace('_', '-')} replaces")
        return given or stored or None

    line = typed_line(options.server_args) or line_in(settings, path)
    if options.server_args and settings.get("server_args"):
        left_out.append(f"server_args of {path.name}, which --server-args replaces")
    templates = _existing([*file.lists.get("templates", ()), *options.template], "template")
    templates += line.templates if line else ()
    known_file = user_path(options.known_failures) if options.known_failures else folder / "known-failures.toml"
    has_list = known_file.exists() or (options.known_failures and not accepting)
    model, draft, traces = map(setting, ("model", "draft_model", "traces"))
    client, only = setting("client"), parse_promises(",".join(options.only) or None)
    if line and line.model_is_unset and not model:
        raise BadInput(f"{line.model} in your launch line has no value here; set it, or name the model with --model")
    _check_numbers_and_study(options)
    spec = Spec(
        pins=chosen,
        named=tuple(pins or ()),
        device=device,
        runtime=options.runtime,
        model=model and located(model),
        models=_models(setting("models"), model),
        draft_model=draft and located(draft),
        line=line,
        deployment=_deployment(options, file),
        sources=tuple(sources),
        client=client,
        commands=_commands(options, setting, folder, settings.get("program")),
        traces=user_path(traces) if traces else None,
        checks=_existing([*file.lists.get("checks", ()), *options.checks], "file or folder of checks"),
        templates=tuple(dict.fromkeys(templates)),
        reference=options.reference,
        thresholds=options.thresholds,
        asked=_asked(options),
        left_out=tuple(left_out),
        only=tuple(dict.fromkeys(only)),
        keyword=options.keyword,
        is_typed=True,
        check_ids=_listed_ids(options.checks_from),
        shard=_shard(options.shard),
        profile=options.profile,
        seed=options.seed,
        workers=options.n,
        verbose=options.verbose,
        allow_crashes=options.allow_crashes,
        fresh_servers=options.fresh_servers,
        request_timeout=options.request_timeout,
        mutant=options.mutant,
        known=load_known_failures(known_file) if has_list else (),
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
    builds = (Path(pin.value) for pin in (*chosen.values(), *file.pins.values()) if pin.is_local)
    require_apart(vars(spec.reports), [path, *spec.files, *spec.deployment, *builds])
    return spec


def with_checksums(pins: dict[str, Pin], file: Pins) -> dict[str, Pin]:
    """A pin that is also in pins.toml is held to the checksum there."""
    return {
        name: file.pins[name] if file.pins.get(name) == pin and not pin.sha256 else pin for name, pin in pins.items()
    }


def line_in(settings: dict[str, str], path: Path) -> LaunchLine | None:
    text = settings.get("server_args")
    return read_line(text, path.parent, f"{path.name}: server_args") if text else None


def typed_line(texts: Sequence[str]) -> LaunchLine | None:
    """Each --server-args adds its flags to one line."""
    lines = [read_line(text) for text in dict.fromkeys(texts)]
    names = Counter(name for each in lines for name in {*each.names(".*"), *(["the model"] if each.model else [])})
    if twice := [name for name, count in names.items() if count > 1]:
        raise BadInput(
            f"--server-args adds up to one line, and gives {twice[0]} twice; put several lines in a --deployment file"
        )
    return reduce(LaunchLine.plus, lines) if lines else None


def _commands(
    options: Options, setting: Callable[[str], str | None], folder: Path, stored: str | None
) -> OwnCommands | None:
    """What was typed runs in the current folder, and what pins.toml holds runs in its own."""
    program = tuple(options.program) or (("sh", "-c", stored) if stored else ())
    build, start, seconds = setting("proxy_build") or "", setting("proxy_start") or "", options.program_timeout
    if build and not start:
        raise BadInput("--proxy-build needs --proxy-start, the command that starts what it builds")
    if seconds is not None and not (program and 0 < seconds < 1e6):
        raise BadInput("--program-timeout is a positive number of seconds, for the command after --")
    if not (program or start):
        return None
    outlet.withhold(keys_among(program))
    place = (Path.cwd() if options.program or options.proxy_start else folder).resolve()
    return OwnCommands(
        place, Checkout.around(place).root, program, seconds or OwnCommands.program_seconds, build, start
    )


def _models(choice: str | None, model: str | None) -> str:
    choice = choice and choice.lower()
    if choice not in (None, *MODEL_CHOICES):
        raise BadInput(f"models cannot be {choice!r}; {suggestion(str(choice), MODEL_CHOICES)}")
    if choice == "own" and not model:
        raise BadInput("--models own runs on your model alone; name it with --model")
    return (choice or "both") if model else "probes"


def _existing(names: Sequence[str], what: str) -> tuple[Path, ...]:
    paths = tuple(dict.fromkeys(map(user_path, names)))
    if absent := next((path for path in paths if not path.exists()), None):
        raise BadInput(f"there is no {what} {absent}")
    return paths


def _asked(options: Options) -> tuple[str, ...]:
    given = {
        parts.YOUR_MODEL: options.model and options.models != "probes",
        parts.YOUR_TRACES: options.traces,
        parts.YOUR_CLIENT: options.client,
        parts.YOUR_LINE: options.server_args or set(options.deployment) - {NO_DEPLOYMENT},
        parts.YOUR_PROGRAM: options.program,
        parts.YOUR_PROXY: options.proxy_start,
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
        pin_for(JEV.name, parse_pin(options.reference))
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
