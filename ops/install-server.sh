#!/bin/sh
# Installs valkey-server or redis-server unless one is on PATH. micromamba installs into $1.
# With `valkey` as $2, only valkey-server will do.
set -u

installed() { command -v valkey-server >/dev/null || command -v redis-server >/dev/null; }
has() { command -v "$1" >/dev/null; }

with_apt() {
  has apt-get || return 1
  # Counterfoil needs Redis 7; older releases of Ubuntu and Debian have 6 or less.
  sudo=""
  [ "$(id -u)" -eq 0 ] || { has sudo && sudo="sudo"; } || return 1
  echo "No Redis server is on PATH. Installing redis-server with apt."
  $sudo apt-get update -qq || return 1
  apt-cache policy redis-server | grep -Eq 'Candidate: [0-9]+:([7-9]|[1-9][0-9])\.' || return 1
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq redis-server >/dev/null
}

with_brew() {
  has brew || return 1
  echo "Installing valkey with brew."
  brew install valkey
}

with_micromamba() {
  has micromamba || return 1
  echo "Installing valkey-server with micromamba, into $1."
  micromamba create -q -y -p "$PWD/$1" -c conda-forge --override-channels valkey-server
}

if [ "${2:-}" = valkey ]; then
  has valkey-server || [ -x "$1/bin/valkey-server" ] || with_micromamba "$1" || with_brew || {
    echo "Could not install Valkey. Put valkey-server, or micromamba, on PATH." >&2
    exit 1
  }
  exit 0
fi

installed || with_apt || with_brew || with_micromamba "$1" || {
  echo "Could not install a server. Put valkey-server, or redis-server 7 or later, on PATH." >&2
  exit 1
}
