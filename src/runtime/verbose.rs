//! `UNTHREAD_VERBOSE`: a line for each operation and switch, with no address in it.

use alloc::format;
use alloc::string::String;

use unthread_engine::Map;
use unthread_engine::model::{OpKind, Space, ThreadId};

use super::{end, explain, me, model};
use crate::sys::global::Global;

static LAST_THREAD: Global<ThreadId> = Global::new(ThreadId::MAIN);
/// Objects are numbered as they come.
static NUMBERS: Global<Option<Map<u64, usize>>> = Global::new(None);

pub fn step() {
    let name = explain::thread_name(me());
    if core::mem::replace(LAST_THREAD.get(), me()) != me() {
        end::say(&format_args!("switch to {name}"));
    }
    let op = model().threads[me()].op;
    let object = match op.kind.space() {
        Space::Object | Space::Memory => {
            let numbers = NUMBERS.get().get_or_insert_default();
            let next = numbers.len() + 1;
            format!(" {} #{}", op.kind.noun(), numbers.entry(op.object).or_insert(next))
        }
        _ if matches!(op.kind, OpKind::Create | OpKind::Join | OpKind::TryJoin | OpKind::Detach | OpKind::Cancel) => {
            format!(" {}", explain::thread_name(ThreadId(op.object as u32)))
        }
        _ => String::new(),
    };
    end::say(&format_args!("step {}: {name}: {}{object}", model().threads.steps, op.kind.name()));
}

pub fn reset() {
    (*LAST_THREAD.get(), *NUMBERS.get()) = (ThreadId::MAIN, None);
}
