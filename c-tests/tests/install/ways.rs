//! `make install`, the packages and `cargo install`.

use std::fs;
use std::time::Duration;

use c_tests::*;

use crate::{Elsewhere, make};

#[test]
fn an_installed_tree_works_wherever_it_is_moved() {
    let place = Elsewhere::installed();
    place.assert_working();
    // The loader cannot be given this path as it is.
    place.shell("mv prefix 'my tools:2'; ln -s 'my tools:2' prefix").output().assert_status(0);
    place.assert_working();
}

#[test]
fn manuals_and_completions_are_installed() {
    let place = Elsewhere::installed();
    for (page, text) in [("unthread", "explore"), ("unthread fuzz", "--runner")] {
        let manual = place.shell(&format!("LC_ALL=C man -M prefix/share/man {page}")).output();
        manual.assert_status(0).assert_stdout_has(text);
    }
    let classic = place.shell("LC_ALL=C man -M prefix/share/man 1classic unthread-fuzz").output();
    classic.assert_stdout_has("--parallelism");
    let complete = r#". prefix/share/bash-completion/completions/unthread
        COMP_WORDS=(unthread fuzz --runn) COMP_CWORD=2
        _unthread unthread --runn fuzz; printf %s "${COMPREPLY[@]}""#;
    place.shell("bash").stdin(complete).output().assert_stdout("--runner");
}

#[test]
fn uninstall_removes_all_that_was_installed_and_nothing_else() {
    let place = Elsewhere::installed();
    fs::write(place.path("prefix/lib/libother.so"), "").expect("a writable prefix");
    make("uninstall", &[("PREFIX", &place.path("prefix"))]);
    let left = place.shell("find prefix ! -type d -o -iname '*unthread*'").output();
    left.assert_stdout("prefix/lib/libother.so\n");
}

#[test]
fn the_deb_and_the_tarball_work() {
    let place = Elsewhere::new();
    make("dist", &[("DIST", &place.path("dist"))]);
    for unpack in [
        "dpkg-deb --extract dist/*.deb deb; mv deb/usr prefix",
        "rm -r prefix; tar -xf dist/*.tar.gz --no-same-owner; mv unthread-*-linux prefix",
    ] {
        place.shell(unpack).output().assert_status(0);
        place.assert_working();
    }
}

#[test]
fn cargo_install_carries_the_library_and_the_header() {
    let place = Elsewhere::new();
    // In the usual target directory, the driver's dependencies are built already. The rest is hardly optimised, since that
    // takes minutes and has no bearing on what is installed.
    let install = r#"export CARGO_PROFILE_LIBRARY_OPT_LEVEL=1 CARGO_PROFILE_LIBRARY_LTO=off CARGO_PROFILE_LIBRARY_CODEGEN_UNITS=16
        cargo install --locked --git "file://$PWD" --target-dir target --root "$0" unthread-fuzz \
            --config profile.release.package.unthread-fuzz.opt-level=0"#;

    shell(install).arg(place.path("prefix")).dir(root()).limit(Duration::from_secs(1800)).output().assert_status(0);
    place.assert_working();

    // With no cache directory that can be made, the temporary directory serves.
    let homeless = "mkdir tmp; TMPDIR=$PWD/tmp HOME=/proc XDG_CACHE_HOME= unthread run -- true
        ls tmp/*/*/libunthread.so.0";
    place.shell(homeless).output().assert_status(0);
}
