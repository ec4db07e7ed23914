//! Makes `unthread.h` from the wrappers in `unthread.h.in` and the declarations that cbindgen generates.

use std::path::PathBuf;
use std::{env, fs};

const INTERFACE: &str = "src/abi/extension/interface.rs";
const TEMPLATE: &str = "build/unthread.h.in";
const COMMITTED: &str = "include/unthread.h";

/// The header that the sources give.
fn render() -> String {
    let mut config = cbindgen::Config {
        language: cbindgen::Language::C,
        style: cbindgen::Style::Type,
        no_includes: true,
        tab_width: 4,
        documentation_style: cbindgen::DocumentationStyle::C99,
        ..Default::default()
    };
    config.export.include = ["unthread_predicate", "unthread_fairness_t", "unthread_entry_t"].map(String::from).into();
    let bindings = cbindgen::Builder::new().with_config(config).with_src(INTERFACE).generate();
    let mut declarations = Vec::new();
    bindings.expect("cbindgen reads the interface").write(&mut declarations);
    let template = fs::read_to_string(TEMPLATE).expect("the header's template is readable");
    template.replace("@DECLARATIONS@", String::from_utf8_lossy(&declarations).trim())
}

/// Writes the header into the build directory, and fails the build if the committed one has drifted from it.
pub fn generate() {
    for path in [INTERFACE, TEMPLATE, COMMITTED] {
        println!("cargo::rerun-if-changed={path}");
    }
    let header = render();
    let generated = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("unthread.h");
    fs::write(&generated, &header).expect("the build directory is writable");
    if !fs::read_to_string(COMMITTED).is_ok_and(|committed| committed.lines().eq(header.lines())) {
        println!("cargo::error={COMMITTED} is out of date; run: cp {} {COMMITTED}", generated.display());
    }
}
