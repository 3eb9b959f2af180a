"""A verdict as its reader needs it: one finding for each cause, however many checks meet it, and the worst first."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pinproof.config.spec import YOUR_LINE, YOUR_MODEL
from pinproof.config.targets import IK, JEV
from pinproof.errors import Kind, tag
from pinproof.oracles.cases import AS_ON_OLD
from pinproof.oracles.logs import last_words
from pinproof.results import old_messages
from pinproof.results.generated import CAUSE
from pinproof.results.records import CheckResult, Listing, SpeedCase
from pinproof.results.relevance import IMAGES, ROUTER, SPECULATION, VECTORS
from pinproof.results.verdict import HARMS, Ruling, Standing, Verdict
from pinproof.system.text import headline

SLOWER, CHANGED = "slower", "changed"
KINDS = (Kind.CRASH, Kind.HANG, Kind.WRONG, Kind.REFUSED, SLOWER, CHANGED)  # worst first
NEWS = (*HARMS, Standing.UNLISTED)
_ALIKE = ([Standing.REFUSED], [Standing.FAILED, Standing.REGRESSED], [Standing.UNLISTED], [Standing.CHANGED])
_LONGEST_NAME, _MOST_NAMED = 40, 2
_TEMPLATE = re.compile(r"[\[-]upstream\.(.+?)(-[a-z][a-z_]*|-\d{1,2})?\]")
_USERS_OF = {
    **dict.fromkeys((SPECULATION, "mtp"), "speculative decoding"),
    **dict.fromkeys((VECTORS, "embeddings"), "embeddings and reranking"),
    ROUTER: "routers",
    IMAGES: "image input",
    "chat": "chat",
    "grammar": "constrained output",
}
_DIFFERENCES = {"refused": "request refused", "constraint": "constraint lost", "reuse": "less cache reuse"}
_TARGETS = {JEV.name: "the jev proxy", IK.name: "ik_llama.cpp"}


@dataclass(frozen=True)
class Finding:
    name: str
    kind: str
    sentence: str
    whom: str
    standing: Standing
    affects_you: bool = True
    expected: str = ""  # what the check promises, where no entry of the catalogue explains the failure
    link: str = ""
    workaround: str = ""
    rulings: tuple[Ruling, ...] = ()  # the first is the one to reproduce
    case: SpeedCase | None = None

    @property
    def ids(self) -> list[str]:
        return [self.case.id] if self.case else list(dict.fromkeys(each.check.id for each in self.rulings))

    @property
    def blocks(self) -> bool:
        return self.affects_you and self.standing in NEWS

    @property
    def can_be_accepted(self) -> bool:
        is_broken = self.standing is Standing.REFUSED or bool(self.case and self.case.broken)
        return self.standing in NEWS and not is_broken


def family_of(check: CheckResult) -> str:
    """Elsewhere a family is only what the check happened to run on."""
    return check.family if check.promise == "architectures" else ""


def _listing(ruling: Ruling) -> Listing:
    found = ruling.entry.listing if ruling.entry else ruling.check.known
    return found if found and found.name else Listing()


def _has_a_name(check: CheckResult) -> bool:
    """A code that is source text, or that says only "unsupported", means something in its own check alone."""
    return check.seen == "failed" and bool(re.match(r"[a-z0-9-]+(:|$)", check.fault.code))


def cause_of(ruling: Ruling) -> object:
    check = ruling.check
    if ruling.standing is Standing.REFUSED:
        return check.id
    if cause := _listing(ruling).name or check.evidence.get(CAUSE):
        return cause
    if check.seen == "error" or check.fault.code == old_messages.UNKNOWN:
        return old_messages.pattern_of(check.said)
    place = _has_a_name(check) or check.id.partition("[")[0]
    return family_of(check), check.line, check.fault.kind, check.fault.code, place


def by_cause(rulings: Iterable[Ruling]) -> list[list[Ruling]]:
    groups: dict[object, list[Ruling]] = {}
    for each in rulings:
        groups.setdefault(cause_of(each), []).append(each)
    return list(groups.values())


def findings_of(verdict: Verdict) -> list[Finding]:
    """All that is new or has changed. Those that block come first."""
    rulings = [each for ruling in verdict.rulings for each in (ruling, *ruling.others)]
    found = [_of_checks(group) for alike in _ALIKE for group in by_cause(r for r in rulings if r.standing in alike)]
    found += [_of_the_gate(case) for case in verdict.speed or () if case.blocks]
    return sorted(found, key=_rank)


def _rank(finding: Finding) -> tuple[object, ...]:
    urgency = not finding.blocks, finding.standing is not Standing.REFUSED, finding.standing is Standing.UNLISTED
    is_yours = any(each.check.is_yours for each in finding.rulings)
    return *urgency, KINDS.index(finding.kind), not is_yours, -len(finding.rulings), finding.name


def _dashed(text: str) -> str:
    """A name is typed into a shell and names a file, whatever report it was made from."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def _slug(text: str) -> str:
    whole = _dashed(text) or "failure"
    return whole if len(whole) <= _LONGEST_NAME else whole[: _LONGEST_NAME + 1].rpartition("-")[0] or tag(text)


def _name(ruling: Ruling) -> str:
    """A defect's own, or else one that the same cause gets in every run."""
    check, on_both = ruling.check, "-on-both" * (ruling.standing is Standing.UNLISTED)
    if ruling.standing is Standing.REFUSED:
        return _slug(f"{check.line or 'line'} does not start")
    if named := _listing(ruling).name:
        return _dashed(named) + on_both
    function = check.id.partition("[")[0].rpartition("::")[2].removeprefix("test_")
    code, _, detail = check.fault.code.partition(":")
    if code == AS_ON_OLD:
        code = _DIFFERENCES.get(aspect := detail.split()[0], f"{aspect} changed")
    elif check.fault.is_fatal:
        code = check.fault.kind
    elif not _has_a_name(check):
        code = function
    mark = tag(cause_of(ruling), ruling.standing is Standing.CHANGED)[:4]
    place = check.line or family_of(check)
    return f"{f'{_slug(place)}-' * bool(place)}{_slug(code)}-{mark}{on_both}"


def gist(text: str) -> str:
    """Its first line. If that leads into a server's log, then with the line of the log that says why."""
    first, *rest = text.strip().splitlines() or [""]
    log = [line.strip() for line in itertools.takewhile(lambda line: line.startswith(" "), rest)]
    return f"{first} {last_words(chr(10).join(log)) or log[-1]}" if first.endswith(":") and log else first


def _sentence(check: CheckResult) -> str:
    first = gist(check.said) or check.seen
    lead = "a generated request fares differently than on the old build: " * check.fault.code.startswith(AS_ON_OLD)
    text = ("this build no longer supports it: " if check.seen == "unsupported" else lead) + " ".join(first.split())
    return text.capitalize()[0] + text[1:] if re.match("[a-z]+ ", text) and not text.startswith("llama") else text


def _of_checks(group: list[Ruling]) -> Finding:
    def usefulness(each: Ruling) -> tuple[object, ...]:
        check = each.check
        ease = not check.reproduction, check.requests, check.id
        return not each.relied_on, KINDS.index(check.fault.kind), not check.is_yours, *ease

    first, *_ = rulings = tuple(sorted(group, key=usefulness))
    check, listing = first.check, _listing(first)
    is_plain = listing.name or check.starts_the_line or check.fault.code.startswith(AS_ON_OLD)
    return Finding(
        name=_name(first),
        kind=CHANGED if first.standing is Standing.CHANGED else str(check.fault.kind),
        sentence=listing.reason or _sentence(check),
        whom=_whom([each.check for each in rulings if each.relied_on == first.relied_on]),
        standing=first.standing,
        affects_you=first.relied_on,
        expected="" if is_plain else check.statement,
        link=listing.upstream,
        workaround=listing.workaround,
        rulings=rulings,
    )


def _whom(checks: Sequence[CheckResult]) -> str:
    """The user's own parts, or else what the checks that met it have run."""
    if yours := [_part_of(check) for check in checks if check.is_yours]:
        return _some(yours)
    if templates := [found[1] for check in checks if (found := _TEMPLATE.search(check.id))]:
        return f"chat with templates like {_some(templates)}"
    written = [check for check in checks if "scenario" not in check.evidence]
    users = list(filter(None, map(_users_of, written or checks)))
    # A scenario has many features, and a fault need not depend on any.
    return "any model" if len(users) < len(written or checks) else "seen with " * (not written) + _some(users)


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_MOST_NAMED]) + f" and {len(distinct) - _MOST_NAMED} more" * bool(distinct[_MOST_NAMED:])


def _part_of(check: CheckResult) -> str:
    part = next(iter(check.parts), YOUR_MODEL)
    return f"{part} {check.line}" if part == YOUR_LINE and check.line else part


def _users_of(check: CheckResult) -> str:
    feature = next((_USERS_OF[each] for each in (*check.concerns, check.promise) if each in _USERS_OF), "")
    models = check.family and f"{check.family} models"
    return _TARGETS.get(check.target) or " with ".join(filter(None, [models, feature]))


def _of_the_gate(case: SpeedCase) -> Finding:
    target, _, workload = case.name.partition(" ")
    if case.broken:
        sentence = f'The workload "{workload}" no longer runs: {headline(case.skipped)}'
    elif case.unit:
        sentence = f"Its {workload} is {case.new:g} {case.unit}, and was {case.old:g}."
    else:
        sentence = f'The workload "{workload}" takes {case.ratio:.2f} times as long as it did.'
    kind = Kind.REFUSED if case.broken else SLOWER
    whom = _TARGETS.get(target, "llama-server")
    return Finding(_slug(case.name), str(kind), sentence, whom, Standing.REGRESSED, case=case)
