//! This process's side of the file that it shares with the driver.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::channel as layout;
use unthread_engine::format::channel::Header;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::Report;
use unthread_engine::job::Job;
use unthread_engine::model::event::{Event, Log};

use super::{config, end};
use crate::snapshot;
use crate::sys::address_space::{self, CHANNEL_HEADER, CHANNEL_JOB, CHANNEL_PROCESS_LOG, CHANNEL_SLOT};
use crate::sys::process_cell::ProcessCell;
use crate::sys::{environment, syscall};

/// Events. Fresh pages for a log cost more than the steps that fill them.
const SHORT_LOG: usize = 1 << 17;

#[derive(Clone, Copy)]
struct Slot {
    index: u32,
    address: usize,
    place: layout::Slot,
}

struct Channel {
    header: ProcessCell<Option<&'static Header>>,
    path: ProcessCell<Option<&'static CStr>>,
    /// The slot that is mapped, and whether this process has taken it.
    mapped: ProcessCell<Option<Slot>>,
    taken: ProcessCell<bool>,
    is_root: ProcessCell<bool>,
}

#[unsafe(link_section = ".data.unthread_hot")]
static CHANNEL: Channel = Channel {
    header: ProcessCell::new(None),
    path: ProcessCell::new(None),
    mapped: ProcessCell::new(None),
    taken: ProcessCell::new(false),
    is_root: ProcessCell::new(false),
};

#[inline]
pub fn header() -> Option<&'static Header> {
    CHANNEL.header.get()
}

#[inline]
pub fn has_option(option: u32) -> bool {
    header().is_some_and(|header| header.options.load(Relaxed) & option != 0)
}

/// Records bits from `channel::fact`.
#[inline]
pub fn note(facts: u32) {
    if let Some(header) = header().filter(|header| header.flags.load(Relaxed) & facts != facts) {
        header.flags.fetch_or(facts, Relaxed);
    }
}

/// Whether this is the run's first process, or a program that has taken its place.
#[inline]
pub fn is_root() -> bool {
    CHANNEL.is_root.get()
}

fn map(wanted: usize, offset: u64, length: u64) -> Option<usize> {
    let fd = syscall::open(CHANNEL.path.get()?, libc::O_RDWR).ok()?;
    let address = address_space::map_shared(wanted, length as usize, fd, offset);
    syscall::close(fd);
    address
}

/// Tells the driver, if there is one, that this process is under control.
pub fn attach() {
    let Some(path) = environment::raw(layout::VARIABLE) else { return };
    CHANNEL.path.set(Some(Box::leak(Box::<CStr>::from(path))));
    // A descendant that may not open the file goes by the environment alone.
    let Some(address) = map(CHANNEL_HEADER, 0, layout::HEADER_SIZE) else { return };
    // SAFETY: the mapping is as large as a header, stays for good, and any bytes are valid atomics.
    let header = unsafe { &*(address as *const Header) };
    if header.magic.load(Relaxed) != layout::MAGIC {
        end::stop_at_start(Stop::Failure, Report::new("the library and the command are of different versions"));
    }
    CHANNEL.header.set(Some(header));
    header.attached.fetch_add(1, Relaxed);
    let pid = syscall::process_id() as u32;
    CHANNEL
        .is_root
        .set(header.root_pid.compare_exchange(0, pid, Relaxed, Relaxed).err().is_none_or(|root| root == pid));
}

/// In the child of the program's `fork`, which needs a slot of its own.
pub fn after_fork() {
    CHANNEL.is_root.set(false);
    CHANNEL.taken.set(false);
}

/// The run is over, and the driver reads no more.
pub fn detach() {
    CHANNEL.header.set(None);
}

/// Tells the driver whether the run goes on although its first process has exited.
pub fn set_outlives_root(goes_on: bool) {
    if let Some(word) = header().map(|header| &header.outlives_root).filter(|it| it.swap(goes_on.into(), Relaxed) != 0)
    {
        syscall::wake_futex(word);
    }
}

/// One more than the index of this process's slot, or zero if it has none.
pub fn own_slot() -> u32 {
    CHANNEL.mapped.get().filter(|_| CHANNEL.taken.get()).map_or(0, |slot| slot.index + 1)
}

/// The log of the order of processes, from the event `start` on. It has no room without a driver.
///
/// # Safety
/// Nothing else may use that part meanwhile, in any process.
pub unsafe fn process_log_from<'slot>(start: usize) -> &'slot mut [Event] {
    static ADDRESS: ProcessCell<Option<usize>> = ProcessCell::new(None);
    let Some(place) = header().map(|header| header.layout().slot(layout::PROCESS_LOG_SLOT)) else { return &mut [] };
    ADDRESS.update(|address| address.or_else(|| map(CHANNEL_PROCESS_LOG, place.offset, place.size)));
    let Some(address) = ADDRESS.get() else { return &mut [] };
    let first = (address + place.log_offset() as usize) as *mut Event;
    // SAFETY: the caller's promise; the mapping stays, and any bytes are valid events.
    let log = unsafe { core::slice::from_raw_parts_mut(first, room_for_events(place.log_capacity())) };
    log.get_mut(start..).unwrap_or_default()
}

#[inline]
fn room_for_events(capacity: usize) -> usize {
    if has_option(layout::option::SHORT_LOG) { SHORT_LOG.min(capacity) } else { capacity }
}

/// The area that holds the job, mapped for the caller to keep.
pub fn job_area() -> Option<*mut [u8]> {
    let capacity = header()?.layout().job_capacity();
    let address = map(CHANNEL_JOB, layout::JOB_OFFSET, capacity)?;
    Some(core::ptr::slice_from_raw_parts_mut(address as *mut u8, capacity as usize))
}

pub fn job() -> Option<Job> {
    let length = Some(header()?.job_length.load(Relaxed)).filter(|&length| length > 0)?;
    let area = job_area().unwrap_or_else(|| end::stop_at_start(Stop::Allocation, Report::new("cannot map the job")));
    // SAFETY: a new mapping, which others write only before this run starts.
    let area = unsafe { &*area };
    let job = postcard::from_bytes(&area[..length as usize]);
    // SAFETY: the job owns its data, so nothing refers to the mapping.
    unsafe { address_space::unmap(area.as_ptr() as usize..area.as_ptr_range().end as usize) };
    Some(
        job.unwrap_or_else(|error| {
            end::stop_at_start(Stop::Failure, Report::new(format!("the job is damaged: {error}")))
        }),
    )
}

/// Maps a slot in place of the one before.
pub fn map_slot(index: u32) -> Option<usize> {
    match CHANNEL.mapped.get() {
        Some(slot) if slot.index == index => return Some(slot.address),
        // SAFETY: a process that takes another slot has dropped its log.
        Some(slot) => unsafe { address_space::unmap(slot.address..slot.address + slot.place.size as usize) },
        None => {}
    }
    CHANNEL.mapped.set(None);
    let place = Some(header()?.layout()).filter(|layout| index < layout.slots())?.slot(index);
    let address = map(CHANNEL_SLOT, place.offset, place.size)?;
    CHANNEL.mapped.set(Some(Slot { index, address, place }));
    Some(address)
}

/// This process's slot, taken now if need be.
#[inline]
fn slot() -> Option<Slot> {
    if CHANNEL.taken.get() {
        return CHANNEL.mapped.get();
    }
    // A run from a snapshot has the channel to itself, and an atomic addition is a part of its cost worth saving.
    let taken = &header()?.slots_taken;
    let index = if snapshot::is_in_process() {
        taken.store(1, Relaxed);
        0
    } else {
        core::iter::repeat_with(|| taken.fetch_add(1, Relaxed)).find(|&index| index != layout::PROCESS_LOG_SLOT)?
    };
    let address = map_slot(index)?;
    CHANNEL.taken.set(true);
    // SAFETY: the slot is this process's alone, and both fields are within it.
    let (path, report_length) = unsafe {
        (&mut *(address as *mut [u8; 512]), &mut *((address + layout::SLOT_REPORT_OFFSET as usize) as *mut u32))
    };
    *report_length = 0;
    if path[0] != 0 || !config::process().is_empty() {
        let text: String = config::process().iter().map(ToString::to_string).collect::<Vec<_>>().join(".");
        path.fill(0);
        path[..511].iter_mut().zip(text.bytes()).for_each(|(byte, text)| *byte = text);
    }
    CHANNEL.mapped.get()
}

/// The log of the mapped slot, which is at `address`.
///
/// # Safety
/// The slot must be mapped, and only one log of it may be in use.
#[inline]
pub unsafe fn log_at<'slot>(address: usize) -> &'slot mut [Event] {
    let Some(Slot { place, .. }) = CHANNEL.mapped.get() else { return &mut [] };
    let start = (address + place.log_offset() as usize) as *mut Event;
    // SAFETY: the caller's promise; any bytes are valid events.
    unsafe { core::slice::from_raw_parts_mut(start, place.log_capacity()) }
}

/// This process's log, which has no room without a driver.
///
/// # Safety
/// No other log of this process may be used again.
#[inline]
pub unsafe fn take_log(logs_steps: bool) -> Log {
    // SAFETY: the slot stays mapped while this process has it, and the caller's promise.
    let log = slot().map_or(&mut [][..], |slot| unsafe { log_at(slot.address) });
    let room = room_for_events(log.len());
    Log::new(&mut log[..room], logs_steps)
}

/// Whether this process wrote the log that a search reads.
#[inline]
pub fn has_first_slot() -> bool {
    CHANNEL.taken.get() && CHANNEL.mapped.get().is_some_and(|slot| slot.index == 0)
}

/// Leaves a report for the driver. The first `culprit` explains the run.
pub fn write_report(report: &Report, culprit: bool) {
    let (Some(header), Some(slot)) = (header(), slot()) else { return };
    let start = slot.address + layout::SLOT_REPORT_OFFSET as usize;
    let room = (slot.place.log_offset() - layout::SLOT_REPORT_OFFSET) as usize;
    // SAFETY: this part of the slot is this process's alone.
    let (length, body) = unsafe { core::slice::from_raw_parts_mut(start as *mut u8, room) }.split_at_mut(4);
    let written = postcard::to_slice(report, body).map(|written| written.len());
    let written = written
        .or_else(|_| postcard::to_slice(&Report::new(report.headline.clone()), body).map(|written| written.len()));
    length.copy_from_slice(&(written.unwrap_or(0) as u32).to_le_bytes());
    if culprit {
        header.culprit_slot.store(slot.index + 1, Relaxed);
    }
}
