//! The program, as something that can be taken to any state of the graph.

use alloc::vec::Vec;

use super::graph::Graph;
use super::notes::{self, Portrait};
use super::plan::Memo;
use super::{Plan, Purpose, Rules, Turn};
use crate::job::{self, Job, Record, Run, Runner};

const MEMO_WORDS: usize = 1 << 16;

pub struct Machine {
    job: Job,
    rules: Rules,
    /// The way to the open state, once it has been needed.
    way: Option<Vec<Turn>>,
}

impl Machine {
    pub fn new(rules: Rules) -> Machine {
        let plan = Plan { memo: Memo((0..MEMO_WORDS).map(|_| 0.into()).collect()), ..Plan::default() };
        Machine { job: Job { plan: job::Plan::States(plan), record: Record::Nothing }, rules, way: None }
    }

    /// Runs from the start.
    pub fn follow<'run>(&mut self, runner: &'run mut dyn Runner, script: &[Turn], purpose: Purpose) -> Run<'run> {
        self.prepare(purpose).extend_from_slice(script);
        runner.run(&self.job)
    }

    pub fn portray(&mut self, runner: &mut dyn Runner, script: &[Turn]) -> Portrait {
        notes::read_portrait(self.follow(runner, script, Purpose::Portray).events).unwrap_or_default()
    }

    /// Takes one step from the graph's open state.
    pub fn probe<'run>(&mut self, runner: &'run mut dyn Runner, graph: &Graph, turns: &[Turn]) -> Run<'run> {
        let way = self.way.take().unwrap_or_else(|| graph.script(&graph.path_to(graph.open())));
        self.prepare(Purpose::Probe).extend(way.iter().chain(turns));
        self.way = Some(way);
        runner.run(&self.job)
    }

    /// The graph has opened its next state.
    pub fn move_on(&mut self) {
        self.way = None;
    }

    /// Prepares the job, and gives its empty script.
    fn prepare(&mut self, purpose: Purpose) -> &mut Vec<Turn> {
        self.job.record = if purpose == Purpose::Portray { Record::Steps } else { Record::Nothing };
        let job::Plan::States(plan) = &mut self.job.plan else { unreachable!("the plan never changes its kind") };
        (plan.purpose, plan.rules) = (purpose, self.rules);
        plan.script.clear();
        &mut plan.script
    }
}
