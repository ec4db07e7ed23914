use std::sync::Mutex;
use std::thread;
use std::time::Duration;

/// The bug: the lock is not held during the slow part, so an update can be lost.
pub fn increment(counter: &Mutex<u32>) {
    let seen = *counter.lock().unwrap();
    thread::sleep(Duration::from_micros(10));
    *counter.lock().unwrap() = seen + 1;
}

#[test]
fn one_increment_gives_one() {
    let counter = Mutex::new(0);
    increment(&counter);
    assert_eq!(counter.into_inner().unwrap(), 1);
}

#[test]
fn two_increments_give_two() {
    let counter = Mutex::new(0);
    thread::scope(|scope| {
        scope.spawn(|| increment(&counter));
        thread::sleep(Duration::from_millis(2));
        increment(&counter);
    });
    assert_eq!(counter.into_inner().unwrap(), 2);
}
