// A build script runs natively, so it must not be instrumented.
fn main() {
    std::thread::spawn(|| println!("cargo::rustc-env=FROM_SCRIPT=yes")).join().unwrap();
}
