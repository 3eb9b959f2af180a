"""Which checks affect this user. Whatever cannot be ruled out does."""

import re

from pinproof.config.spec import YOUR_MODEL
from pinproof.results.records import CheckResult, Report, Stack

# The traits of a stack, by which checks say what they concern.
STATE, SPECULATION, VECTORS, ROUTER, IMAGES = "state", "speculation", "vectors", "router", "images"
OTHER_TEMPLATES, TEXT = "other templates", "text"
_OF_A_FOLDER = {"mtp": SPECULATION, "embeddings": VECTORS, "router": ROUTER, "chat": TEXT, "grammar": TEXT}


class Relevance:
    def __init__(self, report: Report) -> None:
        settings = self._settings = report.settings
        # What the user has listed or selected by name is not theirs to infer.
        self._stack = settings.stack if settings.stack and not settings.k else Stack()
        self._named = {*report.asked.promises, *settings.relies_on}
        self._lacks = set(self._stack.lacks)
        own_templates = [each for each in report.checks if re.search(r"[\[-]yours\.", each.id)]
        if TEXT not in self._lacks and not any(each.seen in ("passed", "failed") for each in own_templates):
            self._lacks -= {OTHER_TEMPLATES}  # upstream's then stand for the one that could not be run

    def affects_you(self, check: CheckResult) -> bool:
        """A user's own line, traffic, checks and templates always do."""
        if set(check.parts) - {YOUR_MODEL} or check.starts_the_line:
            return True
        folders, families = self._settings.relies_on, self._settings.families
        if (folders and check.promise not in folders) or (families and check.family not in ("", *families)):
            return False
        return check.on_own_model or bool(check.family and check.family in families) or not self._is_ruled_out(check)

    def _is_ruled_out(self, check: CheckResult) -> bool:
        if check.target != "llama":  # the stack says nothing of programs that use the libraries
            return False
        traits = {*check.concerns, *([] if check.promise in self._named else [_OF_A_FOLDER.get(check.promise)])}
        others = check.promise == "architectures" and check.family and self._stack.architectures
        return bool(traits & self._lacks or (others and check.family not in self._stack.architectures))
