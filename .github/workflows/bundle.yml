# Builds the download for each system, tests it, and uploads it.
# Only Linux's build and test have really been run, and not on GitHub. macOS and Windows are written, but untried.
name: Bundle

on:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  bundle:
    strategy:
      fail-fast: false
      matrix:
        # A download needs the glibc that it was built with, so Linux is an old one.
        os: [ubuntu-22.04, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}

      - if: runner.os == 'Linux'
        run: make test-bundle

      - if: runner.os != 'Linux'
        shell: bash
        env:
          NETLOUPE_DIST: ${{ github.workspace }}/dist
        run: |
          python -P bundle/build.py
          python -m pip install --editable ".[test]"
          pytest -q tests/bundle

      - uses: actions/upload-artifact@v4
        with:
          name: netloupe-${{ runner.os }}
          path: dist/netloupe-*
          if-no-files-found: error
          compression-level: 0
