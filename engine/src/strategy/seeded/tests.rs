//! The samplers' known distributions, and what every seed promises.

use super::simulator::{Do, Program, assert_rate, histogram, marks};
use super::*;
use crate::job::Plan;
use crate::model::{ChoiceKind, OpKind, ThreadId, Threads};
use crate::strategy::{OrHalt, entropy};

fn bits(number: u64) -> Seed {
    Seed::from_words([0, number])
}

/// Starts every thread, and only then lets the sampler race them, as the published figures assume.
struct Ready(Sampler<Unguided>, Option<Recipe>);

impl Strategy for Ready {
    fn pick(&mut self, threads: &mut Threads) -> OrHalt<ThreadId> {
        if let Some(id) = threads.candidates().find(|&id| matches!(threads[id].op.kind, OpKind::Start | OpKind::Create))
        {
            return Ok(id);
        }
        if let Some(recipe) = self.1.take() {
            self.0.switch_to(threads, recipe);
        }
        self.0.pick(threads)
    }

    fn choose(&mut self, _: &mut Threads, _: ChoiceKind, _: u32) -> OrHalt<u32> {
        unreachable!("scripts ask nothing")
    }
}

fn stories(program: &Program, seeds: impl Iterator<Item = Seed>) -> Vec<String> {
    let ready = |seed| Ready(Sampler::new(Recipe::of(seed), Unguided), Some(Recipe::of(seed)));
    seeds.map(|seed| program.simulate(&mut ready(seed), 0).story).collect()
}

fn seeds(family: Family, length: u64) -> impl Iterator<Item = Seed> {
    (0..).map(move |number| family.seed(Some(Scale { length, places: 4 }), bits(number)))
}

/// The PCT seeds that draw this depth.
fn pct_seeds(depth: usize, length: u64) -> impl Iterator<Item = Seed> {
    seeds(Family::Pct, length).filter(move |&seed| {
        let Recipe { scale, mut rng, .. } = Recipe::of(seed);
        let mut context = policy::Context { rates: rates::Rates::draw(&mut rng), rng, contested: 0 };
        pct::Pct::new(Family::Pct, scale, &mut context).depth() == depth
    })
}

fn count(stories: &[String], wanted: &str) -> usize {
    stories.iter().filter(|story| *story == wanted).count()
}

#[test]
fn a_walk_runs_five_steps_of_one_thread_first_once_in_32() {
    let program = Program::of([marks(1, "aaaaa"), marks(1, "bbbbb")]);
    let stories = stories(&program, seeds(Family::Uniform, 10).take(20_000));
    assert_rate(count(&stories, "aaaaabbbbb"), 20_000, 1.0 / 32.0);
    assert_eq!(histogram(stories.into_iter()).len(), 252);
}

#[test]
fn pos_delays_a_step_past_independent_ones_more_easily_than_past_conflicting_ones() {
    for (object, probability) in [(2, 1.0 / 6.0), (1, 1.0 / 32.0)] {
        let program = Program::of([marks(1, "aaaaa"), marks(object, "b")]);
        let stories = stories(&program, seeds(Family::Pos, 10).take(20_000));
        assert_rate(count(&stories, "aaaaab"), 20_000, probability);
    }
}

#[test]
fn pct_of_depth_one_gives_the_two_serial_orders() {
    let program = Program::of([marks(1, "aaaaa"), marks(1, "bbbbb")]);
    let stories = stories(&program, pct_seeds(1, 10).take(4_000));
    assert_eq!(count(&stories, "aaaaabbbbb") + count(&stories, "bbbbbaaaaa"), 4_000);
    assert_rate(count(&stories, "aaaaabbbbb"), 4_000, 0.5);
}

#[test]
fn pct_meets_its_bound_on_planted_bugs() {
    let program = Program::of([marks(1, "abcde"), marks(1, "vwxyz")]);
    let is_in_order = |story: &str, order: &str| order.chars().map(|letter| story.find(letter)).is_sorted();
    for (depth, order) in [(1, "za"), (2, "cxd"), (3, "bxcy"), (4, "awbxc")] {
        let stories = stories(&program, pct_seeds(depth, 10).take(10_000));
        let hits = stories.iter().filter(|story| is_in_order(story, order)).count();
        let bound = 10_000.0 / (2.0 * 10f64.powi(depth as i32 - 1));
        assert!(hits as f64 > bound - 3.0 * bound.sqrt().min(bound / 4.0), "depth {depth}: {hits} against {bound}");
    }
}

#[test]
fn classes_open_a_window_among_a_hundred_threads_as_often_as_among_three() {
    let hits = |writers| {
        let program = Program::of_groups([(writers, vec![Do::Mark(1, 'a'), Do::Mark(2, 'b')]), (1, marks(2, "r"))]);
        let runs = seeds(Family::Classes, 1_000).take(400).map(|seed| program.follow(&Plan::Seed(seed)).story);
        runs.filter(|story| story.starts_with('a') && story.find('r') < story.find('b')).count()
    };
    let (few, many) = (hits(2), hits(99));
    assert!(few > 40 && many > few / 2, "{few} and {many}");
}

#[test]
fn equivalent_runs_share_a_fingerprint_and_others_do_not() {
    let locked = |letter| vec![Do::Mark(letter as u64, '.'), Do::Lock(1), Do::Mark(2, letter), Do::Unlock(1)];
    let program = Program::of(['a', 'b', 'c'].map(locked));
    let runs = (0..500).map(|number| program.follow(&Plan::Seed(bits(number))));
    let both = histogram(runs.map(|run| format!("{} {}", run.story.replace('.', ""), run.facts.feedback[0])));
    let fingerprints = histogram(both.keys().map(|key| key[4..].to_owned()));
    assert_eq!((both.len(), fingerprints.len()), (6, 6));
}

#[test]
fn polling_threads_take_a_bounded_time_to_pass_a_baton_under_every_seed() {
    let side =
        |first: u64| (0..50).flat_map(move |round| [Do::Poll(first + 2 * round), Do::Mark(first + 2 * round + 1, '.')]);
    let program = Program::of([side(1).collect(), side(2).collect(), vec![Do::Sleep(20_000_000), Do::Mark(1, 's')]]);
    for family in Family::ALL {
        for seed in seeds(family, 300).take(50) {
            let steps = program.follow(&Plan::Seed(seed)).facts.steps;
            assert!(steps < 40_000, "{seed} took {steps} steps");
        }
    }
}

#[test]
fn some_runs_fire_a_timer_early_and_most_do_not() {
    let program = Program::of([vec![Do::Sleep(1_000_000), Do::Mark(1, 't')], marks(1, "aaa")]);
    let early = (0..2_000).filter(|&number| !program.follow(&Plan::Seed(bits(number))).story.ends_with('t')).count();
    assert!((150..1_000).contains(&early), "{early}");
}

fn mixed_program(base: u64) -> Program {
    let worker = |letter| {
        let (lock, unlock) = (Do::Lock(1), Do::Unlock(1));
        vec![
            lock,
            Do::Mark(2, letter),
            unlock,
            Do::Sleep(1_000),
            Do::Mark(3, letter),
            lock,
            Do::Mark(2, letter),
            unlock,
        ]
    };
    let poller = vec![Do::Poll(3), Do::Mark(4, 'p')];
    Program { base, ..Program::of_groups([(2, worker('a')), (1, worker('b')), (1, poller), (20, marks(2, "."))]) }
}

fn digest(program: &Program, seeds: impl Iterator<Item = Seed>) -> u64 {
    let runs = seeds.map(|seed| program.follow(&Plan::Seed(seed)));
    runs.fold(0, |all, run| run.story.bytes().fold(all ^ run.facts.steps, |all, byte| crate::mix(all, byte.into())))
}

#[test]
fn no_schedule_depends_on_addresses() {
    let digests = [0x1000, 0x7f12_3456_7890].map(|base| digest(&mixed_program(base), (0..300).map(bits)));
    assert_eq!(digests[0], digests[1]);
}

fn from_bytes(program: &Program, bytes: &[u8]) -> String {
    let mut bytes = Vec::from(bytes).into_iter();
    program.simulate(&mut *entropy::strategy(Box::new(move || Ok(bytes.next()))), 0).story
}

#[test]
fn zero_bytes_never_switch_and_one_other_byte_switches_once() {
    let program = Program::of([marks(1, "aaa"), marks(1, "bbb")]);
    assert_eq!((from_bytes(&program, &[0; 64]), from_bytes(&program, &[])), ("aaabbb".into(), "aaabbb".into()));
    let with_one_at = |place| from_bytes(&program, &[vec![0; place], vec![1]].concat());
    let stories: Vec<_> = histogram((0..12).map(with_one_at)).into_keys().collect();
    assert_eq!(stories, ["aaabbb", "aabbba", "abbbaa", "bbbaaa"]);
}
