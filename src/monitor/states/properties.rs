//! The properties that the program has declared, and what one run can say of them.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Annotation, Report, Role};
use unthread_engine::model::{Fingerprint, ThreadId};
use unthread_engine::strategy::states::notes::Reading;
use unthread_engine::strategy::states::{Kind, Monitor, Truth};

use super::frame::Frame;
use super::{Predicate, claim, observed};
use crate::cx::Cx;
use crate::sched::{end, entry, me};
use crate::sys::user::Callback;

/// A report lists this many observed values.
const LISTED: usize = 24;

pub struct Property {
    pub name: String,
    pub kind: Kind,
    hash: u64,
    p: Predicate,
    q: Predicate,
    declared_by: ThreadId,
    site: usize,
    /// The call whose local its argument is.
    frame: Option<Frame>,
    /// Its argument is gone, so its last truth lasts.
    frozen: bool,
    truth: Truth,
    pub monitor: Monitor,
}

/// Declaring a property again changes nothing, so a loop may do it.
pub fn add(cx: &mut Cx, kind: Kind, name: &[u8], p: Predicate, q: Predicate) {
    let words = [kind as usize, p.function.address(), q.function.address(), p.argument];
    let hash = words.iter().fold(Fingerprint::START.and_bytes(name), |hash, &word| hash.and(word as u64)).short();
    let property = Property {
        name: String::from_utf8_lossy(name).into(),
        kind,
        hash,
        p,
        q,
        declared_by: me(),
        site: entry().return_address,
        frame: Frame::holding(cx, p.argument),
        frozen: false,
        truth: Truth { p: true, q: true },
        monitor: Monitor::default(),
    };
    match cx.properties.iter_mut().find(|known| known.hash == hash) {
        Some(known) => (known.p, known.q, known.frame, known.frozen) = (p, q, property.frame, false),
        None => cx.properties.push(property),
    }
}

pub fn arguments(cx: &Cx) -> impl Iterator<Item = usize> {
    cx.properties.iter().map(|property| property.p.argument)
}

pub fn freeze_within(cx: &mut Cx, block: &Range<usize>) {
    cx.properties.iter_mut().for_each(|property| property.frozen |= block.contains(&property.p.argument));
}

/// A start routine's last step may well have set its local, so a property of that holds once the thread has ended.
pub fn retire(cx: &mut Cx, stack: &Range<usize>) {
    for property in cx.properties.iter_mut().filter(|property| stack.contains(&property.p.argument)) {
        property.frozen |= property.frame.take().is_some();
        (property.p.function, property.q.function) = (Callback::NULL, Callback::NULL);
    }
}

#[inline]
pub fn evaluate(cx: &mut Cx) {
    for index in 0..cx.properties.len() {
        let Property { p, q, kind, frame, frozen, truth, .. } = cx.properties[index];
        let frozen = frozen || frame.as_ref().is_some_and(Frame::has_ended);
        let truth = if frozen { truth } else { Truth { p: p.holds(cx), q: kind == Kind::LeadsTo && q.holds(cx) } };
        let property = &mut cx.properties[index];
        (property.truth, property.frozen) = (truth, frozen);
        property.monitor = property.monitor.after(kind, Some(truth));
    }
}

/// The first property that this run judges and that is owed something.
#[inline]
fn owing(cx: &Cx, wanted: impl Fn(Kind) -> bool) -> Option<&Property> {
    cx.properties.iter().find(|property| {
        property.monitor == Monitor::Owing && wanted(property.kind) && claim::covers(cx, &property.name)
    })
}

#[inline]
pub fn check_invariants(cx: &mut Cx) {
    if let Some(property) = owing(cx, |kind| kind == Kind::Always) {
        stop(cx, Stop::Property, property.violation(), "it does not hold in the last state");
    }
}

pub fn check_last_state(cx: &mut Cx) {
    if let Some(property) = owing(cx, |_| true) {
        stop(cx, Stop::Property, property.violation(), &format!("the program ends, and {}", property.lack()));
    }
}

impl Property {
    #[inline]
    pub fn reading(&self) -> Reading {
        Reading::new(self.hash, self.kind, self.truth)
    }

    /// What is wrong with a behaviour that violates it.
    pub fn lack(&self) -> &'static str {
        match self.kind {
            Kind::Always | Kind::EventuallyAlways => "it never comes to hold for good",
            Kind::Eventually => "it never holds",
            Kind::AlwaysEventually => "it does not hold again",
            Kind::LeadsTo => "its first predicate has held without the second ever following",
        }
    }

    #[cold]
    pub fn violation(&self) -> Report {
        let mut report = Report::new(format!("property violated: {} {:?}", self.kind.name(), self.name));
        let (text, stack) = ("declared it".into(), Vec::from([self.site as u64]));
        report.annotations.push(Annotation {
            role: Role::Holding,
            thread: self.declared_by,
            text,
            object: None,
            stack,
        });
        report
    }
}

/// Stops the run, with the observed values.
#[cold]
pub fn stop(cx: &mut Cx, stop: Stop, mut report: Report, how: &str) -> ! {
    report.help.push(how.into());
    let values = observed::values(cx);
    if !values.is_empty() {
        let more = if values.len() > LISTED { ", ..." } else { "" };
        report.help.push(format!("the last state has {}{more}", values[..values.len().min(LISTED)].join(", ")));
    }
    end::stop(cx, stop, report)
}
