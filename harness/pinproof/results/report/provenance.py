"""What a result was obtained with, for the formats that people read."""

from pinproof.results.records import Report


def provenance(report: Report) -> list[tuple[str, str]]:
    rows = []
    for target in report.targets:
        details = [target.pin, target.runtime, target.origin, target.checksum and f"sha256 {target.checksum}"]
        rows.append((target.name, ", ".join(filter(None, details))))
        rows += [(f"{target.name} CPU features", " ".join(target.cpu_features))] if target.cpu_features else []
        rows += [(f"{target.name} flags", line) for line in target.launches]
    rows += [("model", f"{model.name}, sha256 {model.sha256}") for model in report.models]
    rows += [(key, str(value)) for key, value in report.settings.to_json().items() if value not in (None, [], {})]
    rows += [("tolerance", ", ".join(f"{key} {value}" for key, value in each)) for each in report.tolerances]
    if machine := report.hardware:
        rows.append(("hardware", f"{machine.cpu}, {machine.cores} cores, {machine.memory_gib:g} GiB, {machine.system}"))
        rows += [("gpu", ", ".join(f"{key} {value}" for key, value in gpu.items())) for gpu in machine.gpus]
    return [*rows, ("pinproof", f"{report.pinproof} {report.made}")]
