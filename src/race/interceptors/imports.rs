//! The words in which a loaded file keeps the addresses of other files' symbols.

use alloc::vec::Vec;
use core::ffi::CStr;
use core::ops::Range;

use libc::{Elf64_Phdr, Elf64_Rela, Elf64_Sym, dl_phdr_info};

use crate::sys::address_space::{READ_WRITE, protect};
use crate::sys::user::User;
use crate::sys::{PAGE, arch, modules};

const STRTAB: u64 = 5;
const SYMTAB: u64 = 6;
/// The tags of the address and of the size of each table of relocations: `RELA` and `JMPREL`.
const RELOCATIONS: [[u64; 2]; 2] = [[7, 8], [23, 2]];

pub struct Import<'file> {
    pub name: &'file CStr,
    pub slot: User<usize>,
    /// Whether the file only calls through the slot, which the loader may fill at the first call.
    pub is_for_calls: bool,
    /// Whether the file has the symbol itself, and only lets another file take its place.
    pub is_defined_here: bool,
}

pub struct Imports<'file> {
    pub list: Vec<Import<'file>>,
    pub extent: Range<usize>,
    /// The pages that the loader makes read-only once it has filled them.
    read_only: Range<usize>,
}

impl Imports<'_> {
    /// # Safety
    /// No file may be unloaded for as long as the result is used.
    pub unsafe fn of_all() -> Vec<Self> {
        let mut files = Vec::new();
        // SAFETY: the caller's promise.
        modules::each(|info, headers| files.push(unsafe { Imports::of(info, headers) }));
        files
    }

    /// # Safety
    /// The file must stay loaded for as long as the result is used.
    pub unsafe fn of_file_at(address: usize) -> Option<Self> {
        let mut file = None;
        modules::each(|info, headers| {
            if modules::extent(info, headers).contains(&address) {
                // SAFETY: the caller's promise.
                file = Some(unsafe { Imports::of(info, headers) });
            }
        });
        file
    }

    /// An executable that has the static library in it imports no hooks, and counts as instrumented.
    pub fn is_instrumented(&self) -> bool {
        self.extent.contains(&arch::linked_code().start) || self.imports_hooks()
    }

    pub fn imports_hooks(&self) -> bool {
        self.list.iter().any(|import| import.name == c"__tsan_init")
    }

    /// The imports in the file's writable segments.
    ///
    /// # Safety
    /// The arguments must describe a file that stays loaded for as long as the result is used.
    unsafe fn of(info: &dl_phdr_info, headers: &[Elf64_Phdr]) -> Self {
        let extent = modules::extent(info, headers);
        let loaded = |offset: u64| info.dlpi_addr.wrapping_add(offset) as usize;
        let range = |header: &Elf64_Phdr| loaded(header.p_vaddr)..loaded(header.p_vaddr + header.p_memsz);
        let segment = |kind| headers.iter().find(|header| header.p_type == kind).map_or(0..0, range);
        let is_writable = |address| {
            let mut writable = headers.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W != 0);
            writable.any(|header| range(header).contains(&address))
        };
        // SAFETY: the segment is mapped, and holds pairs of a tag and a value.
        let dynamic = segment(libc::PT_DYNAMIC).step_by(16).map(|at| unsafe { User::<[u64; 2]>::at(at) }.read());
        let value = |tag| Some(dynamic.clone().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag)?[1]);
        // The loader adds the bias to the addresses in a dynamic section, unless the section is read-only.
        let table = |tag| value(tag).map(|at| if extent.contains(&(at as usize)) { at as usize } else { loaded(at) });
        let import = |at: usize| {
            // SAFETY: the loader has read the same relocation, with its symbol and that symbol's name.
            unsafe {
                let Elf64_Rela { r_offset, r_info, .. } = User::at(at).read();
                let (kind, slot) = (r_info as u32, loaded(r_offset));
                if kind != arch::CALL_SLOT && !arch::ADDRESS_SLOTS.contains(&kind) || !is_writable(slot) {
                    return None;
                }
                let symbol: Elf64_Sym =
                    User::at(table(SYMTAB)? + (r_info >> 32) as usize * size_of::<Elf64_Sym>()).read();
                let name = CStr::from_ptr((table(STRTAB)? + symbol.st_name as usize) as *const _);
                Some(Import {
                    name,
                    is_defined_here: symbol.st_shndx != 0,
                    slot: User::at(slot),
                    is_for_calls: kind == arch::CALL_SLOT,
                })
            }
        };
        let tables =
            RELOCATIONS.iter().filter_map(|&[start, size]| Some(table(start)?..table(start)? + value(size)? as usize));
        let list = tables.flat_map(|table| table.step_by(size_of::<Elf64_Rela>())).filter_map(import).collect();
        let read_only = segment(libc::PT_GNU_RELRO);
        Imports { list, read_only: read_only.start / PAGE * PAGE..read_only.end / PAGE * PAGE, extent }
    }

    /// Writes an address into each slot. Says whether the system has allowed that.
    ///
    /// # Safety
    /// Each address must be that of a function that can take the place of the imported one.
    pub unsafe fn redirect(&self, changes: &[(User<usize>, usize)]) -> bool {
        // SAFETY: the pages hold only data, and end as the loader has left them.
        let protect = |protection| unsafe { protect(self.read_only.clone(), protection) };
        let is_protected = changes.iter().any(|(slot, _)| self.read_only.contains(&slot.address()));
        if is_protected && !protect(READ_WRITE) {
            return false;
        }
        changes.iter().for_each(|&(slot, address)| slot.write(address));
        !is_protected || protect(libc::PROT_READ)
    }
}
