#!/usr/bin/env bash
# The Action's two steps. `plan` says whether there is anything to compare, so that a cache is fetched only then.
set -euo pipefail

words=$(xargs -r printf '%s\n' <<< "$ARGUMENTS") || { echo "pinproof: a quote in arguments is not closed" >&2; exit 2; }
more=()
[ -z "$words" ] || mapfile -t more <<< "$words"
[ -z "$DEVICE" ] || more=(--device "$DEVICE" "${more[@]}")
pinproof="$RUNNER_TEMP/pinproof/bin/pinproof"

if [ "$1" = plan ]; then
    [[ $BASE =~ [1-9a-zA-Z] ]] || { echo "pinproof: this event has no base commit, so give the action one" >&2; exit 2; }
    git cat-file -e "$BASE^{commit}" 2>/dev/null || { git fetch --no-tags --depth=1 origin "$BASE"; BASE=FETCH_HEAD; }
    echo "base=$(git rev-parse --verify "$BASE^{commit}")" >> "$GITHUB_OUTPUT"
    # An error is left for the next step to report.
    plan=$("$pinproof" diff --base "$BASE" --list "${more[@]}" 2>/dev/null) || exit 0
    [[ $plan == "nothing to compare"* ]] || echo "builds=$(head -2 <<< "$plan" | sha256sum | cut -c1-16)" >> "$GITHUB_OUTPUT"
    exit 0
fi

report="$RUNNER_TEMP/pinproof-report"
status=0
"$pinproof" diff --base "$BASE" --artifacts "$report/failures" \
    --markdown "$report/diff.md" --html "$report/diff.html" --json "$report/diff.json" "${more[@]}" || status=$?
if [ ! -f "$report/diff.md" ]; then
    mkdir -p "$report"
    printf '## pinproof: NOT VERIFIED\n\nIt stopped with exit status %s. The log of the job says why.\n' "$status" > "$report/diff.md"
fi
cat "$report/diff.md" >> "$GITHUB_STEP_SUMMARY"
exit "$status"
