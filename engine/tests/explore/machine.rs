//! Runs scripts under a strategy.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::facts::Facts;
use unthread_engine::mix;
use unthread_engine::model::event::{Event, Log};
use unthread_engine::model::settings::Settings;
use unthread_engine::model::{
    ANY_WAITER, Access, ChoiceKind, Idle, Model, MutexId, MutexKind, MutexType, NEVER, Op, OpKind, Probes, Resumed,
    ThreadId, WaitQueue,
};
use unthread_engine::strategy::Strategy;

/// Objects are numbers, in one series for all kinds. A thread has one register, which holds its latest result.
#[derive(Clone, Copy, Debug)]
pub enum Instruction {
    /// Starts the script with this number.
    Spawn(usize),
    Join(usize),
    TryJoin(usize),
    Lock(u32, Patience),
    Unlock(u32),
    /// A condition variable and its mutex. `CondWake` and `Lock` must follow.
    CondWait(u32, u32),
    CondWake(u32, Patience),
    Signal(u32),
    Broadcast(u32),
    /// Comes before a patient write lock on a lock that prefers writers.
    WriterArrive(u32),
    RwLock(u32, Access, Patience),
    RwUnlock(u32, Access),
    SemWait(u32, Patience),
    SemPost(u32),
    SemValue(u32),
    /// A barrier and its parties. `BarrierLeave` must follow.
    BarrierArrive(u32, u32),
    BarrierLeave(u32),
    /// `OnceDone` must follow.
    Once(u32),
    OnceDone(u32),
    Load(u32),
    /// Stores the register plus a number.
    Store(u32, u64),
    Add(u32),
    Yield,
    Step,
    /// Waits until the variable is not zero.
    Await(u32),
    Sleep(u64),
    Exit,
    // The rest are no steps.
    Choose(u32),
    Set(u64),
    /// Reads a variable that a lock protects.
    Peek(u32),
    /// Folds the thread into a variable that a lock protects.
    Sign(u32),
    Print,
    Fail,
    Discard,
    /// Jumps by so many instructions.
    IfZero(isize),
    UnlessZero(isize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    None,
    Nanoseconds(u64),
    Endless,
}

/// The mutex with this number is recursive.
pub const RECURSIVE: u32 = 999;

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The first is the main thread's.
    pub scripts: Vec<Vec<Instruction>>,
    /// First values of variables and semaphores.
    pub values: Vec<(u32, u64)>,
    pub uses_heap: bool,
    /// Whether each run has other addresses than the one before.
    pub is_relocated: bool,
}

/// All that a run shows. Only one that ends with its main thread alone shows its variables.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outcome {
    pub status: u8,
    pub output: Vec<u8>,
    pub variables: Vec<(u32, u64)>,
    pub histories: Vec<u64>,
}

thread_local! {
    static OUTPUT: Cell<u64> = const { Cell::new(0) };
    static LOCALS: Cell<u64> = const { Cell::new(0) };
    static LOG: RefCell<Log> = RefCell::new(Log::new(vec![Event::default(); 1 << 18].leak(), false));
    static RUNS: Cell<u64> = const { Cell::new(0) };
}

const HEAP: u64 = 1 << 20;

/// There are two copies, as if the library were loaded at two addresses.
fn locals<const COPY: u64>() -> u64 {
    LOCALS.get() ^ COPY
}

#[derive(Clone, Copy, Default)]
struct Task {
    script: usize,
    next: usize,
    register: u64,
    history: u64,
    private_queue: Option<WaitQueue>,
}

struct Machine<'run> {
    program: &'run Program,
    strategy: &'run mut dyn Strategy,
    model: Model,
    tasks: Vec<Task>,
    /// As on a heap, an object's address depends on how many came before it.
    objects: Vec<u32>,
    base: u64,
    values: BTreeMap<u32, u64>,
    output: Vec<u8>,
}

/// Runs the program, and shows `inspect` its facts and its log.
pub fn run(program: &Program, strategy: &mut dyn Strategy, inspect: impl FnOnce(Facts, &[Event])) -> Outcome {
    RUNS.set(RUNS.get() + 1);
    let mut machine = Machine {
        program,
        strategy,
        model: Model::new(&Settings::default()),
        tasks: vec![Task::default()],
        objects: Vec::new(),
        base: HEAP + if program.is_relocated { RUNS.get() % 2 * 64 } else { 0 },
        values: program.values.iter().copied().collect(),
        output: Vec::new(),
    };
    let threads = &mut machine.model.threads;
    threads.log = LOG.take();
    threads.log.rewind();
    let locals = if machine.base == HEAP { locals::<0> as fn() -> u64 } else { locals::<1> };
    threads.probes = Probes {
        output: || OUTPUT.get(),
        locals,
        deep_state: Default::default,
        is_fixed: |address| address < HEAP,
        ..threads.probes
    };
    machine.strategy.begin(threads);
    let mut ending = loop {
        if let Err(ending) = machine.step() {
            break ending;
        }
    };
    let Machine { strategy, model: Model { mut threads, .. }, mut tasks, values, output, .. } = machine;
    let feedback = strategy.finish(&mut threads).unwrap_or_else(|halt| {
        ending = Ending::Stopped(halt.stop);
        [0; 4]
    });
    let facts = Facts {
        ending,
        flags: 0,
        threads: tasks.len() as u32,
        steps: threads.steps,
        busy_time: 0,
        signature: 0,
        feedback,
        coverage: Default::default(),
    };
    inspect(facts, threads.log.events());
    let is_whole = ending == Ending::Exited(0) && threads.ids().skip(1).all(|id| threads[id].finished);
    LOG.set(threads.log);
    tasks.sort_by_key(|task| task.script);
    Outcome {
        status: ending.status(40),
        output,
        variables: values.into_iter().filter(|_| is_whole).collect(),
        histories: tasks.iter().map(|task| task.history).filter(|_| is_whole).collect(),
    }
}

impl Machine<'_> {
    fn task(&mut self) -> &mut Task {
        &mut self.tasks[self.model.threads.current().index()]
    }

    fn instruction(&mut self) -> Option<Instruction> {
        let Task { script, next, .. } = *self.task();
        self.program.scripts[script].get(next).copied()
    }

    fn address(&mut self, object: u32) -> u64 {
        if !self.program.uses_heap {
            return self.base - HEAP + 64 * (u64::from(object) + 1);
        }
        let rank = self.objects.iter().position(|&known| known == object).unwrap_or_else(|| {
            self.objects.push(object);
            self.objects.len() - 1
        });
        self.base + rank as u64 * 64
    }

    fn value(&self, object: u32) -> u64 {
        self.values.get(&object).copied().unwrap_or_default()
    }

    fn learn(&mut self, result: u64) {
        let task = self.task();
        (task.register, task.history) = (result, mix(task.history, result));
    }

    /// Learns whether a call succeeded.
    fn conclude(&mut self, succeeded: bool, patience: Patience) {
        if patience != Patience::Endless {
            self.learn(succeeded.into());
        }
        if !succeeded && patience == Patience::None {
            self.model.mark_no_progress();
        }
    }

    fn mutex(&mut self, object: u32) -> MutexId {
        let relocking = if object == RECURSIVE { MutexType::Recursive } else { MutexType::Normal };
        let address = self.address(object);
        self.model.mutex(address, MutexKind { relocking, robust: false }, true)
    }

    fn thread(&self, script: usize) -> ThreadId {
        ThreadId(self.tasks.iter().position(|task| task.script == script).unwrap() as u32)
    }

    fn choose(&mut self, choice: ChoiceKind, options: u32) -> Result<u32, Ending> {
        if options < 2 {
            return Ok(0);
        }
        self.strategy.choose(&mut self.model.threads, choice, options).map_err(|halt| Ending::Stopped(halt.stop))
    }

    fn announce(&mut self, kind: OpKind, [object, second]: [u64; 2], wait_queue: WaitQueue, patience: Patience) {
        let Task { next, register, .. } = *self.task();
        LOCALS.set(register);
        let op = Op::new(kind, object, next as u64).with(second);
        match patience {
            Patience::None => self.model.announce(op, WaitQueue::OPEN, NEVER),
            Patience::Nanoseconds(time) => self.model.announce(op, wait_queue, self.model.now() + time),
            Patience::Endless => self.model.announce(op, wait_queue, NEVER),
        }
    }

    /// Runs the current thread up to its next operation, and then lets the strategy's pick do one.
    fn step(&mut self) -> Result<(), Ending> {
        let me = self.model.threads.current();
        if self.model.woke_another()
            && !self.model.threads[me].finished
            && self.model.threads[me].op.kind != OpKind::CondWait
        {
            self.announce(OpKind::Resume, [0; 2], WaitQueue::OPEN, Patience::None);
        } else if !self.model.threads[me].finished {
            while !self.prepare()? {
                self.task().next = self.task().next.wrapping_add(1);
            }
        }
        if self.model.closed_cycle().is_some() {
            return Err(Ending::Stopped(Stop::Deadlock));
        }
        while let Some(Idle::Until(deadline)) = self.model.idle() {
            if deadline == NEVER {
                return Err(Ending::Stopped(Stop::Deadlock));
            }
            self.model.skip_to(deadline);
        }
        if self.model.threads.steps > 2_000 {
            return Err(Ending::Stopped(Stop::Livelock));
        }
        OUTPUT.set(self.output.len() as u64);
        let picked = self.strategy.pick(&mut self.model.threads).map_err(|halt| Ending::Stopped(halt.stop))?;
        assert!(self.model.threads.is_candidate(picked));
        let resumed = self.model.commit(picked);
        match self.model.threads[picked].op.kind {
            OpKind::Start | OpKind::Create | OpKind::Resume => {}
            OpKind::Finish => self.model.finish(),
            OpKind::Exit => return Err(Ending::Exited(0)),
            _ => self.perform(resumed == Resumed::Ready)?,
        }
        Ok(())
    }

    /// Carries out an instruction that is no step, or announces one that is and says so.
    fn prepare(&mut self) -> Result<bool, Ending> {
        use Instruction::*;
        let me = self.model.threads.current();
        let last = if me == ThreadId::MAIN { OpKind::Exit } else { OpKind::Finish };
        let or_try = |patience, waiting, trying| if patience == Patience::None { trying } else { waiting };
        let Some(instruction) = self.instruction() else {
            if me == ThreadId::MAIN && self.model.threads.alive() == 1 {
                return Err(Ending::Exited(0));
            }
            self.announce(last, [me.0.into(), 0], WaitQueue::OPEN, Patience::None);
            return Ok(true);
        };
        let mut point = |kind, object| (kind, [self.address(object), 8], WaitQueue::OPEN, Patience::None);
        let global = |kind| (kind, [0; 2], WaitQueue::OPEN, Patience::None);
        let (kind, objects, wait_queue, patience) = match instruction {
            Unlock(mutex) => point(OpKind::Unlock, mutex),
            Signal(cond) => point(OpKind::Signal, cond),
            Broadcast(cond) => point(OpKind::Broadcast, cond),
            WriterArrive(lock) => point(OpKind::WriterArrive, lock),
            RwUnlock(lock, Access::Read) => point(OpKind::ReadUnlock, lock),
            RwUnlock(lock, Access::Write) => point(OpKind::WriteUnlock, lock),
            SemPost(semaphore) => point(OpKind::SemPost, semaphore),
            SemValue(semaphore) => point(OpKind::SemValue, semaphore),
            BarrierArrive(barrier, _) => point(OpKind::BarrierArrive, barrier),
            OnceDone(control) => point(OpKind::OnceDone, control),
            Load(variable) => point(OpKind::Load, variable),
            Store(variable, _) => point(OpKind::Store, variable),
            Add(variable) => point(OpKind::Update, variable),
            Yield => global(OpKind::Yield),
            Step => global(OpKind::Step),
            Exit => global(OpKind::Exit),
            Sleep(time) => (OpKind::Sleep, [0; 2], WaitQueue::CLOSED, Patience::Nanoseconds(time)),
            Spawn(script) => {
                let child = self.model.spawn(0, false);
                self.tasks.push(Task { script, ..Task::default() });
                self.strategy.spawned(&mut self.model.threads, child);
                self.task().next += 1;
                (OpKind::Create, [child.0.into(), 0], WaitQueue::OPEN, Patience::None)
            }
            Join(script) => {
                let target = self.thread(script);
                (OpKind::Join, [target.0.into(), 0], self.model.begin_join(target).unwrap(), Patience::Endless)
            }
            TryJoin(script) => (OpKind::TryJoin, [self.thread(script).0.into(), 0], WaitQueue::OPEN, Patience::None),
            Lock(mutex, patience) => {
                let id = self.mutex(mutex);
                let kind = or_try(patience, OpKind::Lock, OpKind::TryLock);
                (kind, [self.address(mutex), 0], self.model.lock_wait_queue(id), patience)
            }
            CondWait(cond, mutex) => {
                (OpKind::CondWait, [self.address(cond), self.address(mutex)], WaitQueue::OPEN, Patience::None)
            }
            CondWake(cond, patience) => {
                (OpKind::CondWake, [self.address(cond), 0], self.task().private_queue.unwrap(), patience)
            }
            BarrierLeave(barrier) => (
                OpKind::BarrierLeave,
                [self.address(barrier), 0],
                self.task().private_queue.unwrap(),
                Patience::Endless,
            ),
            RwLock(lock, access, patience) => {
                let address = self.address(lock);
                let id = self.model.rwlock(address, true);
                let kind = match access {
                    Access::Read => or_try(patience, OpKind::ReadLock, OpKind::TryReadLock),
                    Access::Write => or_try(patience, OpKind::WriteLock, OpKind::TryWriteLock),
                };
                (kind, [address, 0], self.model.rwlock_wait_queue(id, access).unwrap(), patience)
            }
            SemWait(semaphore, patience) => {
                let address = self.address(semaphore);
                let id = self.model.semaphore(address, self.value(semaphore) as u32);
                let kind = or_try(patience, OpKind::SemWait, OpKind::SemTryWait);
                (kind, [address, 0], self.model.semaphore_wait_queue(id), patience)
            }
            Once(control) => {
                let address = self.address(control);
                let id = self.model.once(address);
                (OpKind::Once, [address, 0], self.model.once_wait_queue(id), Patience::Endless)
            }
            Await(variable) => (OpKind::Await, [0; 2], self.condition(variable), Patience::Endless),
            _ => return self.compute(instruction).map(|()| false),
        };
        self.announce(kind, objects, wait_queue, patience);
        Ok(true)
    }

    /// The wait queue that is open while a variable is not zero.
    fn condition(&mut self, variable: u32) -> WaitQueue {
        let id = self.model.semaphore(u64::MAX - u64::from(variable), self.value(variable).min(1) as u32);
        self.model.semaphore_wait_queue(id)
    }

    fn write(&mut self, variable: u32, value: u64) {
        self.values.insert(variable, value);
        self.condition(variable);
    }

    fn compute(&mut self, instruction: Instruction) -> Result<(), Ending> {
        let Task { script, register, next, .. } = *self.task();
        match instruction {
            Instruction::Choose(options) => {
                self.choose(ChoiceKind::Value, options).map(|answer| self.learn(answer.into()))?
            }
            Instruction::Set(value) => self.task().register = value,
            Instruction::Peek(variable) => self.learn(self.value(variable)),
            Instruction::Sign(variable) => drop(self.values.insert(variable, mix(self.value(variable), script as u64))),
            Instruction::Print => self.output.push(script as u8),
            Instruction::Fail => return Err(Ending::Exited(script as u8 + 1)),
            Instruction::Discard => return Err(Ending::Stopped(Stop::Discarded)),
            Instruction::IfZero(by) | Instruction::UnlessZero(by) => {
                if (register == 0) == matches!(instruction, Instruction::IfZero(_)) {
                    self.task().next = next.wrapping_add_signed(by - 1);
                }
            }
            _ => unreachable!("{instruction:?} is a step"),
        }
        Ok(())
    }

    fn perform(&mut self, ready: bool) -> Result<(), Ending> {
        use Instruction::*;
        let instruction = self.instruction().unwrap();
        let address = self.model.threads[self.model.threads.current()].op.object;
        self.task().next += 1;
        match instruction {
            Join(script) => self.model.end_join(self.thread(script), true),
            TryJoin(script) => self.conclude(self.model.threads[self.thread(script)].finished, Patience::None),
            Lock(mutex, patience) => {
                let id = self.mutex(mutex);
                let taken = self.model.try_lock(id, false).is_ok();
                self.conclude(taken, patience);
            }
            Unlock(mutex) => {
                let id = self.mutex(mutex);
                self.model.unlock(id).unwrap();
            }
            CondWait(_, mutex) => {
                let (waiters, mutex) = (self.model.waiter_list(address), self.mutex(mutex));
                let private_queue = self.model.begin_cond_wait(waiters, mutex).unwrap();
                self.task().private_queue = Some(private_queue);
                if self.choose(ChoiceKind::Spurious, 2)? == 1 {
                    self.model.remove_waiter(waiters, private_queue);
                    self.learn(2);
                    self.task().next += 1;
                }
            }
            CondWake(..) | BarrierLeave(_) => {
                let (waiters, private_queue) = (self.model.waiter_list(address), self.task().private_queue.unwrap());
                self.model.remove_waiter(waiters, private_queue);
                self.learn(ready.into());
            }
            Signal(_) => {
                let waiters = self.model.waiter_list(address);
                let rank = self.choose(ChoiceKind::Waiter, self.model.waiter_count(waiters, ANY_WAITER))?;
                self.model.wake(waiters, ANY_WAITER, rank);
            }
            Broadcast(_) => {
                let waiters = self.model.waiter_list(address);
                while self.model.wake(waiters, ANY_WAITER, 0).is_some() {}
            }
            WriterArrive(_) => {
                let id = self.model.rwlock(address, true);
                self.model.set_writer_waiting(id, true);
            }
            RwLock(_, access, patience) => {
                let id = self.model.rwlock(address, true);
                let taken = self.model.try_rwlock(id, access).is_ok();
                self.model.set_writer_waiting(id, false);
                self.conclude(taken, patience);
            }
            RwUnlock(..) => {
                let id = self.model.rwlock(address, true);
                self.model.unlock_rwlock(id).unwrap();
            }
            SemWait(semaphore, patience) => {
                let id = self.model.semaphore(address, self.value(semaphore) as u32);
                let left = self.model.take_semaphore(id);
                self.values.extend(left.map(|left| (semaphore, left.into())));
                self.conclude(left.is_ok(), patience);
            }
            SemPost(semaphore) => {
                let id = self.model.semaphore(address, self.value(semaphore) as u32);
                self.values.insert(semaphore, self.model.post_semaphore(id).unwrap().into());
            }
            SemValue(variable) | Load(variable) => self.learn(self.value(variable)),
            BarrierArrive(_, parties) => {
                let waiters = self.model.waiter_list(address);
                self.task().private_queue = self.model.arrive(waiters, parties);
                self.task().next += usize::from(self.task().private_queue.is_none());
            }
            Once(control) if self.value(control) != 0 => self.task().next += 1,
            Once(_) => {
                let id = self.model.once(address);
                self.model.begin_once(id);
            }
            OnceDone(control) => {
                let (id, script) = (self.model.once(address), self.task().script);
                self.values.insert(control, script as u64 + 1);
                self.model.end_once(id);
            }
            Store(variable, plus) => {
                let value = self.task().register.wrapping_add(plus);
                self.write(variable, value);
            }
            Add(variable) => {
                self.learn(self.value(variable));
                self.write(variable, self.value(variable).wrapping_add(1));
            }
            Yield => self.model.mark_spin(),
            _ => {}
        }
        Ok(())
    }
}
