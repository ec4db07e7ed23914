//! Weak memory: the documented litmus table, and algorithms whose orders matter.

use std::collections::BTreeSet;

use c_tests::*;

use crate::{NO_SHRINK, documented, instrumented};

const ORDERS: [&str; 3] = ["relaxed", "acquire/release", "seq_cst"];

/// Reads a cell such as "00 01 11" or "all 16 but 1010".
fn outcomes(cell: &str) -> BTreeSet<String> {
    match cell.strip_prefix("all 16") {
        Some(exceptions) => {
            (0..16).map(|bits| format!("{bits:04b}")).filter(|bits| !exceptions.contains(bits)).collect()
        }
        None => cell.split(' ').map(String::from).collect(),
    }
}

#[test]
fn the_litmus_table_is_exact() {
    let (program, rows) = (instrumented("litmus.c").build(), documented("Test"));
    assert_eq!(rows.len(), 10);
    each(&rows, |row| {
        for (order, cell) in ORDERS.into_iter().zip(&row[2..]) {
            let arguments = [row[0].as_str(), order];
            assert_eq!(fuzz(&program, 20_000).args(arguments).outcomes(), outcomes(cell), "{order}");
        }
    });
}

#[test]
fn under_sequential_consistency_orders_make_no_difference() {
    let search = fuzz(instrumented("litmus.c").build(), 5_000).options(["--memory-model", "sc"]);
    assert_eq!(search.args(["store buffering", "relaxed"]).outcomes(), outcomes("01 10 11"));
}

#[test]
fn algorithms_pass_and_fail_when_any_needed_order_is_weakened() {
    let algorithms = [("dekker", 1, "signal"), ("seqlock", 4, "signal"), ("deque", 4, "signal"), ("stack", 1, "race")];
    let queues = [("ring", 3, "race"), ("hazard_queue", 2, "")];
    let builds: Vec<_> = algorithms
        .iter()
        .chain(&queues)
        .flat_map(|&(name, needed, kind)| (0..=needed).map(move |weakened| (name, weakened, kind)))
        .collect();
    each(&builds, |&(name, weakened, kind)| {
        let program = instrumented(format!("lock_free/{name}.c")).define(&format!("WEAKEN={weakened}"));
        let search = fuzz(program.build(), 10_000).options(NO_SHRINK);
        if weakened == 0 {
            assert_eq!(search.passes()["instrumented"], true);
        } else if kind.is_empty() {
            // A node that is freed too soon is a race in one order, and a use after free in the other.
            let failure = search.search().assert_status(1).json()["failures"][0].take();
            assert_eq!(failure["status"], 47, "{failure}");
        } else {
            search.finds(kind).assert_replays();
        }
    });
}
