name: pinproof
description: Says whether the pins that a pull request changes in pins.toml are safe to move to

inputs:
  base:
    description: The commit to compare pins.toml with
    default: ${{ github.event.pull_request.base.sha }}
  working-directory:
    description: The folder of pins.toml
    default: .
  arguments:
    description: More options of `pinproof diff`, as on a shell's command line
    default: ""
  artifact-name:
    description: What the uploaded reports are called; each job of a matrix needs its own
    default: pinproof-diff

outputs:
  report:
    description: The folder of diff.json, diff.md, diff.html and the failures' reproductions
    value: ${{ runner.temp }}/pinproof-report

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      id: python
      with:
        python-version: "3.12"
        update-environment: false
    - uses: actions/cache/restore@v5
      id: cache
      with:
        path: ~/.cache/pinproof
        key: pinproof-${{ runner.arch }}-${{ hashFiles(format('{0}/pins.toml', inputs.working-directory)) }}
        restore-keys: pinproof-${{ runner.arch }}-
    - name: Install pinproof
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/pinproof"
        "$RUNNER_TEMP/pinproof/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Compare the pins with the base's
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE: ${{ inputs.base }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        [ -n "$BASE" ] || { echo "pinproof: this is no pull request, so give the action a base" >&2; exit 2; }
        git cat-file -e "$BASE^{commit}" 2>/dev/null || { git fetch --no-tags --depth=1 origin "$BASE"; BASE=FETCH_HEAD; }
        words=$(xargs -r printf '%s\n' <<< "$ARGUMENTS") || { echo "pinproof: a quote in arguments is not closed" >&2; exit 2; }
        more=()
        [ -z "$words" ] || mapfile -t more <<< "$words"
        report="$RUNNER_TEMP/pinproof-report"
        status=0
        "$RUNNER_TEMP/pinproof/bin/pinproof" diff --base "$BASE" --artifacts "$report/failures" \
          --markdown "$report/diff.md" --html "$report/diff.html" --json "$report/diff.json" "${more[@]}" || status=$?
        [ ! -f "$report/diff.md" ] || cat "$report/diff.md" >> "$GITHUB_STEP_SUMMARY"
        exit "$status"
    # A red run has fetched the same builds as a green one.
    - uses: actions/cache/save@v5
      if: ${{ !cancelled() && steps.cache.outputs.cache-hit != 'true' }}
      with:
        path: ~/.cache/pinproof
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - uses: actions/upload-artifact@v6
      if: ${{ !cancelled() }}
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ runner.temp }}/pinproof-report
