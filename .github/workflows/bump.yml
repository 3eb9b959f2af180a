name: Bump

on:
  schedule:
    - cron: "41 4 * * 1"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

jobs:
  bump:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v5
        with:
          path: ~/.cache/pinproof
          key: pinproof-${{ runner.os }}-${{ runner.arch }}-cpu-${{ github.run_id }}
          restore-keys: pinproof-${{ runner.os }}-${{ runner.arch }}-cpu-
      # In your own repository, install pinproof from its git URL here.
      - run: pip install .
      - name: Move the pin to the newest build that is safe
        id: bump
        run: |
          status=0
          pinproof bump --artifacts report/failures --markdown report/bump.md --json report/bump.json 2> >(tee log >&2) || status=$?
          [ ! -f report/bump.md ] || cat report/bump.md >> "$GITHUB_STEP_SUMMARY"
          echo "status=$status" >> "$GITHUB_OUTPUT"
          # Newer builds that regress, or no newer build at all, are no fault of this job.
          [ "$status" -le 1 ] || grep -q "no published build is newer" log
      # GitHub starts no workflow for a pull request that this token opens; the report in its body is the evidence.
      - name: Open the pull request
        if: steps.bump.outputs.status == '0'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          pin=$(jq -r .to report/bump.json)
          branch="pinproof/llama-${pin//:/-}"
          # A rerun finds the branch, and must still open its pull request.
          if [ -z "$(git ls-remote --heads origin "$branch")" ]; then
            git switch -c "$branch"
            git add --update
            [ ! -f known-failures.toml ] || git add known-failures.toml
            git -c user.name="github-actions[bot]" -c user.email="github-actions[bot]@users.noreply.github.com" \
              commit -m "Move llama.cpp to $pin"
            git push origin "$branch"
          fi
          [ "$(gh pr list --head "$branch" --state all --json number --jq length)" = 0 ] || exit 0
          gh pr create --head "$branch" --title "Move llama.cpp to $pin" --body-file report/bump.md || {
            echo "::error::Allow GitHub Actions to create pull requests, in Settings > Actions > General, and rerun."
            exit 1
          }
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: pinproof-bump
          path: report
