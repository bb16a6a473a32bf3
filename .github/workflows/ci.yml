# Only the Linux jobs' steps have really been run. Those for macOS and Windows are written, but untried.
name: CI

on: [push, pull_request]

jobs:
  linux:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: .ci/run

  long:
    strategy:
      fail-fast: false
      matrix:
        target: [test-kernels, test-stress ACTS=200]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: make ${{ matrix.target }}

  others:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    env:
      QT_QPA_PLATFORM: offscreen
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: python -m pip install --editable ".[test]"
      - run: python -P -m netloupe.engine.warmup
      - run: pytest -q --numprocesses=auto --dist=loadfile
