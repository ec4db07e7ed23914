//! Two sellers each find the last ticket there.

use std::sync::Mutex;
use std::thread;

static TICKETS: Mutex<u32> = Mutex::new(1);

fn sell() {
    if *TICKETS.lock().unwrap() > 0 {
        thread::yield_now();
        let mut tickets = TICKETS.lock().unwrap();
        *tickets = tickets.checked_sub(1).expect("a ticket is left");
    }
}

fn main() {
    let seller = thread::spawn(sell);
    sell();
    seller.join().unwrap();
}
