//! The live display: the totals so far, and the tests that are running.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::Test;
use super::search::{Stage, TestSearch};
use crate::terminal::{self, counted, number, printable};

const REDRAW: Duration = Duration::from_millis(100);
const MOST_LINES: usize = 8;
const LONGEST_NAME: usize = 64;

pub struct Progress {
    /// `None` unless stderr is a terminal.
    display: Option<ProgressBar>,
    budget: Duration,
    started: Instant,
    drawn: Instant,
    /// For each test: its stage, and its schedules so far.
    tests: Vec<(Stage, u64)>,
    failed: u64,
}

impl Progress {
    pub fn new(searches: &[&mut TestSearch<'_>], budget: Duration) -> Progress {
        let style = ProgressStyle::with_template("{msg}").expect("the template is well formed");
        let display = || ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        let (now, tests) = (Instant::now(), searches.iter().map(|search| (search.stage, 0)).collect());
        Progress {
            display: terminal::is_interactive().then(display),
            budget,
            started: now,
            drawn: now,
            tests,
            failed: 0,
        }
    }

    pub fn update(&mut self, index: usize, search: &TestSearch<'_>) {
        let result = &search.result;
        self.tests[index] = (search.stage, result.schedules);
        if result.result.is_failure() {
            self.failed += 1;
            let line = format!("unthread: {} {}: {}", printable(&result.name), result.result, result.remark());
            self.display.iter().for_each(|display| display.suspend(|| terminal::show(&line)));
        }
    }

    /// `running` has each test with the time since its slice began.
    pub fn show<'a>(&mut self, running: impl Iterator<Item = (&'a Test, Duration)>) {
        let Some(display) = self.display.as_ref().filter(|_| self.drawn.elapsed() >= REDRAW) else { return };
        self.drawn = Instant::now();
        let count = |wanted| number(self.tests.iter().filter(|(stage, _)| *stage == wanted).count() as u64);
        let mut text = format!(
            "unthread: {}s of {}s: {} to start, {} in search, {} done, {} failed; {}",
            self.started.elapsed().as_secs(),
            self.budget.as_secs(),
            count(Stage::FirstRun),
            count(Stage::Search),
            count(Stage::Finished),
            number(self.failed),
            counted(self.tests.iter().map(|(_, schedules)| schedules).sum(), "schedule"),
        );
        for (test, time) in running.take(MOST_LINES) {
            let name: String = printable(&test.name).chars().take(LONGEST_NAME).collect();
            text += &format!("\n{:>8.1}s  {name}", time.as_secs_f64());
        }
        display.set_message(text);
    }
}
