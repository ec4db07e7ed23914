//! The plans, on simulated processes that compute, sleep and pass tokens.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;
use crate::format::schedule::ALL_PROCESSES;
use crate::model::processes::{TIME_SLICE, Wait, change};
use crate::model::{NEVER, ThreadPath};

const SLACK: u64 = 30_000_000;

#[derive(Clone, Copy, Debug)]
enum Action {
    Work(u64),
    Sleep(u64),
    Post,
    Take,
}

struct Run {
    part: Part,
    alternatives: u32,
    longest_delay: u64,
}

impl Run {
    fn order(&self) -> Vec<u32> {
        self.part.steps.iter().map(|step| step.thread).collect()
    }
}

/// Runs the children of a first process that takes no step, until none can go on.
fn run(programs: &[Vec<Action>], plan: ProcessPlan<'_>) -> Run {
    let (mut all, mut order) = (Box::<Processes>::default(), Box::<ProcessOrder>::default());
    all.slack = SLACK;
    let first = all.add(None).unwrap();
    let mut left: Vec<&[Action]> = programs.iter().map(Vec::as_slice).collect();
    programs.iter().for_each(|_| _ = all.add(Some(first)));
    all.remove(first);
    let threads = (1..=programs.len() as u32).map(|ordinal| ThreadPath(vec![ordinal])).collect();
    let mut run = Run { part: Part { threads, ..Part::new(ALL_PROCESSES) }, alternatives: 0, longest_delay: 0 };
    let mut tokens = 0;
    loop {
        let Some(slot) = order.pick(plan, &mut all) else {
            match all.next_deadline() {
                NEVER => break,
                deadline => all.now = deadline,
            }
            continue;
        };
        let (thread, is_blocked) = (slot.index() - 1, all[slot].state == State::Blocked);
        let action = left[thread].first().copied();
        let for_token = Wait { deadline: NEVER, changes: change::INPUT, ..Wait::default() };
        if is_blocked && tokens == 0 && matches!(action, Some(Action::Take)) {
            all.block(slot, for_token);
            continue;
        }
        run.longest_delay = run.longest_delay.max(all.step(slot, change::BY_CALL));
        let flags = order.stepped(plan, &mut all, slot, OpKind::Io).expect("no divergence").unwrap_or(0);
        let step =
            Step { thread: thread as u32, kind: OpKind::Io, early: flags & flag::EARLY != 0, preempts: false, line: 0 };
        run.part.steps.extend(order.has_begun.then_some(step));
        match action {
            None => all.remove(slot),
            Some(Action::Sleep(time)) if !is_blocked => {
                all.block(slot, Wait { deadline: all.now + time, ..Wait::default() })
            }
            Some(Action::Take) if tokens == 0 => all.block(slot, for_token),
            Some(action) => {
                tokens += i32::from(matches!(action, Action::Post)) - i32::from(matches!(action, Action::Take));
                all.now += if let Action::Work(time) = action { time } else { 0 };
                all.make_ready(slot);
                left[thread] = &left[thread][1..];
            }
        }
    }
    run.alternatives = if let ProcessPlan::Deviations(deviations) = plan { order.alternatives(deviations) } else { 0 };
    run
}

fn programs() -> impl Strategy<Value = Vec<Vec<Action>>> {
    let action = prop_oneof![
        (0..100_000u64).prop_map(Action::Work),
        (1..50_000_000u64).prop_map(Action::Sleep),
        Just(Action::Post),
        Just(Action::Take)
    ];
    prop::collection::vec(prop::collection::vec(action, 0..12), 2..5)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_sampled_order_replays_strictly(programs in programs(), bits: [u64; 2]) {
        let sampled = run(&programs, ProcessPlan::Seed(Seed::from_words(bits)));
        prop_assert_eq!(&run(&programs, ProcessPlan::Strict(&sampled.part)).part, &sampled.part);
            }

    /// An outline lacks the looks of notified processes that found nothing, and they decide how early a timer can fire.
    /// So it is exact only without timers, or without notifications.
    #[test]
    fn an_outline_gives_the_sampled_order(mut programs in programs(), bits: [u64; 2], has_timers: bool) {
        let is_kept = |action: &Action| !matches!((action, has_timers), (Action::Take, true) | (Action::Sleep(_), false));
        programs.iter_mut().for_each(|program| program.retain(is_kept));
        let sampled = run(&programs, ProcessPlan::Seed(Seed::from_words(bits)));
        let (outline, part) = (Outline::default(), ProcessOutline::of(&sampled.part));

        prop_assert_eq!(run(&programs, ProcessPlan::Loose(&outline, &part)).order(), sampled.order());
    }

    #[test]
    fn no_process_is_held_back_for_longer_than_the_slack(bits: [u64; 2]) {
        let programs = [vec![Action::Work(100_000); 1_000], vec![Action::Sleep(10_000_000); 20], vec![Action::Post; 50]];
        prop_assert!(run(&programs, ProcessPlan::Seed(Seed::from_words(bits))).longest_delay <= SLACK + TIME_SLICE);
    }
}

#[test]
fn deviations_give_each_order_once() {
    let programs = [vec![Action::Work(1); 2], vec![Action::Work(1); 1], vec![Action::Work(1); 1]];
    let (mut queue, mut orders) = (vec![Vec::new()], BTreeSet::new());
    while let Some(deviations) = queue.pop() {
        let run = run(&programs, ProcessPlan::Deviations(&deviations));
        assert!(orders.insert(run.order()), "{deviations:?}");
        queue.extend((0..run.alternatives).map(|next| [&deviations[..], &[next]].concat()));
    }
    // With its end, each process has one more step than actions.
    assert_eq!(orders.len(), (1..=7).product::<usize>() / (6 * 2 * 2));
}
