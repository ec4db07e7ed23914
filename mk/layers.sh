#!/bin/sh
# Checks the structure of the crates: docs/architecture.md gives the rules.
# Usage: layers.sh LIBRARY_WITH_SYMBOLS, from the top of a checkout.
set -eu
library=$1
status=0

fail() {
    echo "layers: $*" >&2
    status=1
}

# layers ROOT LAYER...: a module imports only those before it in the list.
layers() {
    root=$1
    shift
    for module in "$root"/*; do
        name=$(basename "$module" .rs)
        case " $* lib bin " in *" $name "*) ;; *) fail "$module is in no list of layers" ;; esac
    done
    while [ $# -gt 0 ]; do
        path=$root/$1 top=$root/$1/mod.rs
        [ -d "$path" ] || path=$path.rs top=$path
        shift
        above=$(IFS='|' && echo "${*:-NONE}")
        # Lines are joined, since a list of imports may run over several. Links in comments do not count.
        for file in $(find "$path" -name '*.rs' ! -name tests.rs ! -name simulator.rs | sort); do
            upward=$(sed 's|//.*||' "$file" | tr -d '\n' |
                grep -oE "crate::(\*|(\{([^;]*,)? *)?($above)\b)|super::super" | head -n 1)
            [ -z "$upward" ] || fail "$file imports from a layer above its own: $upward"
        done
        ! grep -nE '^(pub )?use super::' "$top" || fail "$top reaches other layers through super"
    done
}

layers src cx sys snapshot sched processes isolation race signal io sync monitor patch runtime abi allocator
layers rewriter/src image unwind module probe instruction cost function redirect copy patcher
layers engine/src model memory format strategy job search server
layers unthread-fuzz/src files logic seed_file symbols terminal home compile launch explain shard summary events trace \
    campaign search suite commands

! grep -rnE '\basm!|_asm!' src --include='*.rs' | grep -v '^src/sys/arch/' || fail "assembly belongs in src/sys/arch"
! grep -rnE "[-]>.*&'static mut" src --include='*.rs' | grep -v 'unsafe fn' || fail "a safe function returns &'static mut"
! grep -rnE '^ *(pub )?static mut ' src --include='*.rs' | grep -v ' environ:' || fail "mutable state belongs in a part of Cx"

total=$(find src -name '*.rs' -exec cat {} + | wc -l)
for layer in src/*/; do
    lines=$(find "$layer" -name '*.rs' -exec cat {} + | wc -l)
    [ $((lines * 100)) -le $((total * 30)) ] || fail "$layer holds more than 30% of the library: $lines of $total lines"
done

# The linker ignores a pattern that matches nothing, and the code that it was meant for just gets slower.
symbols=$(nm --defined-only --format=just-symbols "$library")
set -f
# shellcheck disable=SC2013 # a pattern is one word
for pattern in $(grep -oE '\.text\.\*[^ )]+' build/hot.ld); do
    expression=$(echo "${pattern#.text.}" | sed 's/\./\\./g; s/\*/.*/g')
    echo "$symbols" | grep -q "^$expression\$" || fail "build/hot.ld: $pattern matches no function of $library"
done

exit $status
