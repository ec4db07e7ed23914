//! The buffers and the locks of glibc's functions.
//!
//! Exporting some hundreds of functions would slow every program. So once instrumented code is loaded, or a run may
//! switch at accesses, the files' imports of the functions in [`table`] are redirected to thunks, which apply the
//! [`effects`] of the function's row.

mod effects;
pub mod imports;
mod table;

use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::Map;
use unthread_engine::format::report::Module;

use self::effects::Effect;
use self::imports::{Import, Imports};
use self::table::{EXPORTED, TABLE};
use super::{INSTRUMENTED, unordered};
use crate::cx::Cx;
use crate::sched::{end, entry};
use crate::sys::arch::{self, ThunkFrame, ThunkResult};
use crate::sys::process_cell::ProcessCell;
use crate::sys::user::Callback;

/// Each name in the tables has a thunk.
const THUNKS: usize = count_names(TABLE) + count_names(EXPORTED);

const fn count_names(table: &[(&str, &[Effect])]) -> usize {
    let (mut count, mut row) = (0, 0);
    while row < table.len() {
        let mut names = table[row].0.as_bytes();
        while let [first, rest @ ..] = names {
            count += (*first == b' ') as usize;
            names = rest;
        }
        (count, row) = (count + 1, row + 1);
    }
    count
}

/// By thunk: the function that the program has imported. Threads that are not under control read it too.
static TARGETS: [AtomicUsize; THUNKS] = [const { AtomicUsize::new(0) }; THUNKS];
static INTERCEPTORS: [ProcessCell<Option<Interceptor>>; THUNKS] = [const { ProcessCell::new(None) }; THUNKS];

#[derive(Clone, Copy)]
struct Interceptor {
    effects: &'static [Effect],
    /// What [`Effect::Call`] calls: the imported function or, for a variadic one, its form that takes a `va_list`.
    function: Callback,
}

#[unsafe(naked)]
extern "C" fn thunks() {
    arch::thunks_shim!(THUNKS, intercept, TARGETS, if INSTRUMENTED, or unordered::WATCHES_ACCESSES)
}

extern "C" fn intercept(frame: &ThunkFrame) -> ThunkResult {
    // SAFETY: the program has called us, on a thread under control.
    let cx = &mut unsafe { Cx::enter() };
    // Linked statically, the library itself calls glibc through the program's imports, in the middle of its work.
    let is_from_program = !arch::linked_code().contains(&entry().return_address);
    let result = INTERCEPTORS[frame.index].get().filter(|_| is_from_program).and_then(|interceptor| {
        if let Some(watcher) = unordered::buffer_watcher() {
            effects::announce(cx, frame, interceptor.effects, watcher);
        }
        cx.race.observing()?;
        effects::apply(cx, frame, interceptor.effects, interceptor.function)
    });
    match result {
        Some(result) => ThunkResult { result, go_on_in: 0 },
        None => ThunkResult { result: 0, go_on_in: TARGETS[frame.index].load(Relaxed) },
    }
}

/// A name of the table.
#[derive(Clone, Copy)]
struct Row {
    thunk: usize,
    effects: &'static [Effect],
}

fn rows() -> impl Iterator<Item = (&'static [u8], Row)> {
    let table = TABLE.iter().chain(if super::is_instrumented() { &[] } else { EXPORTED });
    let names = table.flat_map(|&(names, effects)| names.split(' ').map(move |name| (name.as_bytes(), effects)));
    names.enumerate().map(|(thunk, (name, effects))| (name, Row { thunk, effects }))
}

/// The address that the program's files have for the function which `handle` has under `name`, if it is a thunk's.
pub fn thunk_for(handle: *mut core::ffi::c_void, name: &CStr) -> Option<usize> {
    let (_, Row { thunk, .. }) = rows().find(|&(known, _)| known == name.to_bytes())?;
    let target = TARGETS[thunk].load(Relaxed);
    (target != 0 && look_up(handle, name) == target).then(|| thunks as *const () as usize + thunk * arch::THUNK_SIZE)
}

/// Redirects the imports of the loaded files that are wanted, and gives the other files theirs back.
pub fn install(cx: &mut Cx, modules: &[Module], is_wanted: impl Fn(&Imports<'_>) -> bool) {
    let rows: Map<_, _> = rows().collect();
    // SAFETY: no other thread runs, and so none unloads a file, until this function returns.
    for file in unsafe { Imports::of_all() } {
        let (is_wanted, first_thunk) = (is_wanted(&file), thunks as *const () as usize);
        let change = |import: &Import<'_>| {
            let target = TARGETS.get(import.slot.read().wrapping_sub(first_thunk) / arch::THUNK_SIZE);
            if target.is_some() || !is_wanted {
                return target.filter(|_| !is_wanted).map(|target| (import.slot, target.load(Relaxed)));
            }
            let row = *rows.get(import.name.to_bytes()).filter(|_| !import.is_defined_here)?;
            is_intercepted(&file, import, row, modules)
                .then(|| (import.slot, first_thunk + row.thunk * arch::THUNK_SIZE))
        };
        let changes: Vec<_> = file.list.iter().filter_map(change).collect();
        // SAFETY: a thunk passes its arguments on to the function that the slot stands for.
        if !unsafe { file.redirect(&changes) } {
            end::unsupported(cx, "checking the calls of glibc in a program that may not call `mprotect`");
        }
    }
}

/// Prepares the thunk for `import`, and says whether the thunk is to take its place. It is not if another library
/// defines the name, perhaps with another meaning, or if the file is bound to an older version of the function.
fn is_intercepted(file: &Imports<'_>, import: &Import<'_>, row: Row, modules: &[Module]) -> bool {
    let module_of = |address| modules.iter().position(|module| (module.start..module.end).contains(&(address as u64)));
    let is_glibcs_or_ours = |address| {
        let name = module_of(address).and_then(|index| modules[index].path.rsplit(|&byte| byte == b'/').next());
        matches!(name, Some(b"libc.so.6" | b"libm.so.6"))
            || module_of(address) == module_of(thunks as *const () as usize)
    };
    // An executable that is not position-independent stands in, for all files, for an import whose address it takes.
    let find = |name: &CStr| match look_up(libc::RTLD_DEFAULT, name) {
        address if file.extent.contains(&address) => look_up(libc::RTLD_NEXT, name),
        address => address,
    };
    let (bound, target) = (import.slot.read(), find(import.name));
    let is_unbound = import.is_for_calls && file.extent.contains(&bound);
    if !is_glibcs_or_ours(target) || bound != target && !is_unbound {
        return false;
    }
    let function = effects::va_list_form(import.name, row.effects).map_or(target, |name| find(&name));
    TARGETS[row.thunk].store(target, Relaxed);
    // SAFETY: the loader has given the address for the name of a function.
    let function = unsafe { Callback::at(function) };
    INTERCEPTORS[row.thunk].set(Some(Interceptor { effects: row.effects, function }));
    !function.is_null()
}

pub fn look_up(handle: *mut core::ffi::c_void, name: &CStr) -> usize {
    // SAFETY: the handle is a special one or the program's, and the name is terminated.
    unsafe { libc::dlsym(handle, name.as_ptr()) as usize }
}
