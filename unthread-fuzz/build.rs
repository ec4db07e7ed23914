//! `cargo install` copies nothing but executables, so a release build carries the library
//! inside them. `make` ships the library as a file, and turns this off.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const OPT_OUT: &str = "UNTHREAD_UNBUNDLED";

fn main() {
    println!("cargo::rustc-check-cfg=cfg(bundled)");
    println!("cargo::rerun-if-env-changed={OPT_OUT}");
    if variable("PROFILE") != "release" || env::var_os(OPT_OUT).is_some() {
        return;
    }
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    for input in ["src", "engine", "rewriter", "include", "build.rs", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    println!("cargo::rustc-env=BUNDLED_LIBRARY={}", build_library(&root).display());
    println!("cargo::rustc-cfg=bundled");
}

fn build_library(root: &Path) -> PathBuf {
    let target = variable("TARGET");
    let directory = Path::new(&variable("OUT_DIR")).join("library");
    let status = Command::new(variable("CARGO"))
        .args(["build", "--locked", "--profile", "library", "-p", "unthread"])
        .args(["--features", "standalone", "--target", &target, "--target-dir"])
        .arg(&directory)
        .current_dir(root)
        // These are meant for the driver. A shared build directory would also be locked.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env("CARGO_BUILD_BUILD_DIR", &directory)
        .status()
        .expect("cargo can be started");
    assert!(status.success(), "the library did not build");
    directory.join(target).join("library/libunthread.so")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}
