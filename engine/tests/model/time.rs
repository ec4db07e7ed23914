use proptest::prelude::*;
use unthread_engine::model::settings::Settings;
use unthread_engine::model::{Idle, Model, Op, OpKind, Resumed, ThreadId, WaitQueue};

use crate::{THREADS, add_threads, announce, candidates};

#[derive(Clone, Copy)]
struct Sleep {
    deadline: u64,
    /// How far the clock may still jump by choice while it lasts.
    allowance: u64,
}

proptest! {
    #![proptest_config(crate::seeded(2_000))]

    #[test]
    fn a_slack_per_wait_ends_a_sleep_early_only_within_that_of_every_sleeper(
        slack in prop::sample::select(&[0, 500, 5_000, 1_000_000][..]),
        steps in prop::collection::vec((prop::option::of(1..20_000u64), 0..THREADS), 1..60),
    ) {
        let mut model = Model::new(&Settings { slack, slack_per_wait: true, ..Settings::default() });
        add_threads(&mut model);
        let mut sleeps = [None::<Sleep>; THREADS];
        for (length, pick) in steps {
            if let Some(length) = length {
                let (deadline, allowance) = (model.now() + length, if slack == 0 { 0 } else { slack.max(length / 10) });
                sleeps[model.threads.current().index()] = Some(Sleep { deadline, allowance });
                model.announce(Op::new(OpKind::Sleep, 0, 1), WaitQueue::CLOSED, deadline);
            } else {
                announce(&mut model, OpKind::Yield, 0, WaitQueue::OPEN);
            }
            let all_asleep = sleeps.iter().map(|sleep| sleep.map_or(0, |sleep| sleep.deadline)).min();
            let wake_up = all_asleep.filter(|&first| first > model.now());
            prop_assert_eq!(model.idle(), wake_up.map(Idle::Until));
            wake_up.into_iter().for_each(|deadline| model.skip_to(deadline));

            let now = model.now();
            let room = sleeps.iter().flatten().map(|sleep| sleep.allowance).min().unwrap_or(0);
            let is_eligible = |sleep: Sleep| sleep.deadline <= now + room;
            let ripe: Vec<_> = model.threads.ids().filter(|id| sleeps[id.index()].is_none_or(is_eligible)).collect();
            prop_assert_eq!(&candidates(&model), &ripe);

            let next = ripe[pick % ripe.len()];
            let ended = sleeps[next.index()].take();
            prop_assert_eq!(model.commit(next), ended.map_or(Resumed::Ready, |_| Resumed::TimedOut));
            let deadline = ended.map_or(now, |sleep| sleep.deadline);
            prop_assert!(model.now() >= deadline);
            sleeps.iter_mut().flatten().for_each(|sleep| sleep.allowance -= deadline.saturating_sub(now));
        }
    }
}

const MILLISECOND: u64 = 1_000_000;

/// What the running thread does next, many times in a row if it is picked again.
#[derive(Clone, Copy, Debug)]
enum Action {
    Work,
    Spin,
    Sleep(u64),
}

fn actions() -> impl Strategy<Value = Vec<(Action, usize, usize)>> {
    let action = prop_oneof![Just(Action::Work), Just(Action::Spin), (1..8 * MILLISECOND).prop_map(Action::Sleep)];
    prop::collection::vec((action, 0..THREADS, 1..200usize), 1..30)
}

/// Takes a step of the thread that `pick` gives.
fn take_step(model: &mut Model, action: Action, pick: impl FnOnce(&Model) -> ThreadId) -> ThreadId {
    match action {
        Action::Work => model.spend(MILLISECOND / 20),
        Action::Spin => model.mark_spin(),
        Action::Sleep(_) => {}
    }
    match action {
        Action::Sleep(length) => model.announce(Op::new(OpKind::Sleep, 0, 1), WaitQueue::CLOSED, model.now() + length),
        _ => announce(model, OpKind::Yield, 0, WaitQueue::OPEN),
    }
    if let Some(Idle::Until(deadline)) = model.idle() {
        model.skip_to(deadline);
    }
    let next = pick(model);
    model.commit(next);
    next
}

proptest! {
    #![proptest_config(crate::seeded(60))]

    #[test]
    fn a_starved_thread_is_held_back_for_little_more_than_the_slack(
        slack in prop::sample::select(&[0, 5 * MILLISECOND, 30 * MILLISECOND][..]),
        actions in actions(),
    ) {
        let mut model = Model::new(&Settings { slack, ..Settings::default() });
        add_threads(&mut model);
        let starved = ThreadId(THREADS as u32 - 1);
        for (action, rank, repeats) in actions {
            for _ in 0..repeats {
                let before = model.now();
                let next = take_step(&mut model, action, |model| {
                    let others: Vec<_> = candidates(model).into_iter().filter(|&id| id != starved).collect();
                    others.get(rank % others.len().max(1)).copied().unwrap_or(starved)
                });
                prop_assert!(before <= model.now() && model.now() <= slack + model.now() / 10 + 3 * MILLISECOND);
                if next == starved {
                    return Ok(());
                }
            }
        }
    }

    /// A schedule file does not say which candidates its seed had.
    #[test]
    fn a_run_among_per_wait_candidates_replays_without_them(actions in actions()) {
        let [mut seeded, mut replay] = [true, false].map(|has_per_wait_candidates| {
            let mut model = Model::new(&Settings::default());
            model.threads.has_per_wait_candidates = has_per_wait_candidates;
            add_threads(&mut model);
            model
        });
        for (action, rank, repeats) in actions {
            for _ in 0..repeats {
                let next = take_step(&mut seeded, action, |model| {
                    let all = candidates(model);
                    model.threads.within_bound(all[rank % all.len()])
                });
                take_step(&mut replay, action, |model| {
                    assert!(model.threads.is_candidate(next));
                    next
                });
                prop_assert_eq!(seeded.now(), replay.now());
            }
        }
    }
}
