#!/usr/bin/env bash
# Installs the npm packages, and the system programs that the tests need and this machine lacks.
set -euo pipefail
cd "$(dirname "$0")/.."

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

apt_install() {
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"
}

# The same names as in test/support/browser.ts.
has_browser() {
  for name in chromium chromium-browser google-chrome google-chrome-stable \
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome" \
    "/Applications/Chromium.app/Contents/MacOS/Chromium"; do
    if command -v "$name" >/dev/null; then return 0; fi
  done
  return 1
}

echo "Installing the npm packages in package-lock.json."
npm ci --no-audit --no-fund

# Debian puts nats-server in /usr/sbin.
if PATH="$PATH:/usr/sbin" command -v nats-server >/dev/null; then
  echo "nats-server is installed already."
elif command -v apt-get >/dev/null; then
  echo "Installing nats-server with apt. Its package also enables a system service, which the tests do not use."
  apt_install nats-server
elif command -v brew >/dev/null; then
  echo "Installing nats-server with Homebrew."
  brew install nats-server
else
  echo "There is neither apt nor Homebrew here. Put nats-server 2.9.10 or later on the PATH." >&2
  exit 1
fi

if PATH="$PATH:/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin" command -v dovecot >/dev/null; then
  echo "Dovecot is installed already."
elif command -v apt-get >/dev/null; then
  echo "Installing Dovecot with apt, for the email tests. Its package also enables an IMAP service, which the tests do not use."
  apt_install --no-install-recommends dovecot-imapd
elif command -v brew >/dev/null; then
  echo "Installing Dovecot with Homebrew, for the email tests."
  brew install dovecot
else
  echo "Dovecot cannot be installed from here. Put it on the PATH, or the IMAP tests are skipped." >&2
fi

# Each is a program, and the Debian package that has it. The tests that need one are skipped without it.
sandbox_packages=()
for pair in bwrap:bubblewrap socat:socat curl:curl git:git gnuplot:gnuplot-nox adb:adb \
  Xvfb:xvfb x11vnc:x11vnc xdotool:xdotool scrot:scrot matchbox-window-manager:matchbox-window-manager; do
  command -v "${pair%:*}" >/dev/null || sandbox_packages+=("${pair#*:}")
done
if [ ${#sandbox_packages[@]} = 0 ]; then
  echo "The sandbox's programs are installed already."
elif command -v apt-get >/dev/null; then
  echo "Installing ${sandbox_packages[*]} with apt, for the sandbox."
  apt_install --no-install-recommends "${sandbox_packages[@]}"
else
  echo "The sandbox's tests need Linux and these, which cannot be installed from here: ${sandbox_packages[*]}" >&2
fi

# Neither Debian 12 nor Homebrew on macOS has the ntfy server. test/support/ntfy-server.ts looks in this folder.
ntfy_home="$HOME/.cache/safepoint/ntfy"
if PATH="$PATH:$ntfy_home/bin" ntfy serve --help 2>/dev/null | grep -- --listen-http >/dev/null; then
  echo "The ntfy server is installed already."
elif command -v micromamba >/dev/null; then
  echo "Installing the ntfy server from conda-forge into $ntfy_home, for the push tests."
  micromamba create -q -y -p "$ntfy_home" -c conda-forge ntfy
else
  echo "The ntfy server cannot be installed without micromamba. Put it on the PATH, or its tests are skipped." >&2
fi

if has_browser; then
  echo "Chrome or Chromium is installed already."
elif command -v apt-get >/dev/null; then
  echo "Installing Chromium with apt, for the browser tests."
  # Ubuntu has it under the second name.
  apt_install --no-install-recommends chromium || apt_install chromium-browser
elif [ "$(uname)" = Darwin ] && command -v brew >/dev/null; then
  echo "Installing Chromium with Homebrew, for the browser tests."
  brew install --cask chromium
else
  echo "Chromium cannot be installed from here. Put it on the PATH, or the browser tests are skipped." >&2
fi
