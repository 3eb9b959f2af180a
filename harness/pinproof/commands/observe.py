"""`pinproof observe`: from JSON reports, which build has which of the catalogue's defects."""

import argparse

from pinproof.config.targets import owner_of
from pinproof.errors import FAILED, HOLDS, BadInput
from pinproof.results.defects.catalogue import Catalogue, shipped_catalogue
from pinproof.results.defects.observations import Observations, Observed
from pinproof.results.generated import breaches_of
from pinproof.results.records import CheckResult, Report
from pinproof.results.storage import read_report
from pinproof.system import resources
from pinproof.system.files import user_path
from pinproof.system.text import plural, printable


def observe(observations: Observations, report: Report, catalogue: Catalogue) -> list[CheckResult]:
    """Replaces what is known of the report's checks, and gives the failures that are of no defect."""
    strangers = []
    for check in report.checks:
        if check.is_yours or (raw := check.raw or check.seen) == "error":
            continue
        build = _entry(observations, Observed.of(report.target(owner_of(check.target)), report.settings.device))
        exposures = catalogue.exposures(check.id)
        # One run that misses a defect which shows only sometimes does not clear the build of it.
        for name in build.shows.keys() - {each.defect.name for each in exposures if not each.is_steady}:
            build.shows[name].discard(check.id)
        for fault in breaches_of(check) if raw == "failed" else ():
            if shown := catalogue.explaining(fault, report.settings.device):
                build.shows[shown.name].add(check.id)
            else:
                strangers.append(fault)
    return strangers


def _entry(observations: Observations, seen: Observed) -> Observed:
    if not (found := next((each for each in observations.builds if each.label == seen.label), None)):
        observations.builds = sorted([*observations.builds, found := seen])
    return found


def run(values: argparse.Namespace) -> int:
    path = user_path(values.into) if values.into else resources.OBSERVATIONS
    observations, status = Observations.read(path) if path.exists() else Observations(), HOLDS
    for name in values.reports:
        report = read_report(user_path(name))
        if report.settings.mutant or any(each.runtime == "url" for each in report.targets):
            raise BadInput(f"{name} is of a mutant or of an attached server, so it says nothing of a build")
        for check in observe(observations, report, shipped_catalogue()):
            size = f" ({check.fault.size:g} {check.fault.unit})" if check.fault.size else ""
            print(printable(f"{report.title}: no defect explains {check.id}: {check.fault.code}{size}"))
            status = FAILED
    observations.write(path)
    print(f"wrote {plural(len(observations.builds), 'observed build')} to {path}")
    return status
