#!/bin/sh
# Installs PostgreSQL's programs for the tests unless they are there. micromamba installs into $1.
# The tests start a private server, so no service is needed.
set -u

has() { command -v "$1" >/dev/null; }
installed() {
  has initdb || [ -x "$1/bin/initdb" ] || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1
}

with_apt() {
  has apt-get || return 1
  sudo=""
  [ "$(id -u)" -eq 0 ] || { has sudo && sudo="sudo"; } || return 1
  echo "PostgreSQL is not installed. Installing it with apt."
  $sudo apt-get update -qq || return 1
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    postgresql >/dev/null
}

with_brew() {
  has brew || return 1
  echo "Installing PostgreSQL with brew."
  brew install postgresql@17 && mkdir -p "$1" && ln -sfn "$(brew --prefix postgresql@17)/bin" "$1/bin"
}

with_micromamba() {
  has micromamba || return 1
  echo "Installing PostgreSQL with micromamba, into $1."
  micromamba create -q -y -p "$PWD/$1" -c conda-forge --override-channels postgresql
}

installed "$1" || with_apt || with_brew "$1" || with_micromamba "$1" || {
  echo "Could not install PostgreSQL. Put initdb on PATH." >&2
  exit 1
}
