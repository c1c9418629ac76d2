name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      matrix:
        python: ["", python3.11] # The deployed functions' Python, and the oldest that commands run on.
    env:
      PYTHON: ${{ matrix.python }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # A test deploys the last release, and upgrades it.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/firestore-relay
          key: tools-${{ hashFiles('functions/requirements.txt', 'functions/firestore_relay/emulator/pins/*') }}
      - run: .ci/run
