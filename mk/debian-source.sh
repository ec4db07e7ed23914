#!/bin/sh
# Usage: debian-source.sh PACKAGE [RELEASE]
#
# Prints the directory that holds the source of a Debian package, and fetches it
# into target/ the first time. It asks the mirror that the machine already uses,
# with an apt state of its own, so it needs no root and changes nothing else.
set -eu
# shellcheck disable=SC2016 # apt expands the default itself
package=$1 release=${2:-'$(RELEASE)'}
home=$(cd "$(dirname "$0")/.." && pwd)/target/debian-source
source=$home/$package${2:+-$2}

private_apt() {
    apt-get -qq -o Dir::Etc::SourceList="$home/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists="$home/lists" -o Dir::Cache="$home" -o APT::Sandbox::User="$(id -un)" "$@"
}

fetch() {
    apt-get indextargets --format "deb-src \$(REPO_URI) $release main" 'Identifier: Packages' \
        'Label: Debian' 'Component: main' | head -n 1 >"$home/sources.list"
    if [ ! -s "$home/sources.list" ]; then
        echo "$0: apt knows no Debian mirror; on Debian, run apt-get update" >&2
        exit 1
    fi
    private_apt update
    scratch=$(mktemp -d "$home/fetching.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    (cd "$scratch" && private_apt source "$package")
    mv "$scratch"/*/ "$source"
}

mkdir -p "$home/lists/partial"
exec 9>"$home/lock"
flock 9
[ -d "$source" ] || fetch >&2
echo "$source"
