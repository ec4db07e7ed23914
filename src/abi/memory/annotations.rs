//! What programs and libraries tell ThreadSanitizer: `<sanitizer/tsan_interface.h>` and the dynamic annotations.

use core::ffi::{c_char, c_int};

use unthread_engine::memory::cell::Kind;

use crate::cx::Cx;
use crate::race::{self, access, annotate, ignore_accesses};

const READ_LOCK: u32 = 1 << 3;
const TRY_LOCK_FAILED: u32 = 1 << 5;

/// Exports one body under several names.
macro_rules! annotation {
    ($($name:literal),+; $arguments:tt $body:block) => {
        $(hook!([$name] $arguments -> () $body);)+
    };
}

annotation!("__tsan_acquire"; (cx, key: u64) { annotate(cx, |cx| race::acquire(cx, key)) });
annotation!("__tsan_release"; (cx, key: u64) { annotate(cx, |cx| race::release(cx, key)) });
annotation!("AnnotateHappensAfter", "WTFAnnotateHappensAfter"; (cx, _file: usize, _line: c_int, key: u64) {
    annotate(cx, |cx| race::acquire(cx, key))
});
annotation!("AnnotateHappensBefore", "WTFAnnotateHappensBefore"; (cx, _file: usize, _line: c_int, key: u64) {
    annotate(cx, |cx| race::release(cx, key))
});
annotation!("AnnotateBenignRace"; (cx, _file: usize, _line: c_int, address: u64) { race::tolerate_races(cx, address..address + 1) });
annotation!("AnnotateBenignRaceSized", "WTFAnnotateBenignRaceSized"; (cx, _file: usize, _line: c_int, address: u64, size: u64) {
    race::tolerate_races(cx, address..address.saturating_add(size))
});
annotation!("__tsan_external_read"; (cx, address: u64) { access::plain(cx, address, 1, Kind::Read) });
annotation!("__tsan_external_write"; (cx, address: u64) { access::plain(cx, address, 1, Kind::Write) });

annotation!(
    "__tsan_ignore_thread_begin", "AnnotateIgnoreReadsBegin", "AnnotateIgnoreWritesBegin", "__tsan_mutex_pre_lock",
    "__tsan_mutex_pre_signal", "__tsan_mutex_post_divert"; (cx) { ignore_accesses(cx, true) }
);
annotation!(
    "__tsan_ignore_thread_end", "AnnotateIgnoreReadsEnd", "AnnotateIgnoreWritesEnd", "__tsan_mutex_post_unlock",
    "__tsan_mutex_post_signal", "__tsan_mutex_pre_divert"; (cx) { ignore_accesses(cx, false) }
);

/// A reader's unlock releases the key `lock + 1`, which only writers acquire.
fn locked(cx: &mut Cx, lock: u64, writing: bool) {
    annotate(cx, |cx| (lock..=lock + u64::from(writing)).for_each(|key| race::acquire(cx, key)));
}

fn unlocking(cx: &mut Cx, lock: u64, writing: bool) {
    annotate(cx, |cx| race::release(cx, lock + u64::from(!writing)));
}

annotation!("AnnotateRWLockAcquired"; (cx, _file: usize, _line: c_int, lock: u64, writing: usize) { locked(cx, lock, writing != 0) });
annotation!("AnnotateRWLockReleased"; (cx, _file: usize, _line: c_int, lock: u64, writing: usize) { unlocking(cx, lock, writing != 0) });
annotation!("__tsan_mutex_post_lock"; (cx, lock: u64, flags: u32) {
    ignore_accesses(cx, false);
    if flags & TRY_LOCK_FAILED == 0 {
        locked(cx, lock, flags & READ_LOCK == 0);
    }
});
hook!(["__tsan_mutex_pre_unlock"](cx, lock: u64, flags: u32) -> c_int {
    unlocking(cx, lock, flags & READ_LOCK == 0);
    ignore_accesses(cx, true);
    0
});

// These serve reports that we do not make. Fibers of one thread are ordered already.
annotation!(
    "__tsan_mutex_create", "__tsan_mutex_destroy", "__tsan_external_register_header", "__tsan_external_assign_tag",
    "__tsan_destroy_fiber", "__tsan_switch_to_fiber", "__tsan_set_fiber_name", "__tsan_flush_memory",
    "AnnotateRWLockCreate", "AnnotateRWLockCreateStatic", "AnnotateRWLockDestroy", "AnnotateThreadName",
    "AnnotateCondVarSignal", "AnnotateCondVarSignalAll", "AnnotateCondVarWait", "AnnotateNewMemory",
    "AnnotateIgnoreSyncBegin", "AnnotateIgnoreSyncEnd", "AnnotateEnableRaceDetection",
    "AnnotateMemoryIsInitialized", "AnnotateMemoryIsUninitialized"; (cx) {}
);

macro_rules! handles {
    ($($name:literal)*) => {$(hook!([$name](cx) -> *const c_char { c"".as_ptr() });)*};
}
handles!("__tsan_get_current_fiber" "__tsan_create_fiber" "__tsan_external_register_tag");
