//! PoET's JSON format for traces.

mod event;
mod read;

use std::io::{self, Write};
use std::rc::Rc;

pub use read::read_poet;

use super::Trace;

/// The name that files use for a process.
pub(super) fn process_id(process: usize) -> String {
    format!("P{}", process + 1)
}

/// Writes a trace with vector clocks, one event to a line. `out` should be buffered.
pub fn write_poet(trace: &Trace, mut out: impl Write) -> io::Result<()> {
    // The format has no trace without a process.
    let processes = trace.processes().max(1);
    let ids: Vec<_> = (0..processes).map(process_id).collect();
    write!(out, "{{\"processes\": {processes},\n \"process_names\": ")?;
    serde_json::to_writer(&mut out, if trace.processes() == 0 { &ids } else { &trace.process_names })?;
    write!(out, ",\n \"events\": [")?;
    let zero = Rc::new(vec![0u32; processes]);
    let mut separator = "";
    if !trace.initial.is_empty() {
        write!(out, "\n  ")?;
        serde_json::to_writer(&mut out, &("INIT", &ids, &trace.initial, &*zero))?;
        separator = ",";
    }
    let mut latest = vec![zero; processes];
    for event in trace.events() {
        let mut clock = vec![0; processes];
        for process in event.processes() {
            for (entry, &known) in clock.iter_mut().zip(latest[process].iter()) {
                *entry = known.max(*entry);
            }
        }
        event.processes().for_each(|process| clock[process] += 1);
        let participants: Vec<_> = event.processes().map(|process| &ids[process]).collect();
        let propositions = event.propositions().map(Vec::from_iter);
        write!(out, "{separator}\n  ")?;
        serde_json::to_writer(&mut out, &(event.name(), participants, propositions, &clock))?;
        separator = ",";
        let clock = Rc::new(clock);
        event.processes().for_each(|process| latest[process] = clock.clone());
    }
    writeln!(out, "\n ]}}")
}
