//! The descriptors that the program opens before the snapshot, and putting them back after each run.

use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::{c_int, c_long};

use super::calls::own_process_file;
use super::journal::{Journal, descriptors_made, only_moves_data};
use crate::sys::syscall::{self, check};
use crate::sys::syscalls::{self, Arg, Effect, Family, Syscall};

/// An open file, with a spare descriptor that outlasts a run which closes it.
struct File {
    fd: c_int,
    spare: c_int,
    descriptor_flags: c_int,
    status_flags: c_int,
    offset: isize,
    is_used: bool,
}

impl File {
    /// Makes the descriptor as it was at the snapshot, as a copy of `source`.
    fn restore_from(&self, source: c_int) -> Result<(), c_int> {
        // This closes the descriptor if it is open, which releases the run's POSIX locks on the file.
        syscall::duplicate_onto(source, self.fd, self.descriptor_flags)?;
        // SAFETY: no pointers.
        unsafe {
            raw_syscall!(libc::SYS_lseek, self.fd, self.offset, libc::SEEK_SET);
            raw_syscall!(libc::SYS_fcntl, self.fd, libc::F_SETFL, self.status_flags);
        }
        Ok(())
    }

    /// Gives the open descriptor a description that it does not share with the spare, so that closing it releases its locks.
    fn reopen(&self) -> Result<(), c_int> {
        let path = CString::new(format!("/proc/self/fd/{}", self.spare)).expect("a number has no zero byte");
        let fresh = syscall::open(&path, self.status_flags & !(libc::O_NOFOLLOW | libc::O_TMPFILE))?;
        let result = self.restore_from(fresh);
        syscall::close(fresh);
        result
    }
}

/// What a run has done to the journal's objects.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum JournalUse {
    #[default]
    Nothing,
    MovedData,
    Changed,
}

#[derive(Default)]
pub struct Prefix {
    /// Until the snapshot: the descriptors that `open` gave.
    opened: Vec<c_int>,
    files: Vec<File>,
    journal: Journal,
    journal_use: JournalUse,
    /// [`Journal::is_idle`] at the snapshot.
    was_journal_idle: bool,
    /// A run has copied the descriptor of a file, so any of its own may stand for that.
    is_file_duplicated: bool,
    /// The prefix has copied the descriptor of a file.
    has_duplicates: bool,
    /// A run has wanted to lock a file's description, so the files are opened again for each run.
    has_locks: bool,
    /// The program has learnt something that a forked run would find untrue, such as its process id.
    pub knows_its_process: bool,
}

/// A lock that belongs to an open file description, which the spare descriptor would keep held.
fn locks_a_description(number: c_long, args: &[usize; 6]) -> bool {
    number == libc::SYS_flock
        || number == libc::SYS_fcntl && matches!(args[1] as c_int, libc::F_OFD_SETLK | libc::F_OFD_SETLKW)
}

fn descriptors(row: &Syscall, args: &[usize; 6]) -> impl Iterator<Item = c_int> {
    row.positions(Arg::Fd).map(|index| args[index] as c_int)
}

impl Prefix {
    /// Whether a call that a run could undo may also come before the snapshot.
    pub fn can_precede_snapshot(&self, number: c_long, args: &[usize; 6]) -> bool {
        let row = syscalls::describe(number, args);
        let is_on_journal = descriptors(row, args).any(|fd| self.journal.holds(fd));
        let locks = number == libc::SYS_flock || number == libc::SYS_fcntl && row.is_scheduling_point();
        match row.effect {
            // It is neither a file with a name nor an object that the journal can make again.
            _ if number == libc::SYS_memfd_create => false,
            Effect::Nothing | Effect::VaryingAnswer => true,
            Effect::NewDescriptor | Effect::NewPair(_) => self.journal.can_record(number, args),
            _ if is_on_journal => self.journal.can_record(number, args),
            _ => !locks,
        }
    }

    /// Records a call before the snapshot, which has succeeded.
    pub fn note(&mut self, number: c_long, args: &[usize; 6], result: usize) {
        let row = syscalls::describe(number, args);
        let is_on_journal = descriptors(row, args).any(|fd| self.journal.holds(fd));
        self.has_duplicates |= row.effect == Effect::Duplicates && !is_on_journal;
        self.knows_its_process |= own_process_file(number, args).is_some();
        match row.effect {
            Effect::Nothing | Effect::Setting => {}
            _ if row.family == Family::Process => {}
            Effect::VaryingAnswer => self.knows_its_process |= !row.can_block(),
            Effect::NewDescriptor | Effect::NewPair(_) => self.journal.record(number, args, result),
            _ if is_on_journal => self.journal.record(number, args, result),
            Effect::Closes => self.opened.retain(|&fd| fd != args[0] as c_int),
            _ => self.opened.extend(descriptors_made(row, args, result)),
        }
    }

    /// Notes how each file stands at the snapshot. Spare descriptors are numbered from `first_spare`.
    /// False if something is open that a run could change unseen, and that cannot be put back.
    pub fn end(&mut self, first_spare: c_int) -> bool {
        self.was_journal_idle = self.journal.is_idle();
        self.opened.sort_unstable();
        self.opened.dedup();
        for fd in core::mem::take(&mut self.opened) {
            // SAFETY: no pointers.
            let (spare, offset) = unsafe {
                (
                    check(raw_syscall!(libc::SYS_fcntl, fd, libc::F_DUPFD_CLOEXEC, first_spare)),
                    raw_syscall!(libc::SYS_lseek, fd, 0, libc::SEEK_CUR),
                )
            };
            // What cannot seek is a FIFO or a terminal.
            let (Ok(spare), Some(status_flags), 0..) = (spare, syscall::status_flags(fd), offset) else { return false };
            let descriptor_flags = syscall::descriptor_flags(fd);
            self.files.push(File { fd, spare: spare as c_int, descriptor_flags, status_flags, offset, is_used: false });
        }
        true
    }

    /// Whether a run may be made in a fork. The worker's own copies of the journal's descriptors would keep pipes open.
    pub fn allows_forks(&self) -> bool {
        !self.knows_its_process && self.journal.is_empty() && !self.may_share_descriptions()
    }

    /// Opening the files again would then give each copy an offset of its own.
    fn may_share_descriptions(&self) -> bool {
        self.has_duplicates && self.files.len() > 1
    }

    /// In a forked run, whose locks must not outlast it in the worker's descriptors. A file that fails stays shared.
    pub fn reopen_files(&self) {
        self.files.iter().for_each(|file| _ = file.reopen());
    }

    /// The journal would miss what a child does to its pipes and sockets.
    pub fn allows_children(&self) -> bool {
        self.journal.is_empty()
    }

    /// Whether `fd` is one that the program opened before the snapshot.
    #[inline]
    pub fn holds(&self, fd: c_int) -> bool {
        self.opened.contains(&fd) || self.journal.holds(fd) || self.files.iter().any(|file| file.fd == fd)
    }

    /// The spare descriptors, which the program must not see.
    pub fn spares(&self) -> impl Iterator<Item = c_int> {
        self.files.iter().map(|file| file.spare)
    }

    /// A run is about to make this call. False if that could not be undone.
    #[inline]
    pub fn admit(&mut self, number: c_long, args: &[usize; 6]) -> bool {
        let row = syscalls::describe(number, args);
        if self.journal.is_empty() && self.files.is_empty()
            || matches!(row.effect, Effect::Nothing | Effect::VaryingAnswer)
        {
            return true;
        }
        let may_name_a_port =
            || row.args.iter().any(|kind| matches!(kind, Arg::Address | Arg::Message(_) | Arg::Messages(_)));
        if may_name_a_port() && self.journal.has_ports() {
            self.journal_use = self.journal_use.max(JournalUse::MovedData);
        }
        let mut is_on_file = self.is_file_duplicated;
        for fd in descriptors(row, args) {
            if self.journal.holds(fd) {
                let kind = if only_moves_data(number, args) { JournalUse::MovedData } else { JournalUse::Changed };
                self.journal_use = self.journal_use.max(kind);
            }
            if let Some(file) = self.files.iter_mut().find(|file| file.fd == fd) {
                (file.is_used, is_on_file) = (true, true);
                self.is_file_duplicated |= row.effect == Effect::Duplicates;
            }
        }
        let needs_own_description = is_on_file && locks_a_description(number, args);
        !needs_own_description || core::mem::replace(&mut self.has_locks, true)
    }

    /// A forked run may have moved any file's offset.
    pub fn assume_all_used(&mut self) {
        self.files.iter_mut().for_each(|file| file.is_used = true);
    }

    #[inline]
    pub fn is_untouched(&self) -> bool {
        self.journal_use == JournalUse::Nothing && self.files.iter().all(|file| !file.is_used)
    }

    /// Puts back what the run has used, once the run's own descriptors are closed.
    #[inline]
    pub fn restore(&mut self) -> Result<(), c_int> {
        if self.is_untouched() { Ok(()) } else { self.restore_used() }
    }

    #[inline(never)]
    fn restore_used(&mut self) -> Result<(), c_int> {
        self.is_file_duplicated = false;
        let is_as_before = match core::mem::take(&mut self.journal_use) {
            JournalUse::Nothing => true,
            JournalUse::MovedData => self.was_journal_idle && self.journal.is_idle(),
            JournalUse::Changed => false,
        };
        if !is_as_before {
            for file in self.files.iter_mut().filter(|file| self.journal.overwrites(file.fd)) {
                syscall::close(file.fd);
                file.is_used = true;
            }
            self.journal.repeat()?;
        }
        for file in self.files.iter_mut().filter(|file| file.is_used) {
            file.is_used = false;
            file.restore_from(file.spare)?;
            if self.has_locks {
                file.reopen()?;
            }
        }
        Ok(())
    }
}
