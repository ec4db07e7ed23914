// A counter under std's Mutex, whose contended path is in the prebuilt std.
use std::{sync::Mutex, thread};

static COUNT: Mutex<u32> = Mutex::new(0);

fn main() {
    let other = thread::spawn(|| *COUNT.lock().unwrap() += 1);
    *COUNT.lock().unwrap() += 1;
    other.join().unwrap();
}
