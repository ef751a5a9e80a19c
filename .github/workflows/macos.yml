# Builds both wheels on a real Mac, and runs the tests there.
name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Only the tools that Xcode lacks go on PATH, so the compiler is still Apple's.
      - name: Install the tools
        run: |
          brew install llvm lld make
          gmake .venv/test.done
          ln -s "$(brew --prefix llvm)"/bin/llvm-{ar,lipo,objcopy,objdump} .venv/bin/
          echo "$PWD/.venv/bin" >>"$GITHUB_PATH"
      - run: gmake demo
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-macos
          path: dist/*.whl
      - run: gmake test-macho
      # Some of these are about ELF, glibc or /proc, and cannot pass here. Until a first run has
      # sorted those out, this step reports without failing the job.
      - name: Run the rest of the suite
        if: ${{ !cancelled() }}
        continue-on-error: true
        env:
          CI: "false" # A test whose tool is missing may skip.
        run: pytest -n auto --continue-on-collection-errors --ignore=tests/macho
