"""The selftest's results, and their matrix."""

import string
from dataclasses import dataclass

from pinproof.results.report.summary import CHECK_WORDS
from pinproof.system.text import plural, printable


@dataclass(frozen=True)
class MutantResult:
    name: str
    promise: str
    target: str
    blunt: bool
    caught_by: list[str]
    failed_otherwise: dict[str, str]
    missed_by: list[str]
    error: str

    @property
    def is_caught(self) -> bool:
        return bool(self.caught_by) and not (self.blunt and self.missed_by)


def selftest_text(results: list[MutantResult], never_failed: list[str], reasons: list[str], status: int) -> str:
    """For each promise, a matrix with a row for each check and a lettered column for each mutant."""
    parts, sharp = [], [each for each in results if not each.blunt]
    for promise in dict.fromkeys(mutant.promise for mutant in sharp):
        columns = dict(zip(string.ascii_letters, (each for each in sharp if each.promise == promise), strict=False))
        lines = [f"{promise}:"]
        lines += [f"  {key} {each.name}{'' if each.is_caught else ': NOT CAUGHT'}" for key, each in columns.items()]
        lines.append(f"  {' '.join(columns)}")
        for check in sorted({check for mutant in columns.values() for check in mutant.caught_by}):
            marks = ("X" if check in mutant.caught_by else "." for mutant in columns.values())
            lines.append(f"  {' '.join(marks)}  {check}")
        parts.append("\n".join(lines))
    for each in (each for each in results if each.blunt):
        left = f"{plural(len(each.missed_by), 'check')} STILL GREEN:" if each.missed_by else "none is left green"
        parts.append(
            "\n  ".join([f"{each.name}: {plural(len(each.caught_by), 'check')} failed; {left}", *each.missed_by])
        )
    if never_failed:
        parts.append("\n  ".join(["no mutant fails:", *never_failed]))
    verdict = (
        f"{CHECK_WORDS[status]}: {sum(each.is_caught for each in results)} of {plural(len(results), 'mutant')} caught"
    )
    return printable("\n\n".join([*parts, "\n  ".join([verdict, *reasons])]))
