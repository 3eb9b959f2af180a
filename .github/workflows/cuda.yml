name: CUDA

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "43 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: cuda-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gpu:
    # A fork's code must never run on a self-hosted machine. The repository variable says that there is one.
    if: >
      vars.CUDA_RUNNER == 'true' &&
      (github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository)
    runs-on: [self-hosted, linux, cuda]
    timeout-minutes: 180
    env:
      PROFILE: ${{ github.event_name == 'schedule' && 'thorough' || 'quick' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Ubuntu 22.04's own Python is 3.10.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Find nvcc, which a service's PATH lacks
        run: command -v nvcc || echo "${CUDA_HOME:-/usr/local/cuda}/bin" >> "$GITHUB_PATH"
      - run: python -m venv .venv && .venv/bin/pip install --quiet tox
      - run: >
          .venv/bin/tox -e gpu -- --runtime docker --profile "$PROFILE" --artifacts report/failures
          --markdown report/check.md --html report/check.html --json report/check.json
      - name: Write the job summary
        if: ${{ !cancelled() && hashFiles('report/check.md') != '' }}
        run: cat report/check.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: pinproof-cuda
          path: report
