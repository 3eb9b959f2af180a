"""A reproduction as a shell script, which needs only the server and curl."""

import re
import shlex
from collections import defaultdict

from pinproof.results.records import Reproduction

_PRELUDE = """\
# Exit status: 1 while the replies are the faulty run's, 0 once they are not, 2 if it cannot tell.
out=$(mktemp -d) pids= shows=yes
reply=$out/reply
trap 'kill $pids 2>/dev/null; rm -rf "$out"' EXIT
trap 'exit 2' INT TERM
need() { command -v "$1" >/dev/null || { echo "$1 is not on the PATH${2:+; $2}" >&2; exit 2; }; }
lacks() { echo "$1" >&2; ready=no; }
free_port() {  # curl exits 7 where nothing listens
    while :; do
        port=$(( $(od -An -N2 -tu2 /dev/urandom) % 10000 + 20000 ))
        curl -s -m 1 -o /dev/null "http://127.0.0.1:$port"; [ $? = 7 ] && echo $port && return
    done
}
await() {
    until curl -fs -o /dev/null "$2/health"; do
        kill -0 "$1" 2>/dev/null || { tail -n 5 "$out/$1.log" >&2; echo "the server did not start" >&2; exit $3; }
        sleep 0.2
    done
}
add_up() {  # the pieces of one field of a stream
    text=$(LC_ALL=C sed -En 's/^data:.*"'$1'":"(([^"\\]|\\\\.)*)".*/\\1/p' "$reply" | LC_ALL=C tr -d '\\n')
    printf 'the stream has %s "%s"\\n' $1 "$text" >>"$reply"
}
send() {
    curl -sS -m PATIENCE -w '\\nHTTP %{http_code}\\n' "$@" >"$reply"
    grep -q '^data:' "$reply" && add_up content && add_up reasoning_content
    cat "$reply"
}
has() { for mark; do grep -qF -e "$mark" "$reply" || shows=no; done; }
need curl"""
_ENDING = """\
[ $shows = yes ] && { echo "the fault shows" >&2; exit 1; }
echo "the replies are not the faulty run's" >&2"""


def _wants(steps: Reproduction) -> list[str]:
    """What was withheld, and the reader must supply."""
    words = [found for name in steps.variables if (found := re.fullmatch(r"(\w+)_WORD_(\d+)", name))]
    names = (re.sub(r"_WORD_\d+$", "", name) for name in steps.variables)
    tests = {f'[ -n "${{{name}+set}}" ]': f"set the variable {name}" for name in names}
    for each in steps.files:
        tests[f"[ -e {shlex.quote(each.file)} ]"] = f"put {each.file} (sha256 {each.sha256}) beside this script"
    lines = [f"{test} || lacks {shlex.quote(advice)}" for test, advice in tests.items()]
    split = [f'{each[0]}=$(set -f; set -- ${each[1]}; printf %s "${{{each[2]}}}")' for each in words]
    return ["ready=yes", *lines, "[ $ready = yes ] || exit 2", *split] if lines else []


def _requests(steps: Reproduction) -> list[str]:
    """One that overlapped later ones runs in the background, until those have been sent."""
    count, waits = len(steps.requests), defaultdict[int, list[str]](list)
    lines = ['echo "some requests race, so the fault may not show in every run" >&2'] * any(steps.overlaps)
    rows = zip(steps.requests, steps.marks or [[]] * count, steps.overlaps or [0] * count, strict=False)
    for index, (request, texts, overlap) in enumerate(rows):
        sent = [request, *([shlex.join(["has", *texts])] if texts else [])]
        if overlap:
            sent = [f"( reply=$out/reply{index}", *sent, f"[ $shows = yes ] ) & job{index}=$!"]
            waits[index + overlap].append(f"wait $job{index} || shows=no")
        lines += [*sent, *waits[index]]
    return lines


def script(steps: Reproduction, summary: str) -> str:
    def comment(title: str, text: str) -> list[str]:
        return [f"# {line}" for line in f"{title}: {text}".splitlines()] if text else []

    lines = [*comment("Build", steps.build), *comment("Get it", steps.obtain), *comment("Expected", steps.expected)]
    lines += [*comment("Found", summary), *comment("Last reply", steps.actual)]
    for model in steps.models:
        origin = f"; `pinproof model {model.probe}` writes it" if model.probe else ""
        lines += comment("Model", f"{model.file} (sha256 {model.sha256}{origin})")
    lines.append(_PRELUDE.replace("PATIENCE", f"{steps.patience:g}"))
    lines += _wants(steps)
    for index, server in enumerate(steps.servers):
        if server.launch:
            program = "pinproof" if server.launch.startswith("pinproof") else "llama-server"
            lines.append(f"need {program} {shlex.quote(steps.obtain)}; port{index}=$(free_port)")
            lines.append(f'{server.launch} >"$out/log{index}" 2>&1 &\npids="$pids $!"; ln -s log{index} "$out/$!.log"')
            lines.append(f"await $! {server.url} {1 if server.failed_to_start else 2}")
    if any(server.failed_to_start for server in steps.servers):
        return "\n".join([*lines, 'echo "the server starts" >&2']) + "\n"
    if steps.omitted:
        lines.append(f"# {steps.omitted} earlier or long requests are left out here; the saved reproduce.sh has them")
    lines += _requests(steps)
    ending = _ENDING if any(steps.marks) else 'echo "compare the output with what is expected above" >&2; exit 2'
    return "\n".join([*lines, ending]) + "\n"
