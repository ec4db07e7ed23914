//! Rust's channels, locks and barriers, which wait on futexes.

use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;
use std::time::Duration;

fn main() {
    let (job_sender, jobs) = mpsc::sync_channel::<u64>(1);
    let (result_sender, results) = mpsc::channel();
    let jobs = Arc::new(Mutex::new(jobs));
    let start = Barrier::new(4);
    thread::scope(|scope| {
        for _ in 0..4 {
            let (jobs, results, start) = (Arc::clone(&jobs), result_sender.clone(), &start);
            scope.spawn(move || {
                start.wait();
                while let Ok(job) = { jobs.lock().unwrap().recv() } {
                    results.send(job * job).unwrap();
                }
            });
        }
        (1..=50).for_each(|job| job_sender.send(job).unwrap());
        drop(job_sender);
    });
    let sum: u64 = results.try_iter().sum();
    println!("{sum} {:?}", results.recv_timeout(Duration::from_millis(5)));
}
