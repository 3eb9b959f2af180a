name: Nightly

on:
  schedule:
    - cron: "29 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        environment: [nightly, lowest]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache/restore@v5
        with:
          path: ~/.cache/pinproof
          key: pinproof-${{ runner.arch }}-${{ hashFiles('pins.toml') }}
          restore-keys: pinproof-${{ runner.arch }}-
      - run: pip install tox && tox -e ${{ matrix.environment }}

  explore:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache/restore@v5
        with:
          path: ~/.cache/pinproof
          key: pinproof-${{ runner.arch }}-${{ hashFiles('pins.toml') }}
          restore-keys: pinproof-${{ runner.arch }}-
      # A new seed each night. A failure is a defect to catalogue, or a fault of a rule.
      - run: pip install . && pinproof check --only explore,router --profile thorough --seed "$(date +%Y%m%d)" --artifacts found
      - uses: actions/upload-artifact@v6
        if: failure()
        with:
          name: found
          path: found
