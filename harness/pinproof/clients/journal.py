"""`journal` is another name for the running check's trial."""

from pinproof.clients.trial import MAX_EXCHANGES, CurrentTrial, Exchange

__all__ = ["MAX_EXCHANGES", "Exchange", "journal"]

journal = CurrentTrial()
