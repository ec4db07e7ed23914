//! Commands that run once, natively, before or after the tests that need them.

use std::collections::BTreeSet;

use unthread_engine::format::ending::Ending;

use super::{Options, Test, describe};
use crate::launch::{NativeRun, signals};
use crate::summary::suite::{TestOutcome, TestResult};
use crate::terminal::printable;

pub struct Fixture {
    pub test: Test,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// If it fails, the tests that need it do not run.
    SetUp,
    /// A test that others must follow, or that follows such a test. The files of its search do not last, so it then
    /// runs natively too.
    Prerequisite,
    CleanUp,
}

pub struct Runner<'a> {
    fixtures: &'a [Fixture],
    options: &'a Options<'a>,
    /// For each fixture that has been dealt with, whether the tests that need it can run, or why not.
    states: Vec<Option<Result<(), String>>>,
    /// The clean-ups to run, in order.
    due: Vec<&'a Fixture>,
    /// Keeps alive any server that a set-up has started.
    runs: Vec<NativeRun>,
    failed: Vec<TestResult>,
}

impl<'a> Runner<'a> {
    pub fn new(fixtures: &'a [Fixture], options: &'a Options<'a>) -> Self {
        let states = vec![None; fixtures.len()];
        Runner { fixtures, options, states, due: Vec::new(), runs: Vec::new(), failed: Vec::new() }
    }

    /// Runs those of a test's fixtures that come before it and have not run yet. The error says why the test cannot run.
    pub fn set_up(&mut self, needs: &[usize]) -> Result<(), String> {
        // No early return: a clean-up is due even after a failed set-up.
        let results: Vec<_> = needs.iter().map(|&index| self.visit(index)).collect();
        results.into_iter().collect()
    }

    /// Whether setting up for `needs` would run one of these fixtures.
    pub fn would_run(&self, needs: &[usize], wanted: &BTreeSet<usize>) -> bool {
        let (mut pending, mut seen) = (needs.to_vec(), BTreeSet::new());
        while let Some(index) = pending.pop() {
            if wanted.contains(&index) {
                return true;
            }
            if self.states[index].is_none() && seen.insert(index) {
                pending.extend(&self.fixtures[index].test.needs);
            }
        }
        false
    }

    /// After a test's search. A test that follows another may be what removes that one's files.
    pub fn follow_up(&mut self, test: &Test) {
        let follows = test.needs.iter().any(|&index| self.fixtures[index].role == Role::Prerequisite);
        _ = test.own_fixture.filter(|_| follows).map(|index| self.visit(index));
    }

    /// Runs the clean-ups, and gives a result for each fixture that has failed.
    pub fn clean_up(mut self) -> Vec<TestResult> {
        signals::postponed(|| {
            for fixture in std::mem::take(&mut self.due) {
                self.run(fixture);
            }
        });
        self.failed
    }

    fn visit(&mut self, index: usize) -> Result<(), String> {
        if let Some(state) = &self.states[index] {
            return state.clone();
        }
        // Set first, so that a cycle ends.
        self.states[index] = Some(Ok(()));
        let fixture = &self.fixtures[index];
        let ready = self.set_up(&fixture.test.needs);
        let state = match fixture.role {
            Role::CleanUp => {
                self.due.push(fixture);
                Ok(())
            }
            Role::Prerequisite => {
                _ = ready.map(|()| self.run(fixture));
                Ok(())
            }
            Role::SetUp => ready.and_then(|()| match self.run(fixture) {
                true => Ok(()),
                false => Err(format!("its set-up {} failed", printable(&fixture.test.name))),
            }),
        };
        self.states[index].insert(state).clone()
    }

    /// Says whether the fixture passed.
    fn run(&mut self, Fixture { test, role }: &Fixture) -> bool {
        let problem = if test.disabled.is_some() || signals::received().is_some() {
            None
        } else if test.is_unbuilt {
            Some("is not built".into())
        } else {
            match test.run_natively(self.options.timeout_of(test)) {
                Ok(run) => {
                    let (ending, complaint) = test.expectation.verdict(run.ending, &run.stdout, &run.stderr);
                    let skipped = test.expectation.is_skip(run.ending, &run.stdout, &run.stderr);
                    let problem = complaint.map_or_else(|| describe(&run), |complaint| format!("failed: {complaint}"));
                    self.runs.push(run);
                    (ending != Ending::Exited(0) && !skipped).then_some(problem)
                }
                Err(_) if signals::received().is_some() => None,
                Err(error) => Some(format!("failed: {error:#}")),
            }
        };
        // A prerequisite gets its result from its search.
        let Some(problem) = problem.filter(|_| *role != Role::Prerequisite) else { return true };
        let reason = Some(format!("the fixture {problem}"));
        self.failed.push(TestResult { reason, ..TestResult::new(&test.name, TestOutcome::FailsNatively) });
        false
    }
}
