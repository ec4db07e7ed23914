#!/bin/sh
# Usage: prelink.sh SHARED_LIBRARY RUST_ARCHIVE OUTPUT
#
# Makes the static library, an archive of one object. With one object, a program
# that uses any of Unthread gets all of it. Its exports are those of the shared
# library, and are weak, so that a program's own `read` or `malloc` wins. All
# else is local, so that it links beside other Rust code.
set -eu
shared=$1 archive=$2 output=$3

[ -z "$(find "$shared" "$archive" "$0" -newer "$output" 2>&1)" ] && exit

scratch=$(mktemp -d "$output.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

nm --dynamic --defined-only --format=just-symbols "$shared" >"$scratch/exports"
sed 's/^/--undefined=/' "$scratch/exports" >"$scratch/roots"
ld -r --strip-debug --gc-sections --force-group-allocation "@$scratch/roots" -o "$scratch/used.o" "$archive"
# In sections of their own, the library can tell its code and its variables from the program's.
echo 'SECTIONS { unthread_text : { *(.text .text.*) }
    .data.rel.ro : { *(.data.rel.ro .data.rel.ro.*) }
    unthread_data : { *(.data.unthread_hot) *(.data .data.* .bss .bss.*) } }' >"$scratch/script"
ld -r -T "$scratch/script" -o "$scratch/unthread.o" "$scratch/used.o"
objcopy --remove-section=.llvmbc --remove-section=.llvmcmd \
    --keep-global-symbols="$scratch/exports" --weaken-symbols="$scratch/exports" "$scratch/unthread.o"
ar rcsD "$scratch/libunthread.a" "$scratch/unthread.o"
mv -f "$scratch/libunthread.a" "$output"
