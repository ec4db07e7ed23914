//! Ensures that no process of a run is left behind.
//!
//! A run is a process group, and is killed as one. A process that leaves its group becomes the driver's child when
//! its parent dies, and is recognised by the channel that it has mapped. If the driver itself is killed, a reaper
//! process, which waits for just that, does the killing, and removes the private folders.

use std::io::{self, PipeWriter, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{LazyLock, OnceLock, RwLock};
use std::time::SystemTime;
use std::{fs, mem, process, ptr};

use anyhow::{Context, Result, anyhow};
use libc::pid_t;
use unthread_engine::format::ending::Ending;

use super::{private_folder, signals};

/// The most process groups that can be alive at once.
pub const MAX_GROUPS: usize = 8192;

type Groups = [AtomicI32; MAX_GROUPS];

static REAPER: OnceLock<io::Result<Reaper>> = OnceLock::new();
/// Held for reading while a new child is not yet listed among the groups, so that no sweep takes that child for an
/// orphan.
static SPAWNING: RwLock<()> = RwLock::new(());

struct Reaper {
    pid: pid_t,
    /// The leaders of the live groups, in memory that the reaper shares.
    groups: &'static Groups,
    /// Children that we had from the start, such as the `tee` of `> >(tee log)`.
    inherited: Vec<pid_t>,
    /// The reaper acts when this end of its pipe closes, which happens when the driver dies.
    _driver_end: PipeWriter,
}

/// The inode of a channel, which shows in the memory map of each process that uses the channel.
#[derive(Clone, Copy, Debug)]
pub(super) struct ChannelId(pub u64);

impl ChannelId {
    /// For a process that runs without the library. No file has this inode.
    pub const NONE: ChannelId = ChannelId(u64::MAX);
}

/// A process group. Dropping it kills its members, and the processes that have left it.
pub(super) struct Group {
    leader: pid_t,
    entry: Option<&'static AtomicI32>,
    channel: ChannelId,
    status: Option<i32>,
}

impl Group {
    /// Starts a child as the leader of a new group.
    pub fn spawn(command: &mut Command, channel: ChannelId) -> io::Result<Group> {
        let _unlisted = SPAWNING.read();
        let leader = command.process_group(0).spawn()?.id().cast_signed();
        let claim = |entry: &&AtomicI32| entry.compare_exchange(0, leader, SeqCst, SeqCst).is_ok();
        Ok(Group { leader, entry: reaper().and_then(|reaper| reaper.groups.iter().find(claim)), channel, status: None })
    }

    pub fn leader(&self) -> pid_t {
        self.leader
    }

    /// How the leader has ended, if it has. The leader is not reaped, so the rest of the group can be killed later.
    pub fn leader_ending(&self) -> Option<Ending> {
        let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: zeros are a valid `siginfo_t`, in which `waitid` sets the process and its status if it has ended.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            if libc::waitid(libc::P_PID, self.leader as libc::id_t, &mut info, options) != 0 {
                return Some(Ending::Signalled(libc::SIGKILL as u8));
            }
            let ending = if info.si_code == libc::CLD_EXITED { Ending::Exited } else { Ending::Signalled };
            (info.si_pid() != 0).then(|| ending(info.si_status() as u8))
        }
    }

    /// Kills whatever is left, and gives the leader's wait status.
    pub fn end(&mut self) -> i32 {
        if let Some(status) = self.status {
            return status;
        }
        // The leader is not yet reaped, so its number cannot have been reused.
        kill(-self.leader);
        kill(self.leader);
        let status = wait(self.leader, 0).map_or(libc::SIGKILL, |(_, status)| status);
        while wait(-self.leader, 0).is_some() {}
        self.entry.inspect(|entry| entry.store(0, SeqCst));
        sweep(self.channel);
        *self.status.insert(status)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.end();
    }
}

/// The file name of every channel of this driver, which no other driver uses.
pub(super) fn channel_name() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        format!("unthread-{}-{:032x}", process::id(), now.as_nanos())
    });
    &NAME
}

/// Starts the reaper. Call this before starting any child.
pub fn prepare() -> Result<()> {
    let reaper = REAPER.get_or_init(Reaper::start).as_ref();
    reaper.map(drop).map_err(|error| anyhow!("{error}")).context("cannot start a process")
}

/// Ends the reaper. It is the last thing that a command does.
pub fn finish() {
    if let Some(reaper) = reaper() {
        kill(reaper.pid);
        wait(reaper.pid, 0);
    }
}

/// Kills the orphans that have this channel mapped, and theirs in turn, and reaps those that have ended.
pub(super) fn sweep(channel: ChannelId) {
    let Some(reaper) = reaper() else { return };
    let own_group = group_of(0);
    loop {
        let mut killed = Vec::new();
        for pid in children().into_iter().filter(|&pid| !reaper.knows(pid)) {
            if maps_channel(pid, Some(channel)) {
                let group = group_of(pid);
                if group != own_group && !reaper.knows(group) {
                    kill(-group);
                }
                kill(pid);
                killed.push(pid);
            } else if group_of(pid) != own_group {
                let _all_listed = SPAWNING.write();
                if !reaper.knows(pid) {
                    wait(pid, libc::WNOHANG);
                }
            }
        }
        if killed.is_empty() {
            return;
        }
        killed.into_iter().for_each(|pid| _ = wait(pid, 0));
    }
}

/// Kills every process that descends from our runs, when none of them is in use any more.
pub fn kill_descendants() {
    let Some(reaper) = reaper() else { return };
    loop {
        let killed: Vec<_> = children().into_iter().filter(|&pid| !reaper.knows(pid)).collect();
        if killed.is_empty() {
            return;
        }
        for &pid in &killed {
            let group = group_of(pid);
            if group != group_of(0) {
                kill(-group);
            }
            kill(pid);
        }
        // Stop when no child could be killed, since such a child would be listed for ever.
        if killed.into_iter().filter(|&pid| kill(pid) && wait(pid, 0).is_some()).count() == 0 {
            return;
        }
    }
}

impl Reaper {
    fn start() -> io::Result<Reaper> {
        signals::prepare();
        channel_name();
        let inherited = children();
        let (mut watched, driver_end) = io::pipe()?;
        let (access, sharing) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: the new mapping is zeroed, which is valid for atomics, and is never unmapped.
        let groups: &Groups = unsafe {
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
            match libc::mmap(ptr::null_mut(), size_of::<Groups>(), access, sharing, -1, 0) {
                libc::MAP_FAILED => return Err(io::Error::last_os_error()),
                address => &*address.cast(),
            }
        };
        // SAFETY: the child takes no lock but malloc's, which glibc keeps usable, and never returns.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                drop(driver_end);
                detach(watched.as_raw_fd());
                _ = watched.read_to_end(&mut Vec::new());
                kill_orphans(groups);
                private_folder::remove_all();
                // SAFETY: ends this copy of the driver without running any of its exit handlers.
                unsafe { libc::_exit(0) }
            }
            pid => Ok(Reaper { pid, groups, inherited, _driver_end: driver_end }),
        }
    }

    /// Whether this child is accounted for, and so is no orphan: the reaper, an inherited child, or the leader of a
    /// live group.
    fn knows(&self, pid: pid_t) -> bool {
        pid == self.pid || self.inherited.contains(&pid) || self.groups.iter().any(|leader| leader.load(SeqCst) == pid)
    }
}

/// Leaves the driver's process group, to survive a signal to that group, and closes the driver's streams.
fn detach(kept: i32) {
    let names = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: the reaper uses no descriptor but `kept` again, and the name ends with a zero byte.
    unsafe {
        libc::setsid();
        libc::prctl(libc::PR_SET_NAME, c"warden".as_ptr());
        open.into_iter().filter(|&descriptor| descriptor != kept).for_each(|descriptor| _ = libc::close(descriptor));
    }
}

fn kill_orphans(groups: &Groups) {
    groups.iter().map(|leader| leader.load(SeqCst)).filter(|&leader| leader > 0).for_each(|leader| _ = kill(-leader));
    let is_orphan = |&pid: &pid_t| pid != process::id().cast_signed() && maps_channel(pid, None);
    loop {
        // One may have forked while we were looking, so the search goes on until it finds none.
        if processes().filter(is_orphan).filter(|&pid| kill(pid)).count() == 0 {
            return;
        }
    }
}

fn reaper() -> Option<&'static Reaper> {
    REAPER.get()?.as_ref().ok()
}

/// Whether the process has this channel of ours mapped, or any of them.
fn maps_channel(pid: pid_t, channel: Option<ChannelId>) -> bool {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let is_wanted = |line: &str| channel.is_none_or(|channel| line.split(' ').nth(4) == Some(&channel.0.to_string()));
    String::from_utf8_lossy(&maps).lines().any(|line| line.contains(channel_name()) && is_wanted(line))
}

/// The children of the main thread, which is where orphans go.
fn children() -> Vec<pid_t> {
    let own = process::id();
    match fs::read_to_string(format!("/proc/{own}/task/{own}/children")) {
        Ok(list) => list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect(),
        // Not every kernel has that file.
        Err(_) => processes().filter(|&pid| parent_of(pid) == Some(own)).collect(),
    }
}

fn processes() -> impl Iterator<Item = pid_t> {
    fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

fn parent_of(pid: pid_t) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit(')').next()?.split_whitespace().nth(1)?.parse().ok()
}

fn group_of(pid: pid_t) -> pid_t {
    // SAFETY: `getpgid` touches no memory.
    match unsafe { libc::getpgid(pid) } {
        -1 => pid,
        group => group,
    }
}

/// Kills a process, or with a negative number a group.
fn kill(pid: pid_t) -> bool {
    // SAFETY: `kill` touches no memory. The numbers that mean our own group or every process are left out.
    pid.abs() > 1 && unsafe { libc::kill(pid, libc::SIGKILL) } == 0
}

/// Reaps a child, and gives its number and status.
pub(super) fn wait(pid: pid_t, options: i32) -> Option<(pid_t, i32)> {
    let mut status = 0;
    loop {
        // SAFETY: `status` is valid for the write.
        match unsafe { libc::waitpid(pid, &mut status, options) } {
            -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            ..=0 => return None,
            reaped => return Some((reaped, status)),
        }
    }
}
