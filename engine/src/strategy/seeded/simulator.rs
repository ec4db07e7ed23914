//! Runs scripted threads on the model, with no coroutine.

use std::collections::BTreeMap;

use crate::format::ending::Ending;
use crate::format::facts::Facts;
use crate::job::{Plan, Run};
use crate::model::event::{Event, Log};
use crate::model::settings::Settings;
use crate::model::{Idle, Model, MutexKind, NEVER, Op, OpKind, ThreadId, WaitQueue};
use crate::strategy::Strategy;
use crate::strategy::guided::Watch;

#[derive(Clone, Copy, Debug)]
pub enum Do {
    /// Starts a thread on the script with this index.
    Spawn(usize),
    JoinAll,
    Lock(u64),
    Unlock(u64),
    /// Writes the variable, and adds the letter to the run's story.
    Mark(u64, char),
    /// Reads the variable until it has been written, and never yields.
    Poll(u64),
    Sleep(u64),
}

pub struct Simulation {
    pub story: String,
    pub facts: Facts,
    pub events: Vec<Event>,
}

impl Simulation {
    pub fn run(&self) -> Run<'_> {
        Run { facts: self.facts, events: &self.events, stdout: &[], stderr: &[] }
    }
}

/// The first script is the main thread's.
pub struct Program {
    pub scripts: Vec<Vec<Do>>,
    /// Added to every address, as randomisation does.
    pub base: u64,
}

#[derive(Default)]
struct Task {
    script: usize,
    next: usize,
    unjoined: Vec<ThreadId>,
}

impl Program {
    /// A main thread that starts a thread on each script and joins them.
    pub fn of(scripts: impl IntoIterator<Item = Vec<Do>>) -> Program {
        Program::of_groups(scripts.into_iter().map(|script| (1, script)))
    }

    pub fn of_groups(groups: impl IntoIterator<Item = (usize, Vec<Do>)>) -> Program {
        let mut scripts = vec![Vec::new()];
        for (count, script) in groups {
            let spawns = vec![Do::Spawn(scripts.len()); count];
            scripts[0].extend(spawns);
            scripts.push(script);
        }
        scripts[0].push(Do::JoinAll);
        Program { scripts, base: 0x1000 }
    }

    pub fn follow(&self, plan: &Plan) -> Simulation {
        let takes_notes = matches!(plan, Plan::Guided(plan) if plan.watch != Watch::Nothing);
        self.simulate(&mut *plan.strategy(&[], 0), if takes_notes { 512 } else { 0 })
    }

    pub fn simulate(&self, strategy: &mut dyn Strategy, log_capacity: usize) -> Simulation {
        let mut model = Model::new(&Settings::default());
        model.threads.log = Log::new(vec![Event::default(); log_capacity].leak(), false);
        let (mut tasks, mut written, mut story) = (vec![Task::default()], BTreeMap::new(), String::new());
        strategy.begin(&mut model.threads);
        loop {
            self.announce(&mut model, &mut tasks, strategy);
            if model.threads.alive() == 0 {
                break;
            }
            while let Some(Idle::Until(time)) = model.idle() {
                assert_ne!(time, NEVER, "a deadlock");
                model.skip_to(time);
            }
            let me = strategy.pick(&mut model.threads).expect("a pick");
            assert!(model.threads.is_candidate(me));
            model.commit(me);
            let (op, task) = (model.threads[me].op, &mut tasks[me.index()]);
            match (op.kind, self.scripts[task.script].get(task.next)) {
                (OpKind::Finish, _) => model.finish(),
                (OpKind::Start | OpKind::Create, _) => {}
                (OpKind::Join, _) => model.end_join(task.unjoined.pop().expect("a child"), true),
                (OpKind::Load, _) if !written.contains_key(&op.object) => {}
                (kind, action) => {
                    task.next += 1;
                    if let Some(&Do::Mark(_, letter)) = action {
                        written.insert(op.object, letter);
                        story.push(letter);
                    } else if matches!(kind, OpKind::Lock | OpKind::Unlock) {
                        let mutex = model.mutex(op.object, MutexKind::default(), true);
                        let done = if kind == OpKind::Lock {
                            model.try_lock(mutex, true).map(drop)
                        } else {
                            model.unlock(mutex)
                        };
                        done.expect("a legal step");
                    }
                }
            }
        }
        let feedback = strategy.finish(&mut model.threads).expect("an ending");
        let (steps, threads) = (model.threads.steps, tasks.len() as u32);
        let facts = Facts {
            ending: Ending::Exited(0),
            flags: 0,
            threads,
            steps,
            busy_time: 0,
            signature: 0,
            feedback,
            coverage: Default::default(),
        };
        Simulation { story, facts, events: model.threads.log.events().to_vec() }
    }

    fn announce(&self, model: &mut Model, tasks: &mut Vec<Task>, strategy: &mut dyn Strategy) {
        let me = model.threads.current();
        if model.threads[me].finished {
            return;
        }
        let task = &mut tasks[me.index()];
        let script = &self.scripts[task.script];
        if matches!(script.get(task.next), Some(Do::JoinAll)) && task.unjoined.is_empty() {
            task.next += 1;
        }
        // A line's site is that of its first like it, as if the script were a loop.
        let text = |action: &Do| match *action {
            Do::Mark(_, letter) => letter as u64,
            Do::Lock(object) | Do::Unlock(object) | Do::Poll(object) => object,
            _ => 0,
        };
        let site = self.base + script.get(task.next).map_or(0, text);
        let at = |kind, object| Op::new(kind, self.base + 8 * object, site).with(4);
        let (op, wait_queue, deadline) = match script.get(task.next).copied() {
            None => (Op::new(OpKind::Finish, me.0.into(), site), WaitQueue::OPEN, NEVER),
            Some(Do::Spawn(script)) => {
                let child = model.spawn(self.base + script as u64, false);
                task.next += 1;
                task.unjoined.push(child);
                tasks.push(Task { script, ..Task::default() });
                strategy.spawned(&mut model.threads, child);
                (Op::new(OpKind::Create, child.0.into(), site), WaitQueue::OPEN, NEVER)
            }
            Some(Do::JoinAll) => {
                let child = task.unjoined[task.unjoined.len() - 1];
                (Op::new(OpKind::Join, child.0.into(), site), model.begin_join(child).expect("a gate"), NEVER)
            }
            Some(Do::Lock(object)) => {
                let op = at(OpKind::Lock, object);
                let mutex = model.mutex(op.object, MutexKind::default(), true);
                (op, model.lock_wait_queue(mutex), NEVER)
            }
            Some(Do::Unlock(object)) => (at(OpKind::Unlock, object), WaitQueue::OPEN, NEVER),
            Some(Do::Mark(object, _)) => (at(OpKind::Store, object), WaitQueue::OPEN, NEVER),
            Some(Do::Poll(object)) => (at(OpKind::Load, object), WaitQueue::OPEN, NEVER),
            Some(Do::Sleep(time)) => (Op::new(OpKind::Sleep, 0, site), WaitQueue::CLOSED, model.now() + time),
        };
        model.announce(op, wait_queue, deadline);
    }
}

pub fn marks(object: u64, letters: &str) -> Vec<Do> {
    letters.chars().map(|letter| Do::Mark(object, letter)).collect()
}

/// How often each story was told.
pub fn histogram(stories: impl Iterator<Item = String>) -> BTreeMap<String, u32> {
    stories.fold(BTreeMap::new(), |mut counts, story| {
        *counts.entry(story).or_default() += 1;
        counts
    })
}

/// Asserts that `hits` of `runs` is within four standard deviations of `probability`.
#[track_caller]
pub fn assert_rate(hits: usize, runs: usize, probability: f64) {
    let (mean, deviation) = (runs as f64 * probability, (runs as f64 * probability * (1.0 - probability)).sqrt());
    assert!((hits as f64 - mean).abs() < 4.0 * deviation, "{hits} of {runs}, where {mean} were expected");
}
