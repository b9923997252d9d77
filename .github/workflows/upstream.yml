# Fails when upstream has moved on: a release that the tables lack, or one that behaves otherwise than we predict.
name: Upstream

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  schemas:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --editable ".[dev]"
      - run: python -m tools.schemas --check

  conformance:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --editable ".[dev]"
      - name: Run the newest releases, with other launches each week
        run: |
          pins=()
          for package in transformers trl accelerate; do
            newest=$(python -m pip index versions "$package" | sed -n 's/^Available versions: \([^,]*\).*/\1/p')
            pins+=(--with "$package==$newest")
          done
          python -m conformance "${pins[@]}" --seed "$GITHUB_RUN_NUMBER"
