//! The functions of `unthread.h`, under their own names and through `sysconf`.

#[allow(dead_code, clippy::enum_variant_names)]
mod interface;

use alloc::format;
use core::ffi::c_int;

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Report, Role};
use unthread_engine::model::ChoiceKind;
use unthread_engine::strategy::states::Kind;

use self::interface::unthread_entry_t::*;
use self::interface::unthread_fairness_t::{UNTHREAD_STRONG, UNTHREAD_UNFAIR, UNTHREAD_WEAK};
use super::{control, fuzzers};
use crate::cx::Cx;
use crate::monitor::states::{self, Fairness, Predicate};
use crate::patch;
use crate::sched::{end, explain, me, step};
use crate::sys::arch;
use crate::sys::user::{Callback, User};

type Text = User<u8>;

/// Exports each function, and defines `find`. A thread that is not under control gets the default result.
macro_rules! functions {
    (|$cx:ident| $($entry:ident => fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {
        $(extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            if !arch::is_controlled() {
                return Default::default();
            }
            // SAFETY: the program has called us, on the kernel thread under control.
            let $cx = &mut unsafe { Cx::enter() };
            if !matches!($entry, UNTHREAD_ENTRY_TEST | UNTHREAD_ENTRY_YIELD | UNTHREAD_ENTRY_CHOOSE | UNTHREAD_ENTRY_ASSUME) {
                patch::note_marked_step($cx);
            }
            $body
        })*

        export! {
            |cx|
            $(fn $name($($argument: $type),*) $(-> $result)? { self::$name($($argument),*) })*
        }

        fn find(entry: c_int) -> Option<usize> {
            $(if entry == $entry as c_int {
                #[unsafe(naked)]
                extern "C" fn shim() {
                    arch::entry_shim!($name, super::export::NOT_IN_GLIBC, super::export::route)
                }
                return Some(shim as *const () as usize);
            })*
            None
        }
    };
}

functions! {
    |cx|
    UNTHREAD_ENTRY_TEST => fn unthread_test() -> bool { true }
    UNTHREAD_ENTRY_YIELD => fn unthread_yield() { step::give_way(cx) }
    UNTHREAD_ENTRY_CHOOSE => fn unthread_choose(n: u32) -> u32 { step::choose(cx, ChoiceKind::Value, n) }
    UNTHREAD_ENTRY_ASSUME => fn unthread_assume(condition: u8) { assume(cx, condition != 0) }
    UNTHREAD_ENTRY_STEP => fn unthread_step(label: Text) { states::labelled_step(cx, label, None) }
    UNTHREAD_ENTRY_AWAIT => fn unthread_await(label: Text, function: Callback, argument: usize) {
        states::labelled_step(cx, label, Some(Predicate { function, argument }))
    }
    UNTHREAD_ENTRY_FAIRNESS => fn unthread_fairness(code: c_int) {
        let fairness = fairness(cx, code);
        states::set_fairness(cx, fairness)
    }
    UNTHREAD_ENTRY_OBSERVE => fn unthread_observe(name: Text, at: usize, size: usize) { observe(cx, name, at, size) }
    UNTHREAD_ENTRY_FORGET => fn unthread_forget(at: usize) { states::forget(cx, at) }
    UNTHREAD_ENTRY_ALWAYS => fn unthread_always(name: Text, p: Callback, argument: usize) {
        declare(cx, Kind::Always, name, [p, p], argument)
    }
    UNTHREAD_ENTRY_EVENTUALLY => fn unthread_eventually(name: Text, p: Callback, argument: usize) {
        declare(cx, Kind::Eventually, name, [p, p], argument)
    }
    UNTHREAD_ENTRY_ALWAYS_EVENTUALLY => fn unthread_always_eventually(name: Text, p: Callback, argument: usize) {
        declare(cx, Kind::AlwaysEventually, name, [p, p], argument)
    }
    UNTHREAD_ENTRY_EVENTUALLY_ALWAYS => fn unthread_eventually_always(name: Text, p: Callback, argument: usize) {
        declare(cx, Kind::EventuallyAlways, name, [p, p], argument)
    }
    UNTHREAD_ENTRY_LEADS_TO => fn unthread_leads_to(name: Text, p: Callback, q: Callback, argument: usize) {
        declare(cx, Kind::LeadsTo, name, [p, q], argument)
    }
    UNTHREAD_ENTRY_EVENT => fn unthread_event(propositions: Text) { states::event(cx, propositions) }
}

/// Answers `sysconf` for the header. Where there is no answer, the header does as it does without the library.
pub fn lookup(name: c_int) -> Option<usize> {
    match name.checked_sub(interface::UNTHREAD_ENTRY_BASE).filter(|&entry| entry >= 0)? {
        entry if entry == UNTHREAD_ENTRY_RUN as c_int => Some(fuzzers::unthread_run as *const () as usize),
        entry if control::is_under_control() => find(entry),
        _ => None,
    }
}

/// Every byte is read at every step.
const MAX_OBSERVED: usize = 64 << 20;

fn assume(cx: &mut Cx, condition: bool) {
    if !condition {
        end::stop(cx, Stop::Discarded, Report::new("unthread_assume dropped this run"));
    }
}

fn fairness(cx: &mut Cx, code: c_int) -> Fairness {
    let known =
        [(UNTHREAD_UNFAIR, Fairness::Unfair), (UNTHREAD_WEAK, Fairness::Weak), (UNTHREAD_STRONG, Fairness::Strong)];
    let found = known.into_iter().find_map(|(name, fairness)| (name as c_int == code).then_some(fairness));
    found.unwrap_or_else(|| misuse(cx, &format!("unthread_fairness was given {code}, which is no unthread_fairness_t")))
}

fn observe(cx: &mut Cx, name: Text, at: usize, size: usize) {
    match at.checked_add(size) {
        _ if at == 0 && size > 0 => misuse(cx, "unthread_observe was given a null pointer"),
        Some(end) if size <= MAX_OBSERVED => states::observe(cx, name, at..end),
        _ => misuse(cx, &format!("unthread_observe was given {size} bytes, but takes at most {MAX_OBSERVED}")),
    }
}

fn declare(cx: &mut Cx, kind: Kind, name: Text, functions: [Callback; 2], argument: usize) {
    if functions.contains(&Callback::NULL) {
        misuse(cx, &format!("a predicate is null in a property of the kind {}", kind.name()));
    }
    let [p, q] = functions.map(|function| Predicate { function, argument });
    states::declare(cx, kind, name, p, q);
}

#[cold]
fn misuse(cx: &mut Cx, headline: &str) -> ! {
    let mut report = Report::new(headline);
    report.annotations.push(explain::annotation(cx, Role::Culprit, me(), "makes the call".into(), None));
    end::stop(cx, Stop::Failure, report)
}
