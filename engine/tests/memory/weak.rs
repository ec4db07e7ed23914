//! Random executions, checked against the axioms of Lahav et al., "Repairing Sequential Consistency in
//! C/C++11" (PLDI 2017), with C11's release sequences and C++20's seq_cst order.

use proptest::prelude::*;
use unthread_engine::memory::atomic::{Atomic, STALE_READS, STORES_KEPT};
use unthread_engine::memory::clock::Clock;
use unthread_engine::memory::history::{History, Order};
use unthread_engine::model::ThreadId;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Load,
    Store,
    Update,
    Fence,
}

/// A store writes its index plus 1, and objects start at 0. So values are in modification order.
#[derive(Clone, Copy, Debug)]
struct Event {
    thread: u32,
    action: Action,
    object: usize,
    order: Order,
    read: usize,
}

impl Event {
    fn reads(&self) -> bool {
        matches!(self.action, Action::Load | Action::Update)
    }

    fn writes(&self) -> bool {
        matches!(self.action, Action::Store | Action::Update)
    }
}

/// The writes whose release sequences, if they headed any, would reach the write `last`.
fn heads(events: &[Event], last: usize) -> impl Iterator<Item = usize> {
    let writes = move |at: &usize| events[*at].writes() && events[*at].object == events[last].object;
    (0..=last).filter(writes).filter(move |&head| {
        let continues = |at: usize| events[at].action == Action::Update || events[at].thread == events[head].thread;
        (head..=last).filter(writes).all(continues)
    })
}

/// For each event, a bit for each that happens before it, and one for itself.
fn happens_before(events: &[Event]) -> Vec<u32> {
    let mut before: Vec<u32> = Vec::new();
    for (index, event) in events.iter().enumerate() {
        let sequenced = |last: usize| (0..last).filter(move |&at| events[at].thread == events[last].thread);
        let mut sources: Vec<usize> = sequenced(index).collect();
        let reads: Vec<usize> = if event.action == Action::Fence { sources.clone() } else { vec![index] };
        for read in reads.into_iter().filter(|&at| event.order.acquires() && events[at].reads() && events[at].read > 0)
        {
            for head in heads(events, events[read].read - 1) {
                let fences = sequenced(head).filter(|&at| events[at].action == Action::Fence);
                sources.extend(fences.chain([head]).filter(|&at| events[at].order.releases()));
            }
        }
        before.push(sources.into_iter().fold(1 << index, |bits, at| bits | before[at]));
    }
    before
}

/// Whether the axioms hold with the order of execution as the seq_cst order.
fn is_consistent(events: &[Event]) -> bool {
    let before = happens_before(events);
    let hb = |first: usize, second: usize| before[second] >> first & 1 == 1;
    let rank = |at: usize| if events[at].writes() { 2 * (at + 1) } else { 2 * events[at].read + 1 };
    let all = || 0..events.len();
    let accesses = || all().filter(|&at| events[at].action != Action::Fence);
    let stands_for = |sc: usize, access: usize, ordered: bool| {
        events[sc].order == Order::SeqCst && (sc == access || events[sc].action == Action::Fence && ordered)
    };
    accesses().all(|a| {
        accesses().filter(|&b| events[a].object == events[b].object && rank(a) < rank(b)).all(|b| {
            let first = all().rfind(|&x| stands_for(x, a, hb(x, a)));
            let second = all().find(|&y| stands_for(y, b, hb(b, y)));
            !hb(b, a) && first.zip(second).is_none_or(|(x, y)| x < y)
        })
    })
}

fn event() -> impl Strategy<Value = Event> {
    use {Action::*, Order::*};
    let orders: [(Action, &[Order]); 4] = [
        (Load, &[Relaxed, Relaxed, Acquire, SeqCst]),
        (Store, &[Relaxed, Relaxed, Release, SeqCst]),
        (Update, &[Relaxed, Acquire, Release, AcqRel, SeqCst]),
        (Fence, &[Acquire, Release, AcqRel, SeqCst, SeqCst]),
    ];
    let kinds = prop::sample::select(&[0, 0, 0, 1, 1, 1, 2, 3, 3][..]);
    (0..3u32, kinds, 0..2usize, 0..60usize).prop_map(move |(thread, kind, object, draw)| {
        let (action, orders) = orders[kind];
        Event { thread, action, object, order: orders[draw % orders.len()], read: draw / 4 }
    })
}

fn model() -> (History, Vec<Atomic>) {
    let mut history = History::default();
    history.admit(ThreadId(2));
    (history, vec![Atomic::new(0, Clock::default(), true); 2])
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn a_load_may_see_what_the_axioms_allow(program in prop::collection::vec(event(), 1..16)) {
        let (mut history, mut objects) = model();
        let mut events: Vec<Event> = Vec::new();
        for mut event in program {
            let (thread, object, value) = (ThreadId(event.thread), &mut objects[event.object], events.len() as u128 + 1);
            match event.action {
                Action::Fence => history.fence(thread, event.order),
                Action::Store => object.store(&mut history, thread, event.order, value),
                Action::Update => {
                    event.read = object.value() as usize;
                    object.begin_update(&mut history, thread, event.order);
                    object.end_update(&mut history, thread, event.order, value);
                }
                Action::Load => {
                    let written = (0..events.len()).rev().filter(|&at| events[at].writes() && events[at].object == event.object);
                    let is_legal = |&read: &usize| is_consistent(&[&events[..], &[Event { read, ..event }]].concat());
                    let legal: Vec<_> = written.map(|at| at + 1).chain([0]).take_while(is_legal).collect();
                    let visible = object.visible(&history, thread, event.order) as usize;
                    prop_assert!(visible <= legal.len(), "{visible} of {legal:?} for {event:?} after {events:?}");
                    // A store inherits more than it must from updates, and repeated loads wear a store out.
                    let loads = events.iter().filter(|old| old.action == Action::Load && old.thread == event.thread);
                    if event.order == Order::SeqCst {
 prop_assert_eq!(visible, 1);
} else if loads.count() < STALE_READS && events.iter().all(|old| old.action != Action::Update) {
                        prop_assert_eq!(visible, legal.len(), "{:?} after {:?}", event, events);
                    }
                    let age = event.read % visible;
                    event.read = object.load(&mut history, thread, event.order, age as u32) as usize;
                    prop_assert_eq!(event.read, legal[age]);
                }
            }
            events.push(event);
        }
    }
}

#[test]
fn a_reader_that_always_takes_the_oldest_store_reaches_the_newest() {
    let (mut history, mut objects) = model();
    let (object, reader) = (&mut objects[0], ThreadId(1));
    (1..=100).for_each(|value| object.store(&mut history, ThreadId::MAIN, Order::Relaxed, value));
    let oldest = |_: &usize| {
        let age = object.visible(&history, reader, Order::Relaxed) - 1;
        object.load(&mut history, reader, Order::Relaxed, age) != 100
    };
    assert_eq!((0..1000).take_while(oldest).count(), (STORES_KEPT - 1) * STALE_READS);
}
