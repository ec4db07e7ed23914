//! Compiles the library's few C frames, checks the header, and sets how it is linked.

#[path = "build/header.rs"]
mod header;

fn main() {
    header::generate();
    println!("cargo::rerun-if-changed=src/sys/frames.c");
    cc::Build::new()
        .file("src/sys/frames.c")
        .flag("-fexceptions")
        .flag_if_supported("-fno-toplevel-reorder")
        .warnings(true)
        .extra_warnings(true)
        .warnings_into_errors(true)
        .compile("unthread_frames");

    println!("cargo::rustc-link-lib=dylib=gcc_s");
    println!("cargo::rustc-link-lib=dylib=c");
    // `initfirst` puts us in control before any other library's constructor, and `-Bsymbolic-functions`
    // keeps our calls to our own exports here when the program has a static copy too.
    // Plain `-Bsymbolic` would also hide that copy from `dlsym`, and both would take control.
    for argument in ["-soname,libunthread.so.0", "-z,defs", "-z,initfirst", "-z,nodelete", "-Bsymbolic-functions"] {
        println!("cargo::rustc-cdylib-link-arg=-Wl,{argument}");
    }
    println!("cargo::rerun-if-changed=build/hot.ld");
    println!(
        "cargo::rustc-cdylib-link-arg=-T{}/build/hot.ld",
        std::env::var("CARGO_MANIFEST_DIR").expect("set by cargo")
    );
}
