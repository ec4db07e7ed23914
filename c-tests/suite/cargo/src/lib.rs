#[test]
fn relaxed_flag_publishes_nothing() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    static READY: AtomicBool = AtomicBool::new(false);
    static mut DATA: u32 = 0;
    let writer = std::thread::spawn(|| {
        // SAFETY: none; this is the race.
        unsafe { DATA = 1 };
        READY.store(true, Relaxed);
    });
    if READY.load(Relaxed) {
        // SAFETY: none; this is the race.
        assert_eq!(unsafe { DATA }, 1);
    }
    writer.join().unwrap();
}

#[test]
fn environment() {
    assert!(std::path::Path::new("Cargo.toml").exists());
    assert_eq!(std::env::var("FROM_SCRIPT").unwrap(), "yes");
    assert_eq!(std::env::var("FROM_CONFIGURATION").unwrap(), "forced");
    assert_eq!(std::env::var("SOURCES").unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/src"));
    assert_ne!(std::env::var("PATH").unwrap(), "not forced");
    assert_eq!(std::env::var("CARGO_PKG_NAME").unwrap(), "racy");
    assert_eq!(std::env::var("RUST_BACKTRACE").unwrap(), "0");
    assert_eq!(std::env::var("CARGO_MANIFEST_DIR").unwrap(), env!("CARGO_MANIFEST_DIR"));
}

#[test]
#[ignore]
fn ignored() {
    panic!();
}
