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
    timeout-minutes: 15
    strategy:
      matrix:
        node: ["20.19", "lts/*"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/safepoint/nats
            ~/.cache/safepoint/venvs
            ~/.cache/go-build
            ~/go/pkg/mod
          key: programs-${{ runner.os }}-${{ hashFiles('scripts/install-programs.sh', 'examples/*/requirements.txt', 'examples/*/go/go.*') }}
      - uses: mamba-org/setup-micromamba@v2
      # Ubuntu keeps user namespaces, which the sandbox is made of, from unprivileged programs.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run
