//! Replays a schedule exactly, or says where the program went another way.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::ThreadMap;
use crate::format::ending::Stop;
use crate::format::facts::Feedback;
use crate::format::report::Report;
use crate::format::schedule::{Answer, Schedule, Step};
use crate::model::{ChoiceKind, ThreadId, ThreadPath, Threads};
use crate::strategy::{Halt, OrHalt, Strategy};

pub struct Strict<'plan> {
    schedule: &'plan Schedule,
    process: Vec<u32>,
    threads: &'plan [ThreadPath],
    /// What is still to come.
    steps: &'plan [Step],
    answers: &'plan [Answer],
    taken: usize,
    thread_map: ThreadMap,
}

impl<'plan> Strict<'plan> {
    pub fn new(schedule: &'plan Schedule, process: &[u32]) -> Strict<'plan> {
        let part = schedule.part(process);
        Strict {
            schedule,
            process: process.into(),
            threads: part.map_or(&[], |part| &part.threads),
            steps: part.map_or(&[], |part| &part.steps),
            answers: part.map_or(&[], |part| &part.answers),
            taken: 0,
            thread_map: ThreadMap::default(),
        }
    }

    #[cold]
    fn diverged(&self, line: u32, step: usize, difference: String) -> Box<Halt> {
        let mut place = if line == 0 { format!("step {step}") } else { format!("line {line}, step {step}") };
        if !self.process.is_empty() {
            place += &format!(" of process {}", ThreadPath(self.process.clone()));
        }
        let mut report = Report::new(format!("diverged from the schedule at {place}: {difference}"));
        report.help.push("the schedule is for another program, other arguments or other input, or was edited".into());
        report.help.push("to check a fix, search near the old schedule with `unthread fuzz --schedule FILE`".into());
        Box::new(Halt { stop: Stop::Diverged, report })
    }

    #[cold]
    fn cannot_take(&self, step: &Step, reason: &str) -> Box<Halt> {
        let thread = &self.threads[step.thread as usize];
        let difference = format!("thread {thread} should do `{}`, but {reason}", step.kind.name());
        self.diverged(step.line, self.taken + 1, difference)
    }

    /// The next answer, if it belongs to the running step.
    fn due_answer(&self) -> Option<&'plan Answer> {
        self.answers.first().filter(|answer| answer.after <= self.taken)
    }

    fn check_answers_used(&self) -> OrHalt<()> {
        let Some(answer) = self.due_answer() else {
            return Ok(());
        };
        let difference = format!("the program made no choice for `{}={}`", answer.choice.name(), answer.value);
        Err(self.diverged(answer.line, self.taken, difference))
    }
}

impl Strategy for Strict<'_> {
    fn begin(&mut self, threads: &mut Threads) {
        self.thread_map = ThreadMap::new(self.threads.iter().map(ThreadPath::name), threads.current());
    }

    fn spawned(&mut self, threads: &mut Threads, child: ThreadId) {
        self.thread_map.spawned(threads, child);
    }

    fn pick(&mut self, threads: &mut Threads) -> OrHalt<ThreadId> {
        self.check_answers_used()?;
        let Some((step, rest)) = self.steps.split_first() else {
            return Ok(threads.unpreempted());
        };
        let id = self.thread_map.id_of(step.thread).ok_or_else(|| self.cannot_take(step, "there is no such thread"))?;
        if threads[id].finished {
            return Err(self.cannot_take(step, "it has finished"));
        }
        if threads[id].op.kind != step.kind {
            return Err(self.cannot_take(step, &format!("it is about to do `{}`", threads[id].op.kind.name())));
        }
        if !threads.is_candidate(id) {
            return Err(self.cannot_take(step, "it has to wait there"));
        }
        self.steps = rest;
        self.taken += 1;
        Ok(id)
    }

    fn choose(&mut self, _: &mut Threads, choice: ChoiceKind, options: u32) -> OrHalt<u32> {
        let Some(answer) = self.due_answer().filter(|answer| answer.choice == choice) else {
            return Ok(0);
        };
        if answer.value >= options {
            let difference = format!("`{}={}` is not among the {options} options", choice.name(), answer.value);
            return Err(self.diverged(answer.line, self.taken, difference));
        }
        self.answers = &self.answers[1..];
        Ok(answer.value)
    }

    fn finish(&mut self, _: &mut Threads) -> OrHalt<Feedback> {
        self.check_answers_used()?;
        match self.steps.first() {
            Some(step) => Err(self.cannot_take(step, "the program has ended")),
            None => Ok(Feedback::default()),
        }
    }

    fn forked(&mut self, threads: &mut Threads, process: &[u32]) {
        *self = Strict::new(self.schedule, process);
        self.begin(threads);
    }
}
