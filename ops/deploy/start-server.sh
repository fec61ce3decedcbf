#!/bin/sh
# Removes a commit that a crash left unfinished from the append-only file, then runs its arguments.
# Run it in the server's data folder, while no server is running there:
#     sh start-server.sh valkey-server /etc/server.conf
# It never removes a finished commit, which `redis-check-aof --fix` alone would do without a word.
set -eu

manifest=appendonlydir/appendonly.aof.manifest
newest=appendonlydir/newest.manifest

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

repair() {
  check=$(command -v valkey-check-aof || command -v redis-check-aof) ||
    fail "Neither valkey-check-aof nor redis-check-aof is on PATH. Install the server's tools."

  # Only the newest file can be torn, so the tool gets a manifest that lists it alone. Valkey 9.1's
  # rejects its own base file, and Redis 7.0's can mistake a file named directly for a manifest.
  awk '$6 == "i" { line = $0 } END { print line }' "$manifest" >"$newest"
  file=appendonlydir/$(awk '{ print $2 }' "$newest")
  [ -f "$file" ] || return 0
  report=$("$check" "$newest" 2>&1) && return 0

  # The number of bytes that follow the last whole write.
  torn=$(printf '%s\n' "$report" | sed -n 's/^AOF analyzed: .* diff=//p')
  [ "${torn:-0}" -gt 0 ] || fail "$report" "Could not check $PWD/$file. Nothing was changed."
  # The last byte is left out, so that an EXEC that lacks only its line feed does not count.
  if tail -c "$torn" "$file" | head -c "$((torn - 1))" | grep -aqx "$(printf 'EXEC\r')"; then
    fail "$report" "Finished commits follow the damage in $PWD/$file. Nothing was changed." \
      'See "After a crash" in docs/deployment.md.'
  fi
  echo y | "$check" --fix "$newest"
}

if [ -f "$manifest" ]; then repair; fi
rm -f "$newest"
exec "$@"
