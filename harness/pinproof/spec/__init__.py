"""What a run is asked to do: resolved once, frozen, and handed whole to pytest and to child runs."""

from pinproof.spec.model import Baseline, ReportFiles, Scope, Spec

__all__ = ["Baseline", "ReportFiles", "Scope", "Spec"]
