name: Newest build

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  diff:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install .
      - name: Compare the pin with upstream's newest release
        run: |
          pinned=$(python -c 'import tomllib; pin = tomllib.load(open("pins.toml", "rb"))["llama"]; print(pin["pin"] if isinstance(pin, dict) else pin)')
          pinproof builds --releases > builds.txt
          pinproof diff "$pinned" "$(tail -n 1 builds.txt)" --profile thorough --artifacts report/failures \
            --markdown report/diff.md --html report/diff.html --json report/diff.json
      - name: Write the job summary
        if: ${{ !cancelled() && hashFiles('report/diff.md') != '' }}
        run: cat report/diff.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: pinproof-newest
          path: report
