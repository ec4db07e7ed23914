//! The loaded ELF files.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int, c_void};
use core::ops::Range;

use libc::{Elf64_Phdr, dl_phdr_info};
use unthread_engine::format::report::Module;
use unthread_engine::mix;

use super::arch;
use super::process_cell::ProcessCell;
use super::user::User;

/// Calls `visit` with each file and its program headers, the executable first.
pub fn each(mut visit: impl FnMut(&dl_phdr_info, &[Elf64_Phdr])) {
    type Visit<'a> = &'a mut dyn FnMut(&dl_phdr_info, &[Elf64_Phdr]);
    unsafe extern "C" fn call(info: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: glibc passes a valid description, and the pointer that it was given below.
        unsafe {
            (*visit.cast::<Visit<'_>>())(
                &*info,
                core::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()),
            )
        };
        0
    }
    let mut visit: Visit<'_> = &mut visit;
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

pub fn extent(info: &dl_phdr_info, headers: &[Elf64_Phdr]) -> Range<usize> {
    let loaded = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
    let start = loaded.clone().map(|header| header.p_vaddr).min().unwrap_or(0);
    let end = loaded.map(|header| header.p_vaddr + header.p_memsz).max().unwrap_or(0);
    info.dlpi_addr.wrapping_add(start) as usize..info.dlpi_addr.wrapping_add(end) as usize
}

/// The start and the end of the dynamic loader.
static LOADER: ProcessCell<(usize, usize)> = ProcessCell::new((0, 0));

pub fn find_loader() {
    // SAFETY: the name is terminated.
    let function = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"_dl_allocate_tls".as_ptr()) };
    LOADER.set(containing(function as usize).map_or((0, 0), |range| (range.start, range.end)));
}

pub fn is_loader(address: usize) -> bool {
    let (start, end) = LOADER.get();
    (start..end).contains(&address)
}

pub fn is_own_code(address: usize) -> bool {
    arch::linked_data().map_or_else(|_| own_data(), |_| arch::linked_code()).contains(&address)
}

/// A range with the library's own variables, and nothing of the program's. This asks no loader, whose lock a suspended thread may hold.
pub fn own_data() -> Range<usize> {
    arch::linked_data().unwrap_or_else(|start| {
        // SAFETY: the library's first segment has its ELF header and its program headers.
        let headers: &[Elf64_Phdr] = unsafe {
            let header = &*(start as *const libc::Elf64_Ehdr);
            core::slice::from_raw_parts((start + header.e_phoff as usize) as *const _, header.e_phnum.into())
        };
        let loaded = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
        start..start + loaded.map(|header| header.p_vaddr + header.p_memsz).max().unwrap_or(0) as usize
    })
}

/// The extent of the file that `address` is in.
pub fn containing(address: usize) -> Option<Range<usize>> {
    let mut found = None;
    each(|info, headers| found = found.take().or(Some(extent(info, headers)).filter(|range| range.contains(&address))));
    found
}

pub fn list() -> Vec<Module> {
    let mut modules = Vec::new();
    each(|info, headers| {
        // SAFETY: every file has a name, if only an empty one.
        let name = unsafe { CStr::from_ptr(info.dlpi_name) }.to_bytes();
        let path = if name.is_empty() { executable_path() } else { name.to_vec() };
        let Range { start, end } = extent(info, headers);
        modules.push(Module { path, bias: info.dlpi_addr, start: start as u64, end: end as u64 });
    });
    modules
}

/// A file and an offset, as `addr2line` takes them.
pub fn describe(address: usize) -> String {
    let address = address as u64;
    match list().iter().find(|module| (module.start..module.end).contains(&address)) {
        Some(module) => format!("{}+{:#x}", String::from_utf8_lossy(&module.path), address - module.bias),
        None => format!("{address:#x}"),
    }
}

fn executable_path() -> Vec<u8> {
    let mut path = alloc::vec![0; libc::PATH_MAX as usize];
    // SAFETY: the kernel writes within the buffer.
    let length = unsafe { raw_syscall!(libc::SYS_readlink, c"/proc/self/exe".as_ptr(), path.as_mut_ptr(), path.len()) };
    path.truncate(length.max(0) as usize);
    path
}

/// The start of glibc's `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    pub bias: u64,
    pub name: *const u8,
    pub dynamic: u64,
    next: *const LinkMap,
}

#[repr(C)]
struct Debug {
    /// It changes with a second namespace.
    version: c_int,
    first: *const LinkMap,
}

unsafe extern "C" {
    static _r_debug: Debug;
}

/// The loaded files, in the list that the loader keeps whole for debuggers.
///
/// # Safety
/// No file that the caller gets to may be unloaded meanwhile.
#[inline]
pub unsafe fn link_maps() -> impl Iterator<Item = &'static LinkMap> {
    // SAFETY: the caller's promise.
    unsafe { core::iter::successors(_r_debug.first.as_ref(), |file| file.next.as_ref()) }
}

/// Whether `dlmopen` has loaded files, which no list here has. Before glibc 2.35 nothing shows that.
pub fn has_other_namespaces() -> bool {
    // SAFETY: the loader defines the structure, and no other thread runs.
    unsafe { _r_debug.version > 1 }
}

/// A hash of which files are loaded where. It takes no lock, and so writes nothing.
#[inline]
pub fn fingerprint() -> u64 {
    // SAFETY: no other thread runs while the list is read.
    unsafe {
        link_maps().fold(_r_debug.version as u64, |hash, file| mix(hash, file.dynamic ^ file.bias.rotate_left(32)))
    }
}

/// Whether the file has code of its own to run when the process ends, besides what every compiler adds.
pub fn has_destructors(info: &dl_phdr_info, headers: &[Elf64_Phdr]) -> bool {
    const FINI: u64 = 13;
    const FINI_ARRAY: u64 = 26;
    const FINI_ARRAY_SIZE: u64 = 28;
    let Some(dynamic) = headers.iter().find(|header| header.p_type == libc::PT_DYNAMIC) else { return false };
    let at = |offset: u64| info.dlpi_addr.wrapping_add(offset) as usize;
    // SAFETY: the segment is mapped, and holds pairs of a tag and a value.
    let entries =
        unsafe { core::slice::from_raw_parts(at(dynamic.p_vaddr) as *const [u64; 2], dynamic.p_memsz as usize / 16) };
    let value =
        |tag| entries.iter().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1]);
    let array_is_standard = match (value(FINI_ARRAY), value(FINI_ARRAY_SIZE)) {
        (None, _) | (_, Some(0)) => true,
        // SAFETY: the loader has mapped the file's array of destructors.
        (Some(array), Some(8)) => arch::is_standard_destructor(unsafe { User::at(at(array)) }.read()),
        _ => false,
    };
    !array_is_standard || value(FINI).is_some_and(|function| !arch::is_empty_fini(at(function)))
}
