"""Joins shards that are given as plain JSON. `pinproof.verdicts.shards` has the typed form."""

from pinproof.verdicts.records import Json
from pinproof.verdicts.shards import join, join_shards
from pinproof.verdicts.storage import report_from_json, report_to_json


def merge_shards(shards: list[Json]) -> Json:
    return report_to_json(join_shards(list(map(report_from_json, shards))))


def merge_reports(reports: list[Json]) -> list[Json]:
    """One report for each set of pins. Whole reports pass through."""
    return list(map(report_to_json, join(list(map(report_from_json, reports)))))
