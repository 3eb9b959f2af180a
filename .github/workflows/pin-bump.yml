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
      # In your own repository, name pinproof's repository and a commit here.
      - uses: ./
