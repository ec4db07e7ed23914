//! The driver's end of the file that it shares with the processes of a run.

use std::ffi::{CStr, CString, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::Ordering::Relaxed;
use std::{process, ptr};

use anyhow::{Context, Result, ensure};
use unthread_engine::format::channel::{self as layout, Header, Heartbeat, Layout};
use unthread_engine::format::report::Report;
use unthread_engine::format::schedule::ALL_PROCESSES;
use unthread_engine::job::Job;
use unthread_engine::model::event::{Event, tag};
use unthread_engine::server::protocol::{decode, encode};

use super::ProcessLog;
use super::cleanup::{self, ChannelId};
use super::private_folder::PrivateFolder;

#[derive(Debug)]
pub struct Channel {
    file: File,
    /// The address of the mapped header.
    header: usize,
    inode: u64,
    layout: Layout,
    private_folder: Option<PrivateFolder>,
}

impl Channel {
    /// `options` are bits from [`layout::option`]. Without a job, the environment says what to run.
    pub fn new(options: u32, job: Option<&Job>) -> Result<Channel> {
        let channel = Channel::map().context("cannot make the memory file that is shared with the program")?;
        channel.header().magic.store(layout::MAGIC, Relaxed);
        channel.header().size_limit.store(channel.layout.limit, Relaxed);
        channel.header().options.store(options, Relaxed);
        if let Some(job) = job.map(encode) {
            ensure!(
                job.len() as u64 <= channel.layout.job_capacity(),
                "the schedule is too long to pass to the program"
            );
            channel.file.write_all_at(&job, layout::JOB_OFFSET).context("cannot pass the schedule to the program")?;
            channel.header().job_length.store(job.len() as u32, Relaxed);
        }
        Ok(channel)
    }

    fn map() -> Result<Channel> {
        let file = memory_file(&CString::new(cleanup::channel_name())?)?;
        let layout = Layout { limit: file_size_limit() };
        ensure!(layout.limit >= Layout::LEAST_LIMIT, "`ulimit -f` must allow {} MiB", Layout::LEAST_LIMIT >> 20);
        file.set_len(layout.file_size())?;
        let inode = file.metadata()?.ino();
        let (length, access) = (layout::HEADER_SIZE as usize, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the descriptor is ours, and the kernel picks an unused address for the mapping.
        let header = unsafe {
            // A program that truncated the file would crash us.
            libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, libc::F_SEAL_SHRINK);
            libc::mmap(ptr::null_mut(), length, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        ensure!(header != libc::MAP_FAILED, io::Error::last_os_error());
        Ok(Channel { file, header: header as usize, inode, layout, private_folder: None })
    }

    pub(super) fn with_private_folder(mut self) -> Result<Channel> {
        self.private_folder = Some(PrivateFolder::new()?);
        Ok(self)
    }

    pub(super) fn allotment(&self) -> Option<OsString> {
        self.private_folder.as_ref().map(PrivateFolder::allotment)
    }

    /// The name by which any process opens it, whatever descriptors that process has closed. Slashes pad the name,
    /// since the length of the environment decides the addresses in the main stack, on which all workers must agree.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{:/>7}", process::id(), self.file.as_raw_fd())
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the mapping lasts as long as `self`, and holds only atomics, for which any bytes are valid.
        unsafe { &*(self.header as *const Header) }
    }

    pub(super) fn id(&self) -> ChannelId {
        ChannelId(self.inode)
    }

    /// Once the first process has ended: whether the run still goes on after a short wait.
    pub(super) fn await_descendants(&self, heartbeat: &mut Heartbeat) -> bool {
        heartbeat.goes_on(self.header(), |word, expected, nanoseconds| {
            let limit = libc::timespec { tv_sec: 0, tv_nsec: nanoseconds as _ };
            // SAFETY: the kernel only reads the word and the time.
            unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, expected, &raw const limit) };
        })
    }

    pub(super) fn slots_taken(&self) -> u32 {
        let has_process_log = self.header().flags.load(Relaxed) & layout::fact::PROCESS_LOG != 0;
        let least = if has_process_log { layout::PROCESS_LOG_SLOT + 1 } else { 0 };
        self.header().slots_taken.load(Relaxed).clamp(least, self.layout.slots())
    }

    /// What a process left in its slot. The program could write there too, so nothing is trusted.
    pub(super) fn process(&self, slot: u32) -> io::Result<ProcessLog> {
        let path = self.bytes(self.layout.slot(slot).offset, layout::SLOT_PATH_CAPACITY)?;
        let path = String::from_utf8_lossy(path.split(|&byte| byte == 0).next().unwrap_or_default());
        let path = path.split('.').map_while(|number| number.parse().ok()).collect();
        let path = if slot == layout::PROCESS_LOG_SLOT { ALL_PROCESSES.into() } else { path };
        Ok(ProcessLog { path, report: self.report(slot)?, events: self.events(slot)? })
    }

    fn report(&self, slot: u32) -> io::Result<Option<Report>> {
        let slot = self.layout.slot(slot);
        let at = slot.offset + layout::SLOT_REPORT_OFFSET;
        let mut length = [0; 4];
        self.file.read_exact_at(&mut length, at)?;
        let length = u64::from(u32::from_le_bytes(length)).min(slot.log_offset() - layout::SLOT_REPORT_OFFSET);
        Ok(decode(&self.bytes(at + 4, length)?))
    }

    pub(super) fn events(&self, slot: u32) -> io::Result<Vec<Event>> {
        let slot = self.layout.slot(slot);
        let log = slot.offset + slot.log_offset();
        let mut events = Vec::new();
        while events.len() < slot.log_capacity() {
            let known = events.len();
            events.resize((known + known.clamp(128, 1 << 16)).min(slot.log_capacity()), Event::default());
            let more = &mut events[known..];
            self.file.read_exact_at(bytemuck::cast_slice_mut(more), log + (known * size_of::<Event>()) as u64)?;
            if let Some(end) = more.iter().position(|event| event.tag == tag::END) {
                events.truncate(known + end);
                break;
            }
        }
        Ok(events)
    }

    fn bytes(&self, at: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, at).map(|()| bytes)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no reference to it outlives `self`.
        unsafe { libc::munmap(self.header as *mut _, layout::HEADER_SIZE as usize) };
    }
}

/// The size past which a file brings `SIGXFSZ`.
fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

/// A file that needs no disk, and that nothing can leave behind.
pub(super) fn memory_file(name: &CStr) -> io::Result<File> {
    // SAFETY: the name ends with a zero byte.
    match unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}
