name: Pin bump

on:
  pull_request:
    paths: [pins.toml]

permissions:
  contents: read

jobs:
  diff:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v5
        with:
          path: ~/.cache/pinproof
          key: pinproof-${{ runner.arch }}-${{ hashFiles('pins.toml') }}
          restore-keys: pinproof-${{ runner.arch }}-
      # In your own repository, install pinproof from its git URL here.
      - run: pip install .
      - name: Compare the pins with the base branch's
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: >
          pinproof diff --base "$BASE" --artifacts report/failures
          --markdown report/diff.md --html report/diff.html --json report/diff.json
      - name: Write the job summary
        if: ${{ !cancelled() && hashFiles('report/diff.md') != '' }}
        run: cat report/diff.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: pinproof-diff
          path: report
