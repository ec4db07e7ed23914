//! What a thread is about to do.

/// What the `object` of an operation names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Nothing: the operation commutes with those of other threads.
    Local,
    /// A thread, by its id.
    Thread,
    /// A synchronisation object, by its address.
    Object,
    /// `second` bytes of memory at that address.
    Memory,
    /// Something that all threads share and that we do not tell apart.
    Global,
}

macro_rules! op_kinds {
    ($($(#[$doc:meta])* $kind:ident $name:literal $space:ident $noun:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[repr(u8)]
        pub enum OpKind {
            $($(#[$doc])* $kind,)*
        }

        impl OpKind {
            pub const ALL: &[OpKind] = &[$(OpKind::$kind,)*];

            /// The name in schedule files and traces; it never changes.
            pub const fn name(self) -> &'static str {
                match self { $(OpKind::$kind => $name,)* }
            }

            #[inline(always)]
            pub const fn space(self) -> Space {
                const SPACES: &[Space] = &[$(Space::$space,)*];
                SPACES[self as usize]
            }

            /// What a message calls the object, or "" when there is none to name.
            pub const fn noun(self) -> &'static str {
                match self { $(OpKind::$kind => $noun,)* }
            }
        }
    };
}

op_kinds! {
    /// A new thread's first step. The site is its start routine.
    Start "start" Local "",
    /// Follows the creation of the thread `object`, so that the child may run first.
    Create "create" Local "",
    /// Follows a release that enabled another thread, so that it may run first.
    Resume "resume" Local "",
    /// The thread `object`, which is the caller, ends.
    Finish "finish" Thread "thread",
    Join "join" Thread "thread",
    TryJoin "try-join" Thread "thread",
    Detach "detach" Thread "thread",
    Cancel "cancel" Thread "thread",
    /// The caller, `object`, looks for a request to cancel it.
    TestCancel "test-cancel" Thread "thread",
    /// Before the exit handlers, and again before the process ends.
    Exit "exit" Global "",
    Yield "yield" Global "",
    Sleep "sleep" Global "",
    /// `unthread_step`; `object` is the label's address.
    Step "step" Global "",
    /// `unthread_await`; `object` is the label's address.
    Await "await" Global "",
    Lock "lock" Object "mutex",
    TryLock "try-lock" Object "mutex",
    Unlock "unlock" Object "mutex",
    /// Joins the waiters of `object` and unlocks the mutex `second`.
    CondWait "cond-wait" Object "condition variable",
    /// Ends a condition wait, before the mutex is locked again.
    CondWake "cond-wake" Object "condition variable",
    Signal "signal" Object "condition variable",
    Broadcast "broadcast" Object "condition variable",
    ReadLock "read-lock" Object "rwlock",
    TryReadLock "try-read-lock" Object "rwlock",
    ReadUnlock "read-unlock" Object "rwlock",
    /// Comes before `WriteLock` on a lock that prefers writers, and keeps new readers out.
    WriterArrive "writer-arrive" Object "rwlock",
    WriteLock "write-lock" Object "rwlock",
    TryWriteLock "try-write-lock" Object "rwlock",
    WriteUnlock "write-unlock" Object "rwlock",
    BarrierArrive "barrier-arrive" Object "barrier",
    BarrierLeave "barrier-leave" Object "barrier",
    /// Runs the routine or passes; disabled while another thread runs it.
    Once "once" Object "once control",
    OnceDone "once-done" Object "once control",
    SemWait "sem-wait" Object "semaphore",
    SemTryWait "sem-try-wait" Object "semaphore",
    SemPost "sem-post" Object "semaphore",
    SemValue "sem-value" Object "semaphore",
    /// Reads the four bytes at `object` and, if they are as expected, joins their waiters.
    FutexWait "futex-wait" Object "futex",
    FutexResume "futex-resume" Object "futex",
    /// Wakes waiters of `object`; a requeue also names the futex `second`.
    FutexWake "futex-wake" Object "futex",
    Destroy "destroy" Object "object",
    /// Any operation on an object that other processes share, or on a stream's lock.
    Shared "shared" Object "object",
    Load "load" Memory "atomic",
    Store "store" Memory "atomic",
    /// A read-modify-write, or a compare-exchange.
    Update "update" Memory "atomic",
    Fence "fence" Global "",
    Read "read" Memory "variable",
    Write "write" Memory "variable",
    Free "free" Memory "block",
    /// A call on the descriptor `object`; `second` is the system call's number.
    Io "io" Global "descriptor",
    /// Waits for descriptors, for a child or for another process.
    IoWait "io-wait" Global "descriptor",
    /// Sends the signal `second`.
    Kill "kill" Global "",
    /// Changes a signal mask, action or timer.
    SignalSetup "signal-setup" Global "",
    SignalWait "signal-wait" Global "",
    /// Starts or replaces a process.
    Fork "fork" Global "",
    WaitChild "wait-child" Global "",
}

impl OpKind {
    pub fn from_code(code: u8) -> Option<OpKind> {
        OpKind::ALL.get(usize::from(code)).copied()
    }

    pub fn from_name(name: &str) -> Option<OpKind> {
        OpKind::ALL.iter().copied().find(|kind| kind.name().eq_ignore_ascii_case(name))
    }

    /// Whether two operations of such kinds commute even on one object.
    #[inline]
    pub const fn only_reads(self) -> bool {
        use OpKind::*;
        matches!(self, Load | Read | ReadLock | ReadUnlock | SemValue)
    }
}

/// An announced operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op {
    pub kind: OpKind,
    /// See [`OpKind::space`]. Addresses hold for one run only: compare them, never order or hash by them.
    pub object: u64,
    /// A second object or a size, where the kind has one.
    pub second: u64,
    /// The return address of the call.
    pub site: u64,
}

impl Op {
    pub const fn new(kind: OpKind, object: u64, site: u64) -> Op {
        Op { kind, object, second: 0, site }
    }

    pub const fn with(self, second: u64) -> Op {
        Op { second, ..self }
    }
}
