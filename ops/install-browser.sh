#!/bin/sh
# Installs Chromium for the console's tests unless there is one. $1 is the Python with Playwright.
set -u

python="${1:-python3}"
has() { command -v "$1" >/dev/null; }

installed() {
  has chromium || has google-chrome ||
    [ -x "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome" ] ||
    "$python" -c '
import os, sys
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    found = os.path.exists(playwright.chromium.executable_path)
sys.exit(not found)' 2>/dev/null
}
installed && exit 0

with_apt() {
  has apt-get || return 1
  sudo=""
  [ "$(id -u)" -eq 0 ] || { has sudo && sudo="sudo"; } || return 1
  echo "No Chromium is on PATH. Installing chromium with apt."
  $sudo apt-get update -qq || return 1
  # Ubuntu has no such package, only a snap.
  apt-cache policy chromium | grep -Eq 'Candidate: [0-9]' || return 1
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    chromium fonts-dejavu-core >/dev/null
}

with_brew() {
  has brew || return 1
  echo "No Chromium is on PATH. Installing Google Chrome with brew."
  brew install --cask google-chrome
}

with_playwright() {
  echo "No Chromium is on PATH. Installing Playwright's own."
  "$python" -m playwright install chromium
}

with_apt || with_brew || with_playwright || {
  echo "Could not install a browser. Put chromium or google-chrome on PATH." >&2
  exit 1
}
