name: Pin bump

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  pull-requests: write

jobs:
  diff:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      # In your own repository, name pinproof's repository and a commit here.
      - uses: ./
        with:
          device: cpu
          arguments: --pinned-in pins.toml --deployment none

  cuda:
    # A fork's code must never run on a self-hosted machine. The repository variable says that there is one.
    if: vars.CUDA_RUNNER == 'true' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux, cuda]
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./
        with:
          device: cuda
          artifact-name: pinproof-cuda
          arguments: --pinned-in pins.toml --deployment none
