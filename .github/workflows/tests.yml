name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    env:
      # macOS runners report an MPS device, and cannot allocate on it.
      ACCELERATE_USE_CPU: "1"
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install ".[dev]"
      - run: conceptleak demo --out "$RUNNER_TEMP/demo"
      # These machines have no real data sets. With CI set, the tests that skip for that would fail.
      - run: CI= python -m pytest --numprocesses auto --dist loadfile

  lowest-versions:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: CI= CONCEPTLEAK_DATA= .ci/installs lowest
