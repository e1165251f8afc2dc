# Copy this file to .github/workflows/, and set SPECRUN and the GPU job's runs-on.
name: kernels

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  # Where pip finds specrun: a path such as this submodule, or git+URL@COMMIT.
  SPECRUN: ./third_party/specrun

jobs:
  cpu:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          submodules: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install specrun
        run: pip install "$SPECRUN"
      - name: Validate
        run: specrun validate specs --format github
      - name: Install torch and Triton
        # Use the versions that you ship with, and add your own package.
        run: pip install torch triton numpy
      - uses: actions/cache@v4
        with:
          path: ~/.triton/cache
          key: triton-${{ github.sha }}
          restore-keys: triton-
      - name: Compile for NVIDIA
        run: pytest specs --spec-target cuda:90
      - name: Compile for AMD
        run: pytest specs --spec-target hip:gfx942
      - name: Run in the interpreter
        run: pytest specs --spec-target interpreter -W error::specrun.WeakCheck

  gpu:
    needs: cpu
    # Specs are code, so a pull request from a fork does not get to run them on your machine.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    # Add the label of your GPU machines. Their Python must have torch, Triton and NumPy.
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v5
        with:
          submodules: true
      - name: Install specrun
        run: pip install "$SPECRUN"
      - name: Fetch the last report of main
        uses: actions/cache/restore@v4
        with:
          path: main.json
          key: report-${{ github.sha }}
          restore-keys: report-
      - name: Run on the GPU
        id: specs
        run: pytest specs --spec-target gpu --spec-json=new.json --spec-html=new.html
      - name: Compare with main
        if: ${{ !cancelled() && hashFiles('main.json') != '' }}
        # Without --allow gone, removing or renaming a case fails too.
        run: specrun diff main.json new.json --allow gone
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports
          path: new.*
      - name: Make this report the one to compare with
        id: baseline
        if: ${{ !cancelled() && github.event_name == 'push' && steps.specs.outcome == 'success' }}
        run: cp new.json main.json
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() && steps.baseline.outcome == 'success' }}
        with:
          path: main.json
          key: report-${{ github.sha }}
