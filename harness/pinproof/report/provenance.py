"""What a result was obtained with, for the formats that people read."""

from pinproof.report.results import Json


def provenance(report: Json) -> list[tuple[str, str]]:
    rows = []
    for target in report["targets"]:
        details = [
            target["pin"],
            target["runtime"],
            target.get("origin"),
            target.get("checksum") and f"sha256 {target['checksum']}",
        ]
        rows.append((target["name"], ", ".join(filter(None, details))))
        rows += [(f"{target['name']} flags", line) for line in target.get("launches", ())]
    rows += [("model", f"{model['name']}, sha256 {model['sha256']}") for model in report.get("models", ())]
    rows += [(key, str(value)) for key, value in report.get("settings", {}).items() if value is not None]
    if machine := report.get("hardware"):
        rows.append(
            (
                "hardware",
                f"{machine['cpu']}, {machine['cores']} cores, {machine['memory_gib']} GiB, {machine['system']}",
            )
        )
        rows += [("gpu", ", ".join(f"{key} {value}" for key, value in gpu.items())) for gpu in machine.get("gpus", ())]
    return [*rows, ("pinproof", f"{report.get('pinproof', '')} {report.get('made', '')}")]
