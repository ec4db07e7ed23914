//! Runs a workload under Shuttle's random scheduler, and prints how many operations it did.

use std::env;

use shuttle::scheduler::RandomScheduler;
use shuttle::sync::{Arc, Mutex};
use shuttle::{Config, MaxSteps, Runner, thread};

/// Runs `work` on two threads that share a counter, for so many schedules.
fn on_two_threads(schedules: usize, work: impl Fn(&Mutex<u64>) + Copy + Send + Sync + 'static) {
    let mut config = Config::new();
    config.max_steps = MaxSteps::None;
    Runner::new(RandomScheduler::new(schedules), config).run(move || {
        let counter = Arc::new(Mutex::new(0));
        let threads = [counter.clone(), counter].map(|own| thread::spawn(move || work(&own)));
        for thread in threads {
            thread.join().unwrap();
        }
    });
}

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [workload, count] = &arguments[..] else {
        panic!("usage: shuttle-peer (counter SCHEDULES | contend OPERATIONS)");
    };
    let count: usize = count.parse().expect("a count");
    match workload.as_str() {
        // examples/counter.c, without its assertion.
        "counter" => on_two_threads(count, |counter| {
            let seen = *counter.lock().unwrap();
            *counter.lock().unwrap() = seen + 1;
        }),
        // bench/programs/contend.c: a round is a lock and an unlock.
        "contend" => on_two_threads(1, move |counter| {
            for _ in 0..count / 4 {
                *counter.lock().unwrap() += 1;
            }
        }),
        other => panic!("no workload {other}"),
    }
    println!("{count}");
}
