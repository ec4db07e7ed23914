use proptest::prelude::*;
use unthread_engine::model::settings::Settings;
use unthread_engine::model::{Idle, Model, Op, OpKind, Resumed, WaitQueue};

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
    fn a_sleep_ends_early_only_within_the_slack_of_every_sleeper(
        slack in prop::sample::select(&[0, 500, 5_000, 1_000_000][..]),
        steps in prop::collection::vec((prop::option::of(1..20_000u64), 0..THREADS), 1..60),
    ) {
        let mut model = Model::new(&Settings { slack, ..Settings::default() });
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
