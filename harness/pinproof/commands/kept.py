"""A side's results, kept in the cache under the content of all that they depend on."""

import os
from contextlib import closing, suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from pinproof import resources
from pinproof.errors import PinproofError
from pinproof.files import write_json
from pinproof.pins.cache import MANIFEST, cache_root, digest
from pinproof.session.facts import content_of, hardware
from pinproof.spec import Baseline, ReportFiles, Spec
from pinproof.targets.engine import Engine
from pinproof.targets.resources import Resources
from pinproof.traces.replay import launch_line_of
from pinproof.traces.store import trace_files
from pinproof.verdicts.records import Report
from pinproof.verdicts.storage import read_report, report_to_json

_VARIABLES = ("GGML_", "PINPROOF_", "CUDA_", "VK_", "LD_", "OMP_", "MKL_")


def key_of(spec: Spec) -> str | None:
    """None where results depend on what cannot be seen: a running server, a script, or code of the user's own."""
    if spec.checks or spec.client or spec.reference or any(pin.kind == "url" for pin in spec.pins.values()):
        return None
    with suppress(PinproofError, OSError), closing(Resources(spec)) as run:  # the run itself will say what is wrong
        builds = [target.build for target in run.targets.values()]
        if all(build.checksum and build.in_container for build in builds):
            return digest(_question(spec), _inputs(run), _ourselves(), _machine(run))
    return None


def _question(spec: Spec) -> object:
    """Without what only says where results go, or how a failure is shown."""
    shown = replace(spec, reports=ReportFiles(), artifacts=None, shrink=False, quiet=False, workers=None, rerun=False)
    anywhere = replace(shown, baseline=Baseline(), folder=Path(), known_file=Path(), pins_file=None)
    return anywhere, [replace(each, where="") for each in spec.known]


def _inputs(run: Resources) -> object:
    spec, host = run.spec, run.host
    traces = trace_files(spec.traces) if spec.traces else []
    lines = filter(None, [spec.line, *(launch_line_of(path, None) for path in traces)])
    files = [*spec.templates, *traces, *(path for line in lines for path in line.files)]
    # A manifest holds the checksums of the libraries that come with a build.
    files += [root / MANIFEST for target in run.targets.values() if (root := target.build.root)]
    models = [host.own_model, host.draft_model]
    models += [
        each.launch_under(spec.line).model for each in run.targets.values() if isinstance(each, Engine) and spec.line
    ]
    return (
        [target.build.checksum for target in run.targets.values()],
        [model and model.sha256 for model in models],
        [path.exists() and content_of(path) for path in files],
    )


def _ourselves() -> object:
    folders = (resources.PACKAGE, resources.SUITES, resources.GOLDENS.parent, resources.DOCKERFILES)
    return list(map(content_of, folders)), sorted(f"{each.name} {each.version}" for each in metadata.distributions())


def _machine(run: Resources) -> object:
    gpus = [{key: each.get(key, "") for key in ("name", "driver_version")} for each in run.host.gpu_facts]
    drivers = [content_of(path) for path in run.host.access.files.drivers]
    variables = sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
    return hardware(gpus), drivers, variables, [target.runtime for target in run.targets.values()]


def _path(key: str) -> Path:
    return cache_root() / "results" / f"{key[:24]}.json"


def recall(key: str) -> Report | None:
    with suppress(PinproofError):
        return read_report(_path(key)).but(kept=True)
    return None


def keep(key: str, report: Report) -> None:
    """Only a whole run in which nothing went wrong that a list does not explain: the rest is worth a second look."""
    is_sound = all(check.outcome not in ("error", "failed") for check in report.checks)
    if report.checks and is_sound and not (report.partial or report.missing or report.kept):
        with suppress(PinproofError):  # a full cache must not cost the verdict
            write_json(_path(key), report_to_json(report))
