#!/bin/sh
# Runs the thread and POSIX tests on a later Debian release, with its glibc and its compilers,
# against the commands and libraries built here. The real programs, which need many packages, are left out.
# Needs root and debootstrap.
set -eu
release=${RELEASE:-trixie}
root=$PWD/target/$release

if [ ! -e "$root/complete" ]; then
    # shellcheck disable=SC2016 # apt expands this itself
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    debootstrap --variant=minbase --include=g++,pigz,xz-utils,zstd "$release" "$root" "$mirror"
    touch "$root/complete"
fi

tests=$(cargo test -p c-tests --test threads --test posix --no-run 2>&1 | sed -n 's/.*Executable.*(\(.*\))$/\1/p')
mkdir -p "$root$PWD" "$root/built" target/c-tests

# The mounts belong to a private namespace, and go with it.
# shellcheck disable=SC2016 # for the inner shell
unshare --mount sh -euc '
    mount --bind "$PWD" "$1$PWD"
    mount --bind "$1/built" "$1$PWD/target/c-tests"
    mount --rbind /proc "$1/proc"
    mount --rbind /dev "$1/dev"
    chroot "$1" getconf GNU_LIBC_VERSION
    for group in $2; do chroot "$1" "$PWD/$group" --skip real::; done
' sh "$root" "$tests"
