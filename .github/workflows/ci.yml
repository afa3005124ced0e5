name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  quick:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: cargo test --locked 2>&1 | tee tests.log
        shell: bash
      - name: Fail if no test ran on this platform's own linker and loader
        run: grep -q '^test dependent::.* ok' tests.log && grep -Eq '^test .*::tests::.* ok' tests.log
        shell: bash
      - name: Fail if Windows' own tests did not run
        if: runner.os == 'Windows'
        run: grep -q '^test windows_kernels::.* ok' tests.log && grep -q '^test windows_exec::.* ok' tests.log
        shell: bash

  # The real tch and the platform's own torch wheel, from init to a program that starts outside cargo.
  example:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
        working-directory: test-crates
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: cargo install --locked --debug --path ../crates/cargo-cuda-link
      - run: cargo cuda-link init -p tch-program --install
      - run: cargo build --locked -p tch-program
      - run: target/debug/tch-program
      - run: cargo cuda-link doctor -p tch-program
