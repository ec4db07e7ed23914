#!/bin/sh
# Installs those of the packages in packages.txt that are missing.
set -eu
list=$(dirname "$0")/packages.txt

if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here: install the equivalents of $list yourself." >&2
    exit 0
fi

missing=$(sed 's/#.*//' "$list" | while read -r package; do
    [ -z "$package" ] || dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
        echo "$package"
done)
[ -n "$missing" ] || exit 0

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# shellcheck disable=SC2086 # one word for each package
set -- $missing
echo "Installing for the tests: $*"
# An unreachable third-party source should not stop us; if Debian's is one, the next line says so.
as_root apt-get -qq update || true
as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@"
