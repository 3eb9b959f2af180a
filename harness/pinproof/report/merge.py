"""Joins the reports of a run's shards."""

from pinproof.errors import BadInput
from pinproof.report.results import Json, conclude, label_of


def _run_of(report: Json) -> object:
    settings = {key: value for key, value in report.get("settings", {}).items() if key != "measured_tolerance"}
    return settings, report["shard"]["count"], sorted(report["shard"]["selected"])


def merge_shards(shards: list[Json]) -> Json:
    first = shards[0]
    if any(_run_of(shard) != _run_of(first) for shard in shards):
        raise BadInput(f"the shards of {label_of(first)} come from runs with different options")
    indexes = [shard["shard"]["index"] for shard in shards]
    if repeated := [index for index in indexes if indexes.count(index) > 1]:
        raise BadInput(f"shard {repeated[0]} of {label_of(first)} was given twice")
    targets: dict[str, Json] = {}
    for target in (target for shard in shards for target in shard["targets"]):
        before = targets.get(target["name"], {})
        if len({each["checksum"] for each in (before, target) if each.get("checksum")}) > 1:
            raise BadInput(f"the shards ran different builds of {target['pin']}")
        launches = dict.fromkeys([*before.get("launches", ()), *target.get("launches", ())])
        targets[target["name"]] = before | target | {"launches": list(launches)}
    count, selected = first["shard"]["count"], first["shard"]["selected"]
    checks = {check["id"]: check for shard in shards for check in shard["checks"]}
    return conclude(
        first
        | {
            "shard": None,
            "missing": [f"shard {index}/{count} is missing" for index in range(1, count + 1) if index not in indexes],
            "partial": any(shard.get("partial") for shard in shards),
            "targets": list(targets.values()),
            "models": list({model["name"]: model for shard in shards for model in shard.get("models", ())}.values()),
            "checks": [checks[each] for each in selected if each in checks],
            "not_run": [each for each in selected if each not in checks],
            "seconds": round(sum(shard.get("seconds", 0) for shard in shards), 2),
        }
    )


def merge_reports(reports: list[Json]) -> list[Json]:
    """One report for each set of pins. Whole reports pass through."""
    runs: dict[object, list[Json]] = {}
    for index, report in enumerate(reports):
        pins = tuple((target["name"], target["pin"]) for target in report["targets"])
        runs.setdefault(pins if report.get("shard") else index, []).append(report)
    return [merge_shards(run) if run[0].get("shard") else run[0] for run in runs.values()]
