//! Steps in words.

use unthread_engine::model::event::{flag, text};
use unthread_engine::model::{ChoiceKind, OpKind, Space, ThreadId};

use super::{AnnotatedTrace, Detail, Step};

/// What a thread does, with `{}` for the object.
fn phrase(kind: OpKind) -> Option<&'static str> {
    use OpKind::*;
    const PHRASES: &[(OpKind, &str)] = &[
        (Start, "starts"),
        (Resume, "returns from the call"),
        (Finish, "finishes"),
        (Join, "joins {}"),
        (TryJoin, "tries to join {}"),
        (Detach, "detaches {}"),
        (Cancel, "cancels {}"),
        (TestCancel, "tests for cancellation"),
        (Exit, "exits the process"),
        (Yield, "yields"),
        (Sleep, "ends a sleep"),
        (Step, "takes a step"),
        (Await, "ends an await"),
        (Lock, "locks {}"),
        (TryLock, "tries to lock {}"),
        (Unlock, "unlocks {}"),
        (CondWait, "starts to wait on {}"),
        (CondWake, "wakes up from {}"),
        (Signal, "signals {}"),
        (Broadcast, "broadcasts on {}"),
        (ReadLock, "read-locks {}"),
        (TryReadLock, "tries to read-lock {}"),
        (ReadUnlock, "unlocks {}"),
        (WriterArrive, "queues to write-lock {}"),
        (WriteLock, "write-locks {}"),
        (TryWriteLock, "tries to write-lock {}"),
        (WriteUnlock, "unlocks {}"),
        (BarrierArrive, "arrives at {}"),
        (BarrierLeave, "leaves {}"),
        (Once, "enters {}"),
        (OnceDone, "completes {}"),
        (SemWait, "takes from {}"),
        (SemTryWait, "tries to take from {}"),
        (SemPost, "posts to {}"),
        (SemValue, "reads {}"),
        (FutexWait, "starts to wait on {}"),
        (FutexResume, "wakes up from {}"),
        (FutexWake, "wakes waiters of {}"),
        (Destroy, "destroys {}"),
        (Shared, "uses {}"),
        (Load, "loads {}"),
        (Store, "stores to {}"),
        (Update, "updates {}"),
        (Fence, "passes a fence"),
        (Read, "reads {}"),
        (Write, "writes {}"),
        (Free, "frees {}"),
        (Io, "uses {}"),
        (IoWait, "ends a wait for input or output"),
        (Kill, "sends {}"),
        (SignalSetup, "changes how signals are handled"),
        (SignalWait, "ends a wait for a signal"),
        (Fork, "starts a process or a program"),
        (WaitChild, "waits for a child process"),
    ];
    PHRASES.iter().find(|(known, _)| *known == kind).map(|(_, phrase)| *phrase)
}

/// The call that a step ends, if the step is only the rest of one.
fn ended_call(step: &Step) -> Option<&'static str> {
    use OpKind::*;
    match (step.op.kind, step.follows) {
        (Create, _) => Some("creating {}"),
        (Resume, Some(Unlock | ReadUnlock | WriteUnlock)) => Some("unlocking {}"),
        (Resume, Some(Signal)) => Some("signalling {}"),
        (Resume, Some(Broadcast)) => Some("broadcasting on {}"),
        (Resume, Some(SemPost)) => Some("posting to {}"),
        (Resume, Some(FutexWake)) => Some("waking waiters of {}"),
        (Resume, Some(Cancel)) => Some("cancelling {}"),
        (Resume, Some(Kill)) => Some("sending {}"),
        _ => None,
    }
}

impl AnnotatedTrace {
    fn completed(&self, phrase: &str, step: &Step) -> String {
        phrase.replace("{}", self.operand(step).as_deref().unwrap_or("it"))
    }

    /// Where a thread stands whose next step this is, as in "before it locks `queue.lock`".
    pub fn moment(&self, next: &Step) -> String {
        match ended_call(next) {
            Some(call) => format!("after {}", self.completed(call, next)),
            None => format!("before it {}", self.intent(next)),
        }
    }

    /// What a step sets out to do, as in "locks `queue.lock`".
    pub fn intent(&self, step: &Step) -> String {
        if let Some(label) = step.texts(text::LABEL).next() {
            return format!("takes the step \"{label}\"");
        }
        if let Some(call) = step.texts(text::CALL).next() {
            return format!("{} {call}", if step.op.kind == OpKind::IoWait { "ends a wait in" } else { "calls" });
        }
        match ended_call(step) {
            Some(call) => format!("goes on after {}", self.completed(call, step)),
            None if step.ends_wait() => self.completed("relocks {}", step),
            None => self.completed(phrase(step.op.kind).unwrap_or(step.op.kind.name()), step),
        }
    }

    /// The intent, and what came of it.
    pub fn action(&self, step: &Step) -> String {
        let action = self.intent(step);
        let sleeps = step.op.kind == OpKind::Sleep;
        match () {
            () if step.has(flag::INTERRUPTED) => format!("is interrupted {}", self.moment(step)),
            () if step.has(flag::EARLY) && sleeps => format!("{action} while others could still run"),
            () if step.has(flag::EARLY) => format!("{action}: timed out while others could still run"),
            () if step.has(flag::TIMED_OUT) && !sleeps => format!("{action}: timed out"),
            () if step.has(flag::NO_PROGRESS) && action.starts_with("tries") => format!("{action}, in vain"),
            () => action,
        }
    }

    /// The action and the remarks.
    pub fn account(&self, step: &Step) -> String {
        [vec![self.action(step)], self.remarks(step)].concat().join("; ")
    }

    /// The thread, object, variable or descriptor that a step works on.
    pub fn operand(&self, step: &Step) -> Option<String> {
        let kind = step.follows.filter(|_| step.op.kind == OpKind::Resume).unwrap_or(step.op.kind);
        let object = step.op.object;
        match kind.space() {
            Space::Object | Space::Memory => {
                let name = self.object(kind.noun(), object, &step.stack);
                Some(if name.starts_with('#') { format!("{} {name}", kind.noun()) } else { name })
            }
            _ if kind == OpKind::Kill => Some(format!("signal {}", step.op.second)),
            _ if kind.space() == Space::Thread || kind == OpKind::Create => {
                Some(format!("{} {}", self.noun(), self.threads.get(object as usize)?.path))
            }
            _ if kind == OpKind::Io => Some(format!("descriptor {}", object as i32)),
            _ => None,
        }
    }

    /// What else is worth saying about a step, a short phrase each.
    pub fn remarks(&self, step: &Step) -> Vec<String> {
        let mut remarks = self.phrases(&step.details);
        let woke = step.details.iter().any(|detail| matches!(detail, Detail::Woke(_)));
        if !woke && matches!(step.op.kind, OpKind::Signal | OpKind::Broadcast | OpKind::FutexWake) && step.succeeded() {
            remarks.insert(0, "no thread is waiting".into());
        }
        remarks
    }

    pub fn phrases(&self, details: &[Detail]) -> Vec<String> {
        let path = |id: ThreadId| self.threads[id.index()].path.to_string();
        let woken = details.iter().filter_map(|detail| if let Detail::Woke(id) = detail { Some(*id) } else { None });
        let woken: Vec<ThreadId> = woken.collect();
        let woke = match woken[..] {
            [] => None,
            [one] => Some(format!("wakes thread {}", path(one))),
            [_, _, _, _, _, ..] => Some(format!("wakes {} threads", woken.len())),
            _ => Some(format!("wakes threads {}", woken.iter().map(|&id| path(id)).collect::<Vec<_>>().join(", "))),
        };
        let others = details.iter().filter_map(|detail| match *detail {
            Detail::Answer { choice: ChoiceKind::Value, options, value } => {
                Some(format!("chooses {value} of 0 to {}", options.saturating_sub(1)))
            }
            Detail::Answer { choice: ChoiceKind::Spurious, value: 1.., .. } => Some("wakes up spuriously".into()),
            Detail::Answer { choice: ChoiceKind::WeakFailure, value: 1.., .. } => Some("fails spuriously".into()),
            Detail::Answer { choice: ChoiceKind::Store, value: age @ 1.., .. } => {
                Some(format!("sees a stale value, {} old", crate::terminal::counted(age.into(), "store")))
            }
            Detail::Text(text::PROPOSITIONS, ref words) => Some(format!("event \"{words}\"")),
            Detail::Text(text::OBSERVED | text::REMARK, ref words) => Some(words.clone()),
            _ => None,
        });
        woke.into_iter().chain(others).collect()
    }
}
