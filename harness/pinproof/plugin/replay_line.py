"""The command that runs one check again."""

import shlex

from pinproof.builds.devices import CPU
from pinproof.config import spec as parts
from pinproof.config.spec import Spec
from pinproof.config.targets import owner_of
from pinproof.plugin.cases import Check
from pinproof.results.records import CheckResult


def replay_command(spec: Spec, check: Check, result: CheckResult) -> str:
    """It names only those parts of the user's stack that the check is about: each that is named must be verified."""

    def about(part: str, value: object) -> object:
        return value if part in check.parts else None

    owner = check.target if check.target in spec.pins else owner_of(check.target)
    own = check.on_own_model or spec.models == "own"
    under_the_line = {parts.YOUR_LINE, parts.YOUR_TRACES, parts.YOUR_CHECKS, parts.YOUR_PROGRAM}.intersection(
        check.parts
    )
    values = [
        ("runtime", spec.runtime != "auto" and spec.runtime),
        ("device", spec.device != CPU and spec.device),
        ("profile", spec.thorough and spec.profile),
        ("seed", spec.seed),
        ("pins", spec.pins_file),
        (
            "known-failures",
            spec.known_file.exists() and spec.known_file != spec.folder / "known-failures.toml" and spec.known_file,
        ),
        ("model", own and spec.model),
        ("models", spec.model and spec.models != "both" and spec.models),
        ("draft-model", own and spec.draft_model),
        ("server-args", spec.line and under_the_line and parts.YOUR_LINE in spec.asked and spec.line.text()),
        *(("deployment", under_the_line and path) for path in spec.deployment or [spec.folder] * bool(spec.deployed)),
        *(("checks", about(parts.YOUR_CHECKS, path)) for path in spec.checks),
        *(("template", about(parts.YOUR_TEMPLATES, path)) for path in spec.templates),
        ("client", about(parts.YOUR_CLIENT, spec.client)),
        ("proxy-build", about(parts.YOUR_PROXY, spec.commands and spec.commands.proxy_build)),
        ("proxy-start", about(parts.YOUR_PROXY, spec.proxy)),
        ("traces", about(parts.YOUR_TRACES, spec.traces)),
        ("reference", about(parts.YOUR_REFERENCE, spec.reference)),
        ("thresholds", about(parts.YOUR_REFERENCE, spec.thresholds)),
        ("request-timeout", spec.request_timeout),
        ("known-as", spec.known_as),
        ("allow-crashes", spec.allow_crashes),
        ("fresh-servers", spec.fresh_servers),
        ("mutant", spec.mutant),
    ]
    program = ("--", *spec.program) if parts.YOUR_PROGRAM in check.parts else ()
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in values if value]
    command = ["check", f"--{owner}", str(spec.pins[owner])]
    if result.evidence.get("compared_with_old") and (old := spec.baseline.pins.get(owner)):
        command = ["diff", old, str(spec.pins[owner]), f"--target={owner}"]  # no run of one build shows it
    return shlex.join(["pinproof", *command, *flags, "-k", check.id, *program])
