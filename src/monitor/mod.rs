//! Watching a run: the search of states, the watchdog, debuggers, and reports of runs that are stuck.

pub mod deadlock;
pub mod debugger;
pub mod memory_changes;
pub mod probes;
pub mod states;
pub mod verbose;
pub mod watchdog;

use alloc::vec::Vec;

run_state! {
    #![unsafe(link_section = ".data.unthread_hot")]
    /// Threads that wait for each other, in a process that another may yet kill.
    lock_cycle: alloc::vec::Vec<unthread_engine::model::ThreadId> = alloc::vec::Vec::new(),
    checking: states::Checking = states::Checking::NEW,
    awaits: Vec<states::awaits::Await> = Vec::new(),
    claim: states::claim::Replay = states::claim::Replay::NEW,
    guide: states::guide::Guide = states::guide::Guide::NEW,
    identity: states::identity::ThreadTable = states::identity::ThreadTable::NEW,
    observed: states::observed::Observed = states::observed::Observed::NEW,
    unobserved: states::unobserved::Unobserved = states::unobserved::Unobserved::NEW,
    properties: Vec<states::properties::Property> = Vec::new(),
    spinners: watchdog::spinners::Spinners = watchdog::spinners::Spinners::NEW,
    memory_changes: memory_changes::MemoryChanges = memory_changes::MemoryChanges::NEW,
    polling: watchdog::polling::Recent = watchdog::polling::Recent::NEW,
    yielding: watchdog::yielding::Yielding = watchdog::yielding::Yielding::NEW,
    verbose: verbose::Verbose = verbose::Verbose::NEW,
}

process_state! {
    debugger: debugger::Debugger = debugger::Debugger::NEW,
}
