#!/bin/sh
# Usage, from the top of the repository and after `make`:
#   package.sh install PREFIX | uninstall PREFIX | dist DIRECTORY
#
# No installed file names the prefix, so the tree can be moved.
set -eu
umask 022
action=$1 destination=$2
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
manifest=lib/unthread/manifest

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fill_in() { sed "s/@VERSION@/$version/" "packaging/$1.in" >"$2/$1"; }

# Lays out the installed tree in the empty directory $1.
stage() {
    install -D -t "$1/bin" bin/unthread bin/unthread-fuzz
    install -D -m 644 bin/libunthread.so "$1/lib/libunthread.so.$version"
    install -m 644 bin/libunthread.a "$1/lib"
    ln -s "libunthread.so.$version" "$1/lib/libunthread.so.0"
    ln -s libunthread.so.0 "$1/lib/libunthread.so"
    install -D -m 644 -t "$1/include" include/unthread.h

    # The commands give these directories to the compiler and the loader, so they hold nothing else.
    mkdir -p "$1/lib/unthread/tsan" "$1/lib/unthread/include"
    ln -s ../libunthread.so ../libunthread.so.0 "$1/lib/unthread"
    ln -s ../libunthread.so.0 "$1/lib/unthread/tsan/libtsan.so.2"
    ln -s ../../../include/unthread.h "$1/lib/unthread/include"

    mkdir "$1/lib/pkgconfig"
    fill_in unthread.pc "$1/lib/pkgconfig"
    install -D -m 644 -t "$1/lib/cmake/Unthread" packaging/UnthreadConfig.cmake
    fill_in UnthreadConfigVersion.cmake "$1/lib/cmake/Unthread"

    bin/unthread manuals "$1/share"
    install -D -m 644 LICENSE "$1/share/doc/unthread/copyright"
    find README.md CHANGELOG.md docs -type f -exec install -D -m 644 {} "$1/share/doc/unthread/{}" \;
}

case $action in
install)
    stage "$scratch"
    touch "$scratch/$manifest"
    (cd "$scratch" && find . ! -type d) | sort >"$scratch/$manifest"
    # File by file: directories that exist keep their owners and modes, and running programs their text.
    while read -r file; do
        mkdir -p "$destination/$(dirname "$file")"
        cp --no-dereference --remove-destination "$scratch/$file" "$destination/$file"
    done <"$scratch/$manifest"
    ;;
uninstall)
    if [ ! -f "$destination/$manifest" ]; then
        echo "make install has put nothing in $destination: $manifest is not there" >&2
        exit 1
    fi
    cp "$destination/$manifest" "$scratch/files"
    cd "$destination"
    xargs -d '\n' rm -f <"$scratch/files"
    find lib/unthread lib/cmake/Unthread share/doc/unthread -type d -empty -delete
    ;;
dist)
    name=unthread-$version-x86_64-linux
    stage "$scratch/$name"
    strip "$scratch/$name"/bin/*
    mkdir -p "$destination" "$scratch/deb/DEBIAN"
    tar -czf "$destination/$name.tar.gz" --owner=0 --group=0 --sort=name -C "$scratch" "$name"
    mv "$scratch/$name" "$scratch/deb/usr"
    fill_in control "$scratch/deb/DEBIAN"
    echo 'activate-noawait ldconfig' >"$scratch/deb/DEBIAN/triggers"
    dpkg-deb --root-owner-group -Zgzip --build "$scratch/deb" "$destination/unthread_${version}_amd64.deb"
    ;;
esac
