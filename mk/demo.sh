#!/bin/sh
# Finds the lost update in examples/counter.c, and replays it.
set -eu
out=unthread-out/demo

# Shows a command, runs it, and checks that it ends with status $1.
step() {
    expected=$1 status=0
    shift
    printf '\n$ %s\n' "$*"
    "$@" || status=$?
    if [ "$status" -ne "$expected" ]; then
        echo "demo: expected status $expected, not $status" >&2
        exit 1
    fi
}

rm -rf "$out"
step 0 "${CC:-cc}" -g examples/counter.c -o bin/counter -pthread
step 1 bin/unthread fuzz --out "$out" -- bin/counter
step 134 bin/unthread run --schedule "$out"/*.schedule -- bin/counter
printf '\nUnthread found the lost update in an ordinary binary, and made it happen again.\n'
