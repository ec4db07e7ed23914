//! Each way to install Unthread, and each recipe for using it from a build.

mod manual;
mod recipes;
mod ways;

use std::fs;
use std::path::{Path, PathBuf};

use c_tests::*;

/// A directory with a copy of the examples, in which commands cannot see the checkout.
struct Elsewhere(TempDir);

impl Elsewhere {
    fn new() -> Self {
        let place = Self(scratch());
        command("cp")
            .arg("-r")
            .args([root().join("examples"), source("install")])
            .arg(place.0.path())
            .output()
            .assert_status(0);
        fs::create_dir(place.path("home")).expect("a writable scratch directory");
        place
    }

    /// With Unthread installed in `prefix`, after being moved there.
    fn installed() -> Self {
        let place = Self::new();
        make("install", &[("DESTDIR", &place.path("staged")), ("PREFIX", Path::new("/opt"))]);
        fs::rename(place.path("staged/opt"), place.path("prefix")).expect("an installed tree");
        place
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A shell line, with the commands of `prefix/bin` in its path.
    fn shell(&self, line: &str) -> Command {
        let hide_checkout = r#"mount -t tmpfs none "$0" && PATH=$PWD/prefix/bin:$PATH sh -ec "$1""#;
        command("unshare")
            .args(["--map-root-user", "--mount", "sh", "-c", hide_checkout])
            .arg(root())
            .arg(line)
            .env("XDG_CACHE_HOME", self.path("home"))
            .dir(self.0.path())
    }

    /// Asserts that the commands in `prefix/bin` find a lost update and a race.
    fn assert_working(&self) {
        for (build, kind) in [
            ("cc -g examples/counter.c -o program -pthread", "signal"),
            ("unthread cc -g install/race.c -o program", "race"),
        ] {
            let line = format!("{build}; unthread fuzz -n 5000 --json -- ./program");
            let result = self.shell(&line).output().assert_status(1).json();
            assert_eq!(result["failures"][0]["kind"], kind, "{line}");
        }
        let classic = self.shell("unthread-fuzz -f100 ./program").output();
        assert_eq!(classic.assert_status(1).stdout.trim().len(), 32, "{classic}");
    }
}

/// Makes a target from what is in `bin/` already.
fn make(target: &str, variables: &[(&str, &Path)]) {
    let assignments = variables.iter().map(|(name, path)| format!("{name}={}", path.display()));
    let make = command("make").args(["--old-file=all", target]).args(assignments);
    make.env("MAKEFLAGS", "").dir(root()).output().assert_status(0);
}
