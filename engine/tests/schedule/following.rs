use std::collections::BTreeSet;

use proptest::prelude::*;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::schedule::Schedule;
use unthread_engine::format::seed::Seed;
use unthread_engine::job::Plan;
use unthread_engine::model::{Op, OpKind};
use unthread_engine::strategy::follow::{self, OpSite, Outline, PreemptionPlan, PreemptionPoint, Progress, SplitMix};

use crate::toy::{Action, Program, programs, run};

fn strict(text: &str) -> Plan {
    Plan::Follow(follow::load(text.as_bytes()).unwrap().1)
}

fn loose(outline: Outline) -> Plan {
    Plan::Follow(follow::Plan::Loose(outline))
}

fn sampled(program: &Program, seed: [u8; 16]) -> Schedule {
    run(program, &Plan::Seed(Seed(seed))).unwrap()
}

fn pair() -> Program {
    vec![vec![Action::Spawn(1), Action::Guard(1), Action::Choose], vec![Action::Guard(1)]]
}

fn file(turns: &str) -> String {
    format!("unthread schedule 1\nprocess main\n{turns}\nend")
}

#[test]
fn a_divergence_names_its_line_and_step() {
    for (turns, message) in [
        ("main: create\n1: start unlock", "line 4, step 3: thread 1 should do `unlock`, but it is about to do `lock`"),
        ("main: create\n2: start", "line 4, step 2: thread 2 should do `start`, but there is no such thread"),
        ("main: create lock\n1: start lock", "line 4, step 4: thread 1 should do `lock`, but it has to wait there"),
        ("1: start lock unlock finish lock", "line 3, step 5: thread 1 should do `lock`, but it has finished"),
        ("main: create lock unlock stale=3", "line 3, step 3: `stale=3` is not among the 3 options"),
        ("main: create stale=1", "line 3, step 1: the program made no choice for `stale=1`"),
        (
            "1: start lock unlock finish\nmain: create lock unlock finish exit",
            "line 4, step 9: thread main should do `exit`, but the program has ended",
        ),
    ] {
        let halt = run(&pair(), &strict(&file(turns))).unwrap_err();
        assert_eq!(halt.stop, Stop::Diverged);
        assert_eq!(halt.report.headline, format!("diverged from the schedule at {message}"));
    }
}

#[test]
fn after_the_last_line_the_run_goes_on_without_preemption() {
    let schedule = run(&pair(), &strict(&file("1: start"))).unwrap().to_string();
    assert!(schedule.contains("1:    start lock unlock finish  # preempts main\nmain: create lock unlock finish\n"));
}

#[test]
fn an_outline_gives_up_at_its_step_limit() {
    let halt = run(&pair(), &loose(Outline { step_limit: 3, ..Outline::default() })).unwrap_err();
    assert_eq!(halt.stop, Stop::Redundant);
}

#[test]
fn a_search_near_a_schedule_reaches_all_of_its_neighbours() {
    let old = Outline::of(&sampled(&pair(), [1; 16]));
    let texts = |plans: &mut dyn Iterator<Item = Plan>| -> BTreeSet<String> {
        let schedules = plans.map(|plan| run(&pair(), &plan).unwrap());
        schedules.filter(|schedule| schedule.preemptions() <= 1).map(|schedule| schedule.to_string()).collect()
    };
    let near = texts(&mut (1..20_000).map(|variation| loose(Outline { variation, ..old.clone() })));
    let anywhere = texts(&mut (0..300).map(|seed| Plan::Seed(Seed::from_words([0, seed]))));
    assert!(anywhere.len() > 5);
    assert_eq!(anywhere.difference(&near).next(), None);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_file_and_an_outline_repeat_their_run(program in programs(), seed: [u8; 16]) {
        let schedule = sampled(&program, seed);
        let text = schedule.to_string();
        prop_assert_eq!(&run(&program, &strict(&text)).unwrap(), &schedule);
        let outline = Outline::of(&Schedule::parse(text.as_bytes()).unwrap());
        prop_assert_eq!(&run(&program, &loose(outline)).unwrap(), &schedule);
    }

    #[test]
    fn a_preemption_plan_preempts_only_at_its_points(program in programs(), passes in prop::collection::vec(0..4u64, 0..3), seed: u64) {
        let op_site = OpSite::of(&Op::new(OpKind::Unlock, 0, 0));
        let points = passes.iter().map(|&passes| PreemptionPoint { op_site, passes }).collect();
        let preemptions = Some(PreemptionPlan { points, early: false, rng: SplitMix(seed), holds_back: seed.is_multiple_of(2) });
        let steps = run(&program, &loose(Outline { preemptions, ..Outline::default() })).unwrap().parts.remove(0).steps;
        let stopped: Vec<usize> = (0..steps.len()).filter(|&at| steps[at].preempts).collect();
        prop_assert!(stopped.len() <= passes.len() && steps.iter().all(|step| !step.early));
        prop_assert!(stopped.iter().all(|&at| steps[at - 1].kind == OpKind::Lock));
    }

    #[test]
    fn any_outline_gives_a_run_that_replays(
        (program, other) in (programs(), programs()),
        seed: [u8; 16],
        (polite, variation) in (any::<bool>(), 0..3u64),
        mut edits: u64,
    ) {
        let mut outline = Outline { polite, variation, ..Outline::of(&sampled(&other, seed)) };
        outline.parts[0].turns.retain_mut(|turn| {
            edits = edits.rotate_right(2);
            if edits % 4 == 1 {
                turn.until = Progress::OPEN;
            }
            edits % 4 != 0
        });
        let schedule = run(&program, &loose(outline)).unwrap();
        prop_assert_eq!(&run(&program, &strict(&schedule.to_string())).unwrap(), &schedule);
    }
}
