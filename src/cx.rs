//! The key to the library's mutable state.
//!
//! [`Cx`] has no size. Each field dereferences to one part of the state, so the borrow checker keeps the parts
//! apart as if they were fields of one struct. Whatever may switch threads or call the program takes `&mut Cx`,
//! so a reference into the state cannot be held across that. A plain `&mut State` would not do: every
//! suspended thread would hold one.
//!
//! The layer that owns a part defines it, with [`run_state`] or [`process_state`].

use core::cell::UnsafeCell;
use core::marker::PhantomData;

macro_rules! parts {
    ($($part:ident,)*) => {
        pub struct Cx {
            $(pub $part: part::$part,)*
        }

        #[allow(non_camel_case_types)]
        pub mod part {
            $(pub struct $part(pub(super) super::PhantomData<*mut ()>);)*
        }

        impl Cx {
            /// # Safety
            /// No reference that came from another `Cx` may be used again while this one is. That holds at each way
            /// into the library from the program, and in a function that never returns.
            /// A kernel thread that is not under control must not dereference any part.
            #[inline(always)]
            pub unsafe fn enter() -> Cx {
                Cx { $($part: part::$part(PhantomData),)* }
            }
        }
    };
}

parts! {
    // snapshot
    output,
    undo,
    // sched
    model,
    tasks,
    scheduler,
    clocks,
    inputs,
    stacks,
    mappings,
    // processes
    tree,
    // isolation
    isolation,
    // race
    race,
    suppressions,
    // signal
    pending_signals,
    io_owner,
    timers,
    actions,
    // io
    waiters,
    kept,
    stepless_calls,
    outside,
    locking,
    search,
    relative_queries,
    descriptors,
    interests,
    // monitor
    checking,
    awaits,
    claim,
    guide,
    identity,
    observed,
    unobserved,
    properties,
    spinners,
    lock_cycle,
    memory_changes,
    polling,
    yielding,
    verbose,
    debugger,
    // patch
    switching,
    visits,
    quarantine,
    loops,
    logged_calls,
    countdowns,
    // runtime
    requests,
    last_gone,
    has_just_woken,
    last_visible,
    waits_for_one_child,
}

/// Storage for parts of the state, which are reached only through a [`Cx`].
#[repr(transparent)]
pub struct Storage<T>(pub UnsafeCell<T>);

// SAFETY: by the contract of `Cx::enter`, only the kernel thread under control reaches the value.
unsafe impl<T> Sync for Storage<T> {}

/// Makes `cx.$part` dereference to the place `$place`, which no other part may overlap.
macro_rules! lend {
    ($part:ident: $type:ty = $place:expr) => {
        #[allow(clippy::macro_metavars_in_unsafe)]
        impl core::ops::Deref for $crate::cx::part::$part {
            type Target = $type;

            #[inline(always)]
            fn deref(&self) -> &$type {
                // SAFETY: this key is the only way to the place, and it is borrowed for as long as the result.
                unsafe { &$place }
            }
        }

        impl core::ops::DerefMut for $crate::cx::part::$part {
            #[inline(always)]
            fn deref_mut(&mut self) -> &mut $type {
                // SAFETY: as in `deref`.
                unsafe { &mut $place }
            }
        }
    };
}

/// Defines a struct of parts with their first values, and the static that holds it.
macro_rules! state_struct {
    ($(#[$attribute:meta])* $name:ident, $storage:ident; $($(#[$doc:meta])* $part:ident: $type:ty = $first:expr,)*) => {
        struct $name {
            $($(#[$doc])* $part: $type,)*
        }

        impl $name {
            const fn new() -> $name {
                $name { $($part: $first,)* }
            }
        }

        $(#[$attribute])*
        static $storage: $crate::cx::Storage<$name> = $crate::cx::Storage(core::cell::UnsafeCell::new($name::new()));
        $(lend!($part: $type = (*$storage.0.get()).$part);)*
    };
}

/// Defines a layer's `Run`, which is all that the layer knows of one run, and `forget_run`, which replaces it whole.
macro_rules! run_state {
    ($(#![$attribute:meta])* $($(#[$doc:meta])* $part:ident: $type:ty = $first:expr,)*) => {
        state_struct!($(#[$attribute])* Run, RUN; $($(#[$doc])* $part: $type = $first,)*);

        pub fn forget_run(_: &mut $crate::cx::Cx) {
            // SAFETY: the whole key is borrowed, so no reference to a part is live.
            unsafe { *RUN.0.get() = Run::new() };
        }
    };
}

/// Defines a layer's `Process`: state that mirrors the kernel's or glibc's, and so outlasts a run.
macro_rules! process_state {
    ($(#![$attribute:meta])* $($(#[$doc:meta])* $part:ident: $type:ty = $first:expr,)*) => {
        state_struct!($(#[$attribute])* Process, PROCESS; $($(#[$doc])* $part: $type = $first,)*);
    };
}
