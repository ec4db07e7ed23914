//! The program, as something that can be taken to any state of the graph.

use alloc::vec::Vec;

use super::graph::Graph;
use crate::job::{self, Job, Record, RestoreError, Run, Runner, Stepper};
use crate::strategy::states::notes::{self, StateDump};
use crate::strategy::states::plan::Memo;
use crate::strategy::states::{Plan, Purpose, Rules, Turn};

const MEMO_WORDS: usize = 1 << 16;

pub struct Machine {
    job: Job,
    rules: Rules,
    /// The way to the open state, once it has been needed.
    way: Option<Vec<Turn>>,
    /// Whether states are restored rather than replayed; unknown before the first step.
    direct: Option<bool>,
}

impl Machine {
    pub fn new(rules: Rules) -> Machine {
        let plan = Plan { memo: Memo((0..MEMO_WORDS).map(|_| 0.into()).collect()), ..Plan::default() };
        Machine { job: Job { plan: job::Plan::States(plan), record: Record::Nothing }, rules, way: None, direct: None }
    }

    /// Runs from the start.
    pub fn follow<'run>(&mut self, runner: &'run mut dyn Runner, script: &[Turn], purpose: Purpose) -> Run<'run> {
        self.prepare(purpose).extend_from_slice(script);
        runner.run(&self.job)
    }

    pub fn dump(&mut self, runner: &mut dyn Runner, script: &[Turn]) -> StateDump {
        notes::read_dump(self.follow(runner, script, Purpose::Dump).events).unwrap_or_default()
    }

    /// Takes one step from the graph's open state, and gives `read` the run. None means that the search must start again.
    #[inline]
    pub fn probe<R>(
        &mut self,
        runner: &mut dyn Runner,
        graph: &Graph,
        turns: &[Turn],
        read: impl FnOnce(Run<'_>) -> R,
    ) -> Option<R> {
        if self.direct.is_none() {
            self.direct = Some(runner.stepper().is_some_and(Stepper::begin));
        }
        if let Some(stepper) = self.stepper(runner) {
            self.prepare(Purpose::Probe).extend_from_slice(turns);
            match stepper.step(&self.job) {
                Ok(run) => return Some(read(run)),
                Err(RestoreError::MissedWrite) => return None,
                Err(RestoreError::Unsupported) => {
                    self.direct = Some(false);
                    stepper.settle().ok()?;
                }
            }
        }
        let way = self.way.take().unwrap_or_else(|| graph.script(&graph.path_to(graph.open())));
        self.prepare(Purpose::Probe).extend(way.iter().chain(turns));
        self.way = Some(way);
        Some(read(runner.run(&self.job)))
    }

    /// The runner's way to go on from a state directly, for as long as that works.
    #[inline]
    pub fn stepper<'run>(&self, runner: &'run mut dyn Runner) -> Option<&'run mut dyn Stepper> {
        runner.stepper().filter(|_| self.direct == Some(true))
    }

    /// The graph has opened a state that has steps.
    #[inline]
    pub fn move_on(&mut self, runner: &mut dyn Runner) {
        self.way = None;
        if let Some(stepper) = self.stepper(runner) {
            stepper.open_next();
        }
    }

    /// Prepares the job, and gives its empty script.
    fn prepare(&mut self, purpose: Purpose) -> &mut Vec<Turn> {
        self.job.record = if purpose == Purpose::Dump { Record::Steps } else { Record::Nothing };
        let job::Plan::States(plan) = &mut self.job.plan else { unreachable!("the plan never changes its kind") };
        (plan.purpose, plan.rules) = (purpose, self.rules);
        plan.script.clear();
        &mut plan.script
    }
}
