// Rust's runtime polls the standard streams at start-up. That is no outside input, so sleeps cost nothing.
use std::{thread, time::Duration};

fn main() {
    thread::spawn(|| thread::sleep(Duration::from_secs(2))).join().unwrap();
}
