#!/usr/bin/env bash
# Installs the system programs that the tests need and this machine lacks.
set -euo pipefail

cache="$HOME/.cache/safepoint"
examples="$(cd "$(dirname "$0")/../examples" && pwd)"

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# Servers lie in folders that are not on every user's PATH.
has() { PATH="$PATH:/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin" command -v "$1" >/dev/null; }

# The same names as in test/support/browser.ts.
has_browser() {
  for name in chromium chromium-browser google-chrome google-chrome-stable \
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome" \
    "/Applications/Chromium.app/Contents/MacOS/Chromium"; do
    if has "$name"; then return 0; fi
  done
  return 1
}

with_apt() {
  local packages=()
  # Each is a program, and the Debian package that has it.
  for pair in nats-server:nats-server dovecot:dovecot-imapd \
    bwrap:bubblewrap socat:socat curl:curl git:git gnuplot:gnuplot-nox adb:adb /usr/bin/python3:python3 \
    Xvfb:xvfb x11vnc:x11vnc xdotool:xdotool scrot:scrot matchbox-window-manager:matchbox-window-manager; do
    has "${pair%:*}" || packages+=("${pair#*:}")
  done
  if ! has_browser; then
    if grep -qi ubuntu /etc/os-release; then packages+=(chromium-browser); else packages+=(chromium); fi
  fi
  if [ ${#packages[@]} = 0 ]; then return; fi

  echo "Installing with apt: ${packages[*]}"
  echo "The packages of nats-server and Dovecot also enable system services, which the tests do not use."
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
}

with_brew() {
  has nats-server || brew install nats-server
  has dovecot || brew install dovecot
  if ! has_browser && [ "$(uname)" = Darwin ]; then brew install --cask chromium; fi
}

# Says why some tests cannot run. That fails the setup only in CI.
missing() {
  echo "$1 The tests that need it are skipped, except in CI." >&2
  [ -z "${CI:-}" ]
}

# Installs a package into a folder of its own, where test/support/ntfy-server.ts and with-lts.sh look.
from_conda() {
  if has micromamba; then
    echo "Installing $2 from conda-forge into $cache/$1."
    micromamba create -q -y -p "$cache/$1" -c conda-forge "$2" && return
  fi
  missing "$2 could not be installed with micromamba."
}

with_conda() {
  # Neither Debian 12 nor Homebrew on macOS has the ntfy server.
  PATH="$PATH:$cache/ntfy/bin" ntfy serve --help 2>/dev/null | grep -- --listen-http >/dev/null ||
    from_conda ntfy ntfy
  CI=true bash "$(dirname "$0")/with-lts.sh" true 2>/dev/null || from_conda node nodejs=24
}

# A cluster needs a later nats-server than Debian 12 has, and conda-forge has none. So it is built from its makers'
# source, into the folder where test/support/nats-server.ts looks. The one on the PATH stays for the single node.
build_nats() {
  local version=v2.15.4 bin="$cache/nats/bin"
  if [ "$("$bin/nats-server" -v 2>/dev/null)" = "nats-server: $version" ]; then return; fi
  echo "Building nats-server $version into $bin."
  GOBIN="$bin" go install "github.com/nats-io/nats-server/v2@$version" && return
  missing "nats-server $version could not be built. Install Go, or put nats-server 2.10 or later on the PATH."
}

with_go() {
  local publisher="$examples/publishers/go"
  # The same folders as in test/support/go.ts.
  PATH="$cache/go/bin:$PATH:/usr/local/go/bin"
  # From 1.21 on, Go fetches the toolchain that it is asked for.
  go version 2>/dev/null | grep -E 'go1\.(2[1-9]|[3-9][0-9])' >/dev/null || from_conda go go-nocgo
  # With one toolchain for both programs, the standard library is compiled once.
  GOTOOLCHAIN="$(sed -n 's/^toolchain //p' "$publisher/go.mod")+auto"
  export GOTOOLCHAIN CGO_ENABLED=0
  build_nats
  # This fills Go's caches, so that the tests build the example at once and with no network.
  go build -C "$publisher" -o /dev/null . || missing "The Go example could not be built."
}

# Each example with a requirements.txt gets a virtual environment, where test/support/python.ts looks.
# That file must pin every package, since dependencies are not resolved.
with_python() {
  PATH="$cache/python/bin:$PATH"
  python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
    from_conda python python=3.12
  for requirements in "$examples"/*/requirements.txt; do
    local example venv
    example="$(basename "$(dirname "$requirements")")"
    venv="$cache/venvs/$example"
    # The copy is made last, so it marks an install that is both whole and current.
    if cmp -s "$requirements" "$venv/requirements.txt" && "$venv/bin/python" -c ''; then continue; fi
    echo "Installing the Python packages of examples/$example into $venv."
    python3 -m venv --clear "$venv" &&
      "$venv/bin/pip" install -q --no-deps --no-compile --disable-pip-version-check -r "$requirements" &&
      cp "$requirements" "$venv" ||
      missing "The Python environment of examples/$example could not be installed."
  done
}

with_conda &
conda=$!
with_go &
go=$!
with_python &
python=$!
if has apt-get; then with_apt; elif has brew; then with_brew; fi
wait "$conda"
wait "$go"
wait "$python"

has dovecot || echo "Dovecot is not on the PATH, so the IMAP tests are skipped." >&2
has bwrap || echo "The sandbox's tests need Linux and bubblewrap, so they are skipped." >&2
has_browser || echo "Chromium is not on the PATH, so the browser tests are skipped." >&2
if ! has nats-server; then
  echo "There is neither apt nor Homebrew here. Put nats-server 2.9.10 or later on the PATH." >&2
  exit 1
fi
