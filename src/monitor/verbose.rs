//! `UNTHREAD_VERBOSE`: a line for each operation and switch, with no address in it.

use alloc::format;
use alloc::string::String;

use unthread_engine::Map;
use unthread_engine::model::{OpKind, Space, ThreadId};

use crate::cx::Cx;
use crate::sched::{end, explain, me};

pub struct Verbose {
    last_thread: ThreadId,
    /// Objects are numbered as they come.
    numbers: Option<Map<u64, usize>>,
}

impl Verbose {
    pub const NEW: Verbose = Verbose { last_thread: ThreadId::MAIN, numbers: None };
}

pub fn step(cx: &mut Cx) {
    let name = explain::thread_name(cx, me());
    if core::mem::replace(&mut cx.verbose.last_thread, me()) != me() {
        end::say(cx, &format_args!("switch to {name}"));
    }
    let op = cx.model.threads[me()].op;
    let object = match op.kind.space() {
        Space::Object | Space::Memory => {
            let numbers = cx.verbose.numbers.get_or_insert_default();
            let next = numbers.len() + 1;
            format!(" {} #{}", op.kind.noun(), numbers.entry(op.object).or_insert(next))
        }
        _ if matches!(op.kind, OpKind::Create | OpKind::Join | OpKind::TryJoin | OpKind::Detach | OpKind::Cancel) => {
            format!(" {}", explain::thread_name(cx, ThreadId(op.object as u32)))
        }
        _ => String::new(),
    };
    let steps = cx.model.threads.steps;
    end::say(cx, &format_args!("step {steps}: {name}: {}{object}", op.kind.name()));
}
