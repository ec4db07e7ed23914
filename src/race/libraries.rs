//! Libraries that are not instrumented, and order accesses in ways that we cannot see.

use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::report::Module;
use unthread_engine::memory::cell::{Conflict, Kind};
use unthread_engine::memory::shadow::Shadow;
use unthread_engine::memory::stack_depot::{StackDepot, StackId};

use crate::cx::Cx;
use crate::sched::me;
use crate::sys::syscall::peek;

/// These run the program's code on threads of their own, so that any race might be none.
const THREAD_POOLS: [&[u8]; 4] = [b"libgomp", b"libomp", b"libiomp", b"libtbb"];
const CXX: &[u8] = b"libstdc++";

/// The start and the length of libstdc++, whose copies count too, since `std::string` is compiled into it.
pub static CXX_CODE: [AtomicU64; 2] = [AtomicU64::new(0), AtomicU64::new(0)];

/// Takes note of what is loaded, and says whether a thread pool is.
pub fn survey(modules: &[Module]) -> bool {
    if let Some(module) = modules.iter().find(|module| is_library(&module.path, CXX)) {
        CXX_CODE[0].store(module.start, Relaxed);
        CXX_CODE[1].store(module.end - module.start, Relaxed);
    }
    modules.iter().any(|module| THREAD_POOLS.iter().any(|name| is_library(&module.path, name)))
}

fn is_library(path: &[u8], name: &[u8]) -> bool {
    let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    file.strip_prefix(name).and_then(<[u8]>::first).is_some_and(|next| !next.is_ascii_alphabetic())
}

/// Whether a library may have ordered two accesses that seem to race.
pub fn may_have_ordered(cx: &Cx, stacks: &StackDepot, [later, earlier]: [StackId; 2]) -> bool {
    let is_a_librarys = |stack_id| stacks.stack(stack_id).next().and_then(callee).is_some_and(may_synchronise);
    is_a_librarys(later) || is_a_librarys(earlier) || is_cleanup(cx, stacks, later)
}

/// Whether a race is one that libstdc++ has in its own headers, and that does no harm on this processor.
pub fn is_tolerated(shadow: &Shadow, conflict: Conflict, size: u64) -> bool {
    let [start, length] = CXX_CODE.each_ref().map(|word| word.load(Relaxed));
    // The classic locale fills its caches as it goes, with the same values in every thread.
    let is_its_own = conflict.address.wrapping_sub(start) < length;
    // `atomic<shared_ptr>` keeps a lock in the lowest bit of its second word, and `load` gives that back with no order.
    let lock = conflict.address + 8;
    let is_under_bit_lock = || shadow.is_atomic(lock) && bytes::<1>(lock).is_some_and(|[low]| low & 7 == 1);
    is_its_own || length != 0 && size == 8 && conflict.earlier.stamp.kind() == Kind::Read && is_under_bit_lock()
}

/// Whether the function at `address` is more than a way to one of ours. It may have jumped to `free` as
/// its last act, after counting references, and so have looked like instrumented code.
fn may_synchronise(address: u64) -> bool {
    const PLAIN: [&[u8]; 3] = [b"_Zd", b"_ZNSt7__cxx1112basic_string", b"_ZNKSt7__cxx1112basic_string"];
    let (Some((file, name)), Some((ours, _))) = (describe(address), describe(survey as *const () as u64)) else {
        return false;
    };
    file != ours && !name.is_empty() && !PLAIN.iter().any(|start| name.starts_with(start))
}

/// libstdc++ counts the references to an exception or a future's state, and the last one's thread runs the destructor.
fn is_cleanup(cx: &Cx, stacks: &StackDepot, stack_id: StackId) -> bool {
    /// The function that starts a `std::thread` is shorter than this.
    const START_ROUTINE: u64 = 128;
    let routine = cx.model.threads[me()].routine;
    // Its cleanup functions have no name, and neither has that one.
    let cleans_up = |(file, name): (&[u8], &[u8])| {
        is_library(file, CXX) && (name.is_empty() || name.starts_with(b"_ZNSt15__exception_ptr"))
    };
    stacks
        .stack(stack_id)
        .filter(|site| site.wrapping_sub(routine) >= START_ROUTINE)
        .filter_map(describe)
        .any(cleans_up)
}

fn bytes<const N: usize>(address: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (peek(address as usize, &mut bytes) == N).then_some(bytes)
}

/// The file that `address` is in, and the exported function, which is empty if there is none.
fn describe(address: u64) -> Option<(&'static [u8], &'static [u8])> {
    // SAFETY: all zeros is a valid description, which `dladdr` fills with null or with the loader's strings.
    unsafe {
        let mut found: libc::Dl_info = core::mem::zeroed();
        let text = |text: *const c_char| if text.is_null() { &[] } else { CStr::from_ptr(text).to_bytes() };
        (libc::dladdr(address as *const _, &mut found) != 0).then(|| (text(found.dli_fname), text(found.dli_sname)))
    }
}

/// The function that the call before `site` reaches through the global offset table, if it does.
fn callee(site: u64) -> Option<u64> {
    let relative = |end: u64| Some(end.wrapping_add_signed(i32::from_le_bytes(bytes(end.wrapping_sub(4))?).into()));
    let slot = match bytes(site.wrapping_sub(6))? {
        // call *slot(%rip)
        [0xff, 0x15] => relative(site)?,
        // call stub, which is jmp *slot(%rip), perhaps after endbr64 and bnd
        [_, 0xe8] => {
            let stub = relative(site)?;
            let length = match bytes::<7>(stub)? {
                [0xff, 0x25, ..] => 6,
                [0xf3, 0x0f, 0x1e, 0xfa, 0xff, 0x25, _] => 10,
                [0xf3, 0x0f, 0x1e, 0xfa, 0xf2, 0xff, 0x25] => 11,
                _ => return None,
            };
            relative(stub + length)?
        }
        _ => return None,
    };
    bytes(slot).map(u64::from_le_bytes)
}
