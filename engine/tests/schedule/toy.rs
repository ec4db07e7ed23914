//! Runs small scripted programs on the model, as the library runs real ones.

use proptest::prelude::*;
use unthread_engine::format::schedule::Schedule;
use unthread_engine::job::Plan;
use unthread_engine::model::event::{Event, Log};
use unthread_engine::model::settings::Settings;
use unthread_engine::model::{ChoiceKind, Idle, Model, MutexKind, NEVER, Op, OpKind, ThreadId, WaitQueue};
use unthread_engine::strategy::Halt;

#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// Locks and unlocks this mutex.
    Guard(u64),
    Yield,
    Sleep,
    Choose,
    /// Starts a thread with the script of this index.
    Spawn(usize),
}

/// The first script is the main thread's.
pub type Program = Vec<Vec<Action>>;

pub fn programs() -> impl Strategy<Value = Program> {
    let action = prop_oneof![
        4 => (1..3u64).prop_map(Action::Guard),
        1 => Just(Action::Yield),
        1 => Just(Action::Sleep),
        1 => Just(Action::Choose),
    ];
    prop::collection::vec(prop::collection::vec(action, 0..6), 4).prop_map(|mut scripts| {
        scripts[0].splice(0..0, [Action::Spawn(1), Action::Spawn(2)]);
        scripts[1].push(Action::Spawn(3));
        scripts[2].insert(0, Action::Spawn(3));
        scripts
    })
}

pub fn run(program: &Program, plan: &Plan) -> Result<Schedule, Box<Halt>> {
    let mut model = Model::new(&Settings::default());
    model.threads.log = Log::new(vec![Event::default(); 400].leak(), true);
    let mut strategy = plan.strategy(&[], 0);
    strategy.begin(&mut model.threads);
    let mut scripts = vec![program[0].iter()];
    let mut me = ThreadId::MAIN;
    loop {
        let Op { kind, object, .. } = model.threads[me].op;
        let mutex = |model: &mut Model, address| model.mutex(address, MutexKind::default(), true);
        let next = |kind, object| Some((Op::new(kind, object, 0), WaitQueue::OPEN, NEVER));
        let mut announced = None;
        if kind == OpKind::Lock {
            let id = mutex(&mut model, object);
            model.try_lock(id, true).unwrap();
            announced = next(OpKind::Unlock, object);
        } else if kind == OpKind::Unlock {
            let id = mutex(&mut model, object);
            model.unlock(id).unwrap();
            announced = next(OpKind::Resume, 0).filter(|_| model.woke_another());
        }
        while announced.is_none() && kind != OpKind::Finish {
            announced = match scripts[me.index()].next() {
                Some(&Action::Guard(address)) => {
                    let id = mutex(&mut model, address);
                    Some((Op::new(OpKind::Lock, address, 0), model.lock_wait_queue(id), NEVER))
                }
                Some(Action::Yield) => next(OpKind::Yield, 0),
                Some(Action::Sleep) => Some((Op::new(OpKind::Sleep, 0, 0), WaitQueue::CLOSED, model.now() + 1_000_000)),
                Some(Action::Choose) => {
                    let answer = strategy.choose(&mut model.threads, ChoiceKind::Store, 3)?;
                    model.threads.log.push(Event::choice(me, ChoiceKind::Store, 3, answer));
                    None
                }
                Some(&Action::Spawn(script)) => {
                    let child = model.spawn(0, true);
                    scripts.push(program[script].iter());
                    strategy.spawned(&mut model.threads, child);
                    next(OpKind::Create, child.0.into())
                }
                None => next(OpKind::Finish, me.0.into()),
            };
        }
        match announced {
            Some((op, wait_queue, deadline)) => model.announce(op, wait_queue, deadline),
            None => model.finish(),
        }
        if model.threads.alive() == 0 {
            strategy.finish(&mut model.threads)?;
            assert!(!model.threads.log.overflowed());
            return Ok(Schedule::from_logs(Settings::default(), [(&[][..], model.threads.log.events())]));
        }
        if let Some(Idle::Until(deadline)) = model.idle() {
            model.skip_to(deadline);
        }
        me = strategy.pick(&mut model.threads)?;
        assert!(model.threads.is_candidate(me));
        model.commit(me);
    }
}
