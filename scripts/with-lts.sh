#!/usr/bin/env bash
# Runs a command with Node 24, the current LTS. Without it the command is skipped, except in CI.
set -euo pipefail

is_lts() { [[ "$(node --version)" == v24.* ]]; }

is_lts || export PATH="$HOME/.cache/safepoint/node/bin:$PATH"
if is_lts; then exec "$@"; fi

if [ -n "${CI:-}" ]; then
  echo "Node 24 is not installed. Run: npm run setup" >&2
  exit 1
fi
echo "Skipped, since Node 24 is not installed. Run: npm run setup" >&2
