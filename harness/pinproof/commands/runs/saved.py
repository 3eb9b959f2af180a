"""A saved report as a side of a diff."""

from collections.abc import Callable

from _pytest.mark.expression import Expression

from pinproof.builds.devices import CPU
from pinproof.config.spec import YOUR_PROGRAM, YOUR_PROXY, Spec
from pinproof.errors import BadInput
from pinproof.results.gaps import is_of
from pinproof.results.records import LACKS, Asked, CheckResult, Report, Settings
from pinproof.system.keywords import idle_word


def narrowed(report: Report, spec: Spec, target: str | None) -> Report:
    """A saved report is held to what this command asks for, and to that alone."""
    try:
        expression = Expression.compile(spec.keyword) if spec.keyword else None
    except SyntaxError as error:
        if not any(check.id == spec.keyword for check in report.checks):
            raise BadInput(f"-k {spec.keyword!r} is not an expression: {error.msg}") from None
        expression = None

    def is_asked(check: CheckResult) -> bool:
        named = expression.evaluate(_words_of(check)) if expression else spec.keyword in (None, check.id)
        return named and (not spec.only or any(is_of(check, folder) for folder in spec.only))

    idle = idle_word(spec.keyword or "", list(map(_words_of, report.checks)))
    whole = not (spec.only or spec.keyword)
    asked = Asked(
        targets=[*report.asked.targets, *filter(None, [target])],
        promises=[*(report.asked.promises if whole else ()), *spec.folders_asked],
        parts=[*(report.asked.parts if whole else ()), *spec.asked],
    ).and_also(
        [*report.asked.inputs, *spec.inputs, *(part for each in report.checks for part in each.parts)],
        report.asked.left_out,
    )
    return report.but(
        checks=list(filter(is_asked, report.checks)),
        asked=asked,
        missing=[
            *report.missing,
            *([f"the report has no check with {idle!r} in its name"] if idle else []),
            *(f"the report was not made with {each}" for each in _not_run(report.settings, report.asked.inputs, spec)),
        ],
        settings=report.settings.but(relies_on=list(spec.scope.folders), families=list(spec.scope.families)),
    )


def _words_of(check: CheckResult) -> Callable[..., bool]:
    def has(word: str, /, **_: object) -> bool:
        return word.lower() in check.id.lower() or (word == "disruptive" and check.evidence.get(LACKS) == "crashes")

    return has


def _not_run(settings: Settings, report_parts: list[str], spec: Spec) -> list[str]:
    """What the options or pins.toml ask for. An option that is left at its default asks for nothing."""
    lacking = {
        f"--device {spec.device}": spec.device != CPU and settings.device != spec.device.name,
        "--profile thorough": spec.thorough and settings.profile != spec.profile,
        f"--seed {spec.seed}": spec.seed and settings.seed != spec.seed,
        "your launch line": spec.line and not settings.server_args,
        "your deployment": spec.deployment and not settings.deployed,
        "your program": spec.program and YOUR_PROGRAM not in report_parts,
        "your proxy": spec.proxy and YOUR_PROXY not in report_parts,
        "your model": spec.model and not settings.model,
        "your traces": spec.traces and not settings.traces,
        "your client": spec.client and settings.client != spec.client,
        "your checks": spec.checks and "your checks" not in settings.inputs,
    }
    return [name for name, is_lacking in lacking.items() if is_lacking]
