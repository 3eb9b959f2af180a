"""The store of results: reports in the cache, under the content of all that they depend on."""

import os
import shutil
from contextlib import closing, suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from pinproof.checks.traces.replay import launch_line_of
from pinproof.checks.traces.store import trace_files
from pinproof.config.preset import files_in_presets
from pinproof.config.spec import Baseline, ReportFiles, Spec
from pinproof.errors import PinproofError
from pinproof.models.own import checksum_of
from pinproof.plugin.facts import content_of, hardware
from pinproof.results.records import Report
from pinproof.results.storage import read_report, report_to_json
from pinproof.servers.targets.llmos import source_of_client
from pinproof.servers.targets.resources import Resources
from pinproof.system import resources
from pinproof.system.cache import MANIFEST, cache_root, digest
from pinproof.system.outlet import publish_json

_VARIABLES = ("GGML_", "PINPROOF_", "CUDA", "VK_", "LD_", "OMP_", "MKL_", "CC", "CXX")


class Store:
    def __init__(self, spec: Spec, *more: object) -> None:
        """`more` is what else the results depend on, beside the spec, its files, pinproof and the environment."""
        variables = sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
        self.name = f"results/{digest(_question(spec), _inputs(spec), _ourselves(), variables, *more)[:24]}"
        self._folder = cache_root() / self.name

    def path(self, name: str) -> Path:
        return self._folder / f"{name}.json"

    def names(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("*.json"))

    def recall(self, name: str) -> Report | None:
        with suppress(PinproofError):
            return read_report(self.path(name))
        return None

    def keep(self, name: str, report: Report) -> None:
        with suppress(PinproofError):  # a full cache must not cost the verdict
            publish_json(self.path(name), report_to_json(report))

    def forget(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def lasting_store(spec: Spec) -> Store | None:
    """For results that later commands may reuse. None where they depend on what cannot be seen: a running server, a
    script, or code of the user's own."""
    if spec.checks or spec.client or spec.commands or spec.reference or spec.has_attached_pin:
        return None
    with suppress(PinproofError, OSError), closing(Resources(spec)) as run:  # the run itself will say what is wrong
        targets, host = list(run.targets.values()), run.host
        if all(each.build.checksum and each.build.in_container for each in targets):
            models = [host.own_model, host.draft_model]
            models += map(host.model_of, spec.lines)
            # A manifest holds the checksums of the libraries that come with a build.
            files = [*(each.build.root / MANIFEST for each in targets if each.build.root), *host.access.files.drivers]
            return Store(
                spec,
                [(each.build.checksum, each.runtime) for each in targets],
                [model and model.sha256 for model in models],
                [path.exists() and content_of(path) for path in files],
                hardware([{key: each.get(key, "") for key in ("name", "driver_version")} for each in host.gpu_facts]),
            )
    return None


def _question(spec: Spec) -> object:
    """Without what only says where results go, or how a failure is shown or excused."""
    shown = replace(spec, reports=ReportFiles(), artifacts=None, shrink=False, quiet=False, workers=None, rerun=False)
    placed = replace(shown, baseline=Baseline(), folder=Path(), known_file=Path(), pins_file=None, sources=())
    return replace(placed, verbose=False, known=())


def _inputs(spec: Spec) -> object:
    traces = trace_files(spec.traces) if spec.traces else []
    lines = list(filter(None, [*spec.lines, *(launch_line_of(path, None) for path in traces)]))
    files = [
        *spec.checks,
        *spec.templates,
        *traces,
        *(path for line in lines for path in (*line.files, *files_in_presets(line))),
    ]
    files += [source_of_client(spec.client)] if spec.client else []
    named = filter(None, [spec.model, spec.draft_model, *(line.model for line in lines)])
    models = [path for name in named if (path := Path(name.removeprefix("twin:"))).is_file()]
    return [path.exists() and content_of(path) for path in files], list(map(checksum_of, models))


def _ourselves() -> object:
    folders = (resources.PACKAGE, resources.SUITES, resources.GOLDENS.parent, resources.DOCKERFILES)
    return list(map(content_of, folders)), sorted(f"{each.name} {each.version}" for each in metadata.distributions())
