"""Joins the reports of the parts of a run."""

from pinproof.errors import BadInput
from pinproof.results.gaps import differences_in_method
from pinproof.results.records import ModelFacts, Report, Shard, TargetFacts, Tolerance


def joined_targets(targets: list[TargetFacts]) -> list[TargetFacts]:
    """One row for each name, with all that any of them knows."""
    rows: dict[str, TargetFacts] = {}
    for target in targets:
        before = rows.get(target.name, target)
        known = {key: value for key, value in target.to_json().items() if value and value != "none"}
        rows[target.name] = before.but(**known | {"launches": list(dict.fromkeys(before.launches + target.launches))})
    return list(rows.values())


def joined_models(models: list[ModelFacts]) -> list[ModelFacts]:
    return list({(each.name, each.sha256): each for each in models}.values())


def joined_tolerances(tolerances: list[Tolerance]) -> list[Tolerance]:
    """For each setup, the widest that was used."""
    return list({each.setup: each for each in sorted(tolerances, key=lambda each: each.used)}.values())


def extended(report: Report, more: Report) -> Report:
    """`more` is a later run of some of the checks that the first one spared."""
    ran = {*(check.id for check in more.checks), *more.not_run}
    return report.but(
        checks=[*report.checks, *more.checks],
        spared=[each for each in report.spared if each not in ran],
        not_run=[*report.not_run, *more.not_run],
        partial=report.partial or more.partial,
        missing=list(dict.fromkeys([*report.missing, *more.missing])),
        targets=joined_targets([*report.targets, *more.targets]),
        models=joined_models([*report.models, *more.models]),
        seconds=round(report.seconds + more.seconds, 2),
    )


def _require_one_run(shards: list[tuple[Report, Shard]]) -> None:
    def options(report: Report, shard: Shard) -> object:
        settings = report.settings
        chosen = report.pinproof, settings.k, settings.server_args, settings.relies_on, settings.families
        return chosen, report.asked, shard.count, sorted(shard.selected)

    title = shards[0][0].title
    for index, (report, shard) in enumerate(shards):
        if not 1 <= shard.index <= shard.count:
            raise BadInput(f"there is no shard {shard.index}/{shard.count}")
        for earlier, its_shard in shards[:index]:
            if difference := next(differences_in_method(earlier, report), None):
                raise BadInput(f"the shards of {title} come from runs with different options: {difference}")
            if options(earlier, its_shard) != options(report, shard):
                raise BadInput(f"the shards of {title} come from runs with different options")
            if its_shard.index == shard.index:
                raise BadInput(f"shard {shard.index} of {title} was given twice")
            if twice := {check.id for check in earlier.checks} & {check.id for check in report.checks}:
                raise BadInput(f"two shards of {title} have a result for {min(twice)}")
            for one, other in zip(earlier.targets, report.targets, strict=True):
                pairs = (one.checksum, other.checksum), (one.build, other.build), (one.origin, other.origin)
                if any(first and second and first != second for first, second in pairs):
                    raise BadInput(f"the shards ran different builds of {one.pin}")


def join_shards(reports: list[Report]) -> Report:
    shards = [(report, report.shard) for report in reports if report.shard]
    _require_one_run(shards)
    first, count, selected = reports[0], shards[0][1].count, shards[0][1].selected
    given = {shard.index for _, shard in shards}
    absent = [f"shard {index}/{count} is missing" for index in range(1, count + 1) if index not in given]
    checks = {check.id: check for report in reports for check in report.checks}
    not_run = [each for each in selected if each not in checks]
    return first.but(
        shard=None,
        missing=list(dict.fromkeys([*absent, *(gap for report in reports for gap in report.missing)])),
        partial=any(report.partial for report in reports) or bool(not_run and not absent),
        targets=joined_targets([target for report in reports for target in report.targets]),
        models=joined_models([model for report in reports for model in report.models]),
        tolerances=joined_tolerances([each for report in reports for each in report.tolerances]),
        checks=[checks[each] for each in dict.fromkeys([*selected, *checks]) if each in checks],
        not_run=not_run,
        seconds=round(sum(report.seconds for report in reports), 2),
    )


def join(reports: list[Report]) -> list[Report]:
    """One report for each set of pins. Whole reports pass through."""
    runs: dict[object, list[Report]] = {}
    for index, report in enumerate(reports):
        pins = tuple((target.name, target.pin) for target in report.targets)
        runs.setdefault(pins if report.shard else index, []).append(report)
    return [join_shards(run) if run[0].shard else run[0] for run in runs.values()]
