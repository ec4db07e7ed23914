//! One loaded file whose code gets probes.
//!
//! Most of a large file never runs. So its code is made unexecutable, and the fault at the first use of a page
//! rewrites the functions there. What is rewritten lies outside every snapshot, and serves all later runs.

use alloc::vec::Vec;
use core::ffi::{CStr, c_int};
use core::ops::Range;
use core::slice;

use libc::{Elf64_Phdr, PROT_EXEC, PROT_READ, PROT_WRITE, dl_phdr_info};
use unthread_engine::mix;
use unthread_engine::model::CodeSite;
use unthread_rewriter::copy::ThreadWords;
use unthread_rewriter::function::Function;
use unthread_rewriter::image::{Image, Segment};
use unthread_rewriter::module::Module;
use unthread_rewriter::patcher::{Coverage, Patcher, Probes, Sizes};

use crate::sys::address_space::{self, PRIVATE, READ_WRITE};
use crate::sys::{PAGE, arch, modules};

const RUNNABLE: c_int = PROT_READ | PROT_EXEC;
/// Other code on the same pages has to keep running, and a system that forbids new code refuses this at once.
const CHANGEABLE: c_int = RUNNABLE | PROT_WRITE;

const MIB: usize = 1 << 20;
/// How far the copies may be from the file.
const REACH: usize = 2_040 * MIB;
/// The kernel places new mappings just below the libraries, and the heap just above the executable. So the copies go
/// this far away, where they move nothing of the program's.
const PREFERRED_DISTANCE: usize = 1_280 * MIB;

/// The system does not let us change code.
pub struct Forbidden;

/// What the loader says of a file.
pub struct Loaded {
    pub name: &'static [u8],
    pub extent: Range<usize>,
    image: Image<'static>,
}

impl Loaded {
    pub fn new(info: &dl_phdr_info, headers: &[Elf64_Phdr]) -> Loaded {
        let own = arch::linked_code();
        let mut image = Image { bias: info.dlpi_addr, exempt: own.start as u64..own.end as u64, ..Image::default() };
        for header in headers {
            let (address, is_writable) =
                (info.dlpi_addr.wrapping_add(header.p_vaddr), header.p_flags & libc::PF_W != 0);
            match header.p_type {
                libc::PT_LOAD if header.p_flags & libc::PF_R != 0 => image.segments.push(Segment {
                    address,
                    // SAFETY: the segment is mapped until the file is unloaded, and then its `File` is dropped.
                    bytes: unsafe { slice::from_raw_parts(address as *const u8, header.p_filesz as usize) },
                    is_executable: header.p_flags & libc::PF_X != 0 && !is_writable,
                    is_writable,
                }),
                libc::PT_GNU_EH_FRAME => image.unwind_index = address,
                libc::PT_GNU_RELRO => image.relocated = address..address + header.p_memsz,
                _ => {}
            }
        }
        // SAFETY: every file has a name, if only an empty one, for as long as it is loaded.
        let path = unsafe { CStr::from_ptr(info.dlpi_name) }.to_bytes();
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        Loaded { name, extent: modules::extent(info, headers), image }
    }

    pub fn has_code(&self) -> bool {
        !self.image.code().is_empty()
    }

    /// The same in every process that loads a file of this name.
    pub fn name_hash(&self) -> u32 {
        (self.name.iter().copied().map(u64::from).fold(0, mix) >> 32) as u32 * u32::from(!self.name.is_empty())
    }
}

pub struct File {
    pub patcher: Patcher<'static>,
    pub extent: Range<usize>,
    pub name_hash: u32,
}

impl File {
    /// None if the file has no unwind tables, or there is no room near it.
    pub fn new(
        loaded: Loaded,
        most: Probes,
        hook: usize,
        thread_words: ThreadWords,
    ) -> Result<Option<File>, Forbidden> {
        let name_hash = loaded.name_hash();
        let Some(module) = Module::scan(loaded.image) else { return Ok(None) };
        let sizes = Sizes::of(&module, most);
        let Some(address) = map_near(&loaded.extent, (sizes.area + sizes.countdowns) as usize) else { return Ok(None) };
        let patcher = Patcher { module, address: address as u64, sizes, thread_words };
        let file = File { patcher, extent: loaded.extent, name_hash };
        let first_page = file.code_pages().next().map_or(0..0, |pages| pages.start..pages.start + PAGE);
        let prepared = file.change_area(|area| file.patcher.set_hook(area, hook as u64)).and_then(|()| {
            // Some policies object only once the page has been written.
            protect(first_page.clone(), CHANGEABLE)?;
            // SAFETY: the page is writable now, and gets the byte that it had.
            unsafe { (first_page.start as *mut u8).write_volatile((first_page.start as *const u8).read_volatile()) };
            protect(first_page, RUNNABLE)
        });
        if prepared.is_err() {
            file.unmap();
        }
        prepared.map(|()| Some(file))
    }

    /// The copies and their countdowns.
    pub fn mapping(&self) -> Range<usize> {
        let Patcher { address, sizes, .. } = self.patcher;
        address as usize..(address + sizes.area + sizes.countdowns) as usize
    }

    /// For a file that has been unloaded.
    pub fn unmap(&self) {
        // SAFETY: only the file's own code led there.
        unsafe { address_space::unmap(self.mapping()) };
    }

    pub fn area(&self) -> &[u8] {
        // SAFETY: the area is mapped while the file is listed, and changes only within `change_area`.
        unsafe { slice::from_raw_parts(self.patcher.address as *const u8, self.patcher.sizes.area as usize) }
    }

    pub fn coverage(&self) -> Coverage {
        self.patcher.coverage(self.area())
    }

    #[inline]
    pub fn site(&self, instruction: u64) -> CodeSite {
        CodeSite::new(self.name_hash, instruction.wrapping_sub(self.patcher.module.image.bias) as u32)
    }

    /// Whether `address` is in a page of code that is still to be rewritten.
    pub fn is_pending(&self, address: usize) -> bool {
        self.code_pages().any(|pages| pages.contains(&address))
            && !self.patcher.is_page_done(self.area(), address as u64)
    }

    /// Has the first use of each page fault.
    pub fn await_first_uses(&self) -> Result<(), Forbidden> {
        self.code_pages().try_for_each(|pages| protect(pages, PROT_READ))
    }

    pub fn code_pages(&self) -> impl Iterator<Item = Range<usize>> {
        let executable = self.patcher.module.image.segments.iter().filter(|segment| segment.is_executable);
        executable.map(|segment| whole_pages(segment.range()))
    }

    /// Rewrites the functions in `pages`, and lets those pages run.
    pub fn rewrite(&self, pages: Range<usize>, choose: &dyn Fn(&Function<'_>) -> Probes) -> Result<(), Forbidden> {
        let mut patches = Vec::new();
        self.change_area(|area| {
            for page in pages.clone().step_by(PAGE) {
                patches.extend(self.patcher.rewrite_page(area, page as u64, choose));
            }
        })?;
        // A function may reach into other pages.
        let written =
            patches.iter().map(|patch| whole_pages(patch.address..patch.address + patch.bytes().len() as u64));
        let changed = written.fold(pages, |all, more| all.start.min(more.start)..all.end.max(more.end));
        protect(changed.clone(), CHANGEABLE)?;
        for patch in patches {
            let bytes = patch.bytes();
            // SAFETY: the page is writable, and a thread can be in these functions only where the bytes stay.
            unsafe { (patch.address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        protect(changed.clone(), RUNNABLE)?;
        changed
            .step_by(PAGE)
            .filter(|&page| self.is_pending(page))
            .try_for_each(|page| protect(page..page + PAGE, PROT_READ))
    }

    fn change_area(&self, change: impl FnOnce(&mut [u8])) -> Result<(), Forbidden> {
        let (start, length) = (self.patcher.address as usize, self.patcher.sizes.area as usize);
        // Each page in use makes a change of protection dearer, and the finished copies are most of those.
        let parts = self.patcher.changeable(self.area()).map(whole_pages);
        parts.iter().try_for_each(|part| protect(part.clone(), CHANGEABLE))?;
        // SAFETY: the parts that the patcher writes are writable now, and no other reference to the area is held.
        change(unsafe { slice::from_raw_parts_mut(start as *mut u8, length) });
        parts.into_iter().try_for_each(|part| protect(part, RUNNABLE))
    }
}

fn whole_pages(range: Range<u64>) -> Range<usize> {
    range.start as usize & !(PAGE - 1)..(range.end as usize).next_multiple_of(PAGE)
}

fn protect(pages: Range<usize>, protection: c_int) -> Result<(), Forbidden> {
    // SAFETY: code stays readable, and a fault at code that is not executable is absorbed.
    unsafe { address_space::protect(pages, protection) }.then_some(()).ok_or(Forbidden)
}

/// Maps `length` writable bytes within reach of all of `file`.
fn map_near(file: &Range<usize>, length: usize) -> Option<usize> {
    // An executable at a fixed address has no room below it.
    let window = if file.end < REACH { file.end..file.start + REACH } else { file.end - REACH..file.start };
    let stride = (length / 2).next_multiple_of(MIB);
    let candidates = (window.start.next_multiple_of(MIB)..window.end.checked_sub(length)?).step_by(stride);
    let is_far = |address: &usize| address.abs_diff(file.start) >= PREFERRED_DISTANCE;
    candidates.clone().filter(is_far).chain(candidates.filter(|address| !is_far(address))).find(|&address| {
        let flags = PRIVATE | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: nothing is replaced. Huge pages would be filled for the sake of a few bytes.
        unsafe {
            let is_mapped =
                raw_syscall!(libc::SYS_mmap, address, length, READ_WRITE, flags, -1isize, 0) as usize == address;
            if is_mapped {
                raw_syscall!(libc::SYS_madvise, address, length, libc::MADV_NOHUGEPAGE);
            }
            is_mapped
        }
    })
}
