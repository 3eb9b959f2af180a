"""Golden traces: syrupy snapshots that all builds and targets share, in which floats may differ by rounding."""

import json
import math
import warnings
from pathlib import Path
from typing import Any

from syrupy.assertion import SnapshotAssertion
from syrupy.data import SnapshotCollections
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from pinproof.errors import NATS, CannotVerify, Violation, coded
from pinproof.oracles.documents import differences, is_rounding
from pinproof.oracles.prediction import Prediction, leads
from pinproof.servers.clients import trial
from pinproof.system.files import check_format, parse_json, read_text

FORMAT = 1


def _readable(value: Any, indent: str = "") -> str:
    """A line for each record, so that a diff shows the one step that changed."""
    flat = json.dumps(value, ensure_ascii=False)
    if len(flat) < 100 or not isinstance(value, dict | list):
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _readable(item, inner) for item in value) + f"\n{indent}]"
    lines = [f"{inner}{json.dumps(key)}: {_readable(item, inner)}" for key, item in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


class Golden:
    def __init__(self, snapshot: SnapshotAssertion, folder: Path) -> None:
        self._snapshot, self._folder = snapshot, folder

    def __call__(self, name: str, trace: Any, *, tolerance: float = 0.0) -> None:
        """Compare `trace` with `<name>.json`. Only `--snapshot-update` writes that file."""
        __tracebackhide__ = True
        path, trace = self._folder / f"{name}.json", json.loads(json.dumps(trace))
        updating = self._snapshot.update_snapshots
        if not path.exists() and not updating:
            raise CannotVerify(f"there is no golden trace {path}; record it with --snapshot-update")
        found = list(differences(trace, _stored(path))) if path.exists() else []
        drift = [each for each in found if not is_rounding(each[1], each[2], tolerance)]

        class Trace(SingleFileSnapshotExtension):
            file_extension, _write_mode = "json", WriteMode.TEXT

            @classmethod
            def get_snapshot_name(cls, **_: Any) -> str:
                return name

            @classmethod
            def dirname(cls, **_: Any) -> str:
                return str(path.parent)

            def discover_snapshots(self, **_: Any) -> SnapshotCollections:
                return SnapshotCollections()  # a run on one build uses only some, and must not delete the rest

            def serialize(self, data: Any, **_: Any) -> str:
                return _readable({"format": FORMAT, "trace": data}) + "\n"

            def matches(self, **_: Any) -> bool:
                return not drift

            def read_snapshot_data_from_location(self, **_: Any) -> str | None:
                return read_text(path) if path.exists() else None

        # Goldens are named for what they hold, not for one check, and syrupy would warn of that.
        warnings.filterwarnings("ignore", r"\s*Can not relate snapshot")
        if self._snapshot.use_extension(Trace) != trace:
            if not drift:
                raise CannotVerify(f"cannot write the golden trace {path}")
            place, got, expected = drift[0]
            message = f"the golden trace {name} has drifted: {place} is {got!r}, not {expected!r}"
            raise Violation(
                message + (f" (rounding is under {tolerance:g})" if tolerance else ""),
                {"drift": name},
                code=coded("golden-drift", f"{name} {place}"),
                size=got - expected if is_rounding(got, expected, math.inf) else None,
                unit=NATS,
            )
        if not drift and (gaps := [abs(got - expected) for _, got, expected in found]):
            trial.current().evidence["golden_rounding"] = round(max(gaps), 4)


def _stored(path: Path) -> Any:
    document = parse_json(read_text(path), path)
    check_format(document.get("format") if isinstance(document, dict) else None, FORMAT, path)
    return document.get("trace")


def steps_of(prediction: Prediction, margins_from: Prediction | None = None) -> dict[str, Any]:
    """A generation as a golden trace: each token with its lead over the runner-up."""
    margins = [round(lead, 2) for lead in leads(margins_from or prediction)]
    steps = [{"token": token, "lead": lead} for token, lead in zip(prediction.tokens, margins, strict=False)]
    return {"steps": steps, "text": prediction.text, "stop": prediction.stop}
