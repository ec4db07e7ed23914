//! The threads as `/proc` shows them. The kernel knows one thread, whose files stand in for those of all.
//!
//! We list the threads in `task`, and put each one's id, name and state into its `comm`, `stat` and `status`.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ffi::c_int;
use core::mem::offset_of;

use unthread_engine::model::ThreadId;

use super::kernel::{self, to_kernel};
use super::table::{self, Kind};
use super::{emulated, transfer};
use crate::cx::Cx;
use crate::sched::{me, task, virtual_inputs};
use crate::sys::call::Call;
use crate::sys::syscall::{check, failure, process_id};
use crate::sys::syscalls::{Access, Arg, Effect};
use crate::sys::user::{self, User};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Node {
    /// The folder `task`.
    Threads,
    Folder(ThreadId),
    Comm(ThreadId),
    Stat(ThreadId),
    Status(ThreadId),
}

/// An open node.
pub struct Open {
    node: Node,
    /// A file's text, as it was at the latest read from its start.
    text: Vec<u8>,
}

fn node_of(cx: &Cx, fd: c_int) -> Option<Node> {
    if let Kind::Proc(open) = &cx.descriptors.known(fd)?.kind { Some(open.node) } else { None }
}

/// Splits off the first component of a path.
fn first_component(mut path: &[u8]) -> (&[u8], &[u8]) {
    loop {
        let end = path.iter().position(|&byte| byte == b'/');
        let (first, rest) = end.map_or((path, &[][..]), |end| (&path[..end], &path[end + 1..]));
        if !matches!(first, b"" | b".") || rest.is_empty() {
            return (if first == b"." { &[] } else { first }, rest);
        }
        path = rest;
    }
}

/// Follows a path into this process's folders. Gives the node that it names if any,
/// and another path for the kernel if it has a thread id that the kernel does not know.
fn resolve(cx: &Cx, directory: c_int, path: &[u8]) -> Option<(Option<Node>, Option<Vec<u8>>)> {
    let (mut node, mut rest) = match path.strip_prefix(b"/proc/") {
        Some(rest) => (None, rest),
        None if path.starts_with(b"/") => return None,
        None => (Some(node_of(cx, directory)?), path),
    };
    let (leader, mut for_kernel) = (virtual_inputs::leader(cx), None);
    loop {
        let name;
        (name, rest) = first_component(rest);
        node = Some(match (node, name) {
            (_, b"") => return Some((node, for_kernel)),
            (None, b"self") => Node::Folder(leader),
            (None, b"thread-self") => Node::Folder(me()),
            (None | Some(Node::Threads), _) => {
                let tid = str::from_utf8(name).ok()?.parse().ok().filter(|&tid| tid > 0)?;
                let thread = virtual_inputs::thread_with_tid(cx, tid).or((tid == process_id()).then_some(leader))?;
                if thread != leader {
                    let is_task = first_component(rest).0 == b"task";
                    let folder: &[u8] = if is_task { b"/proc/self/" } else { b"/proc/thread-self/" };
                    for_kernel = Some([folder, rest, b"\0"].concat());
                }
                Node::Folder(thread)
            }
            (Some(Node::Folder(_)), b"task") => Node::Threads,
            (Some(Node::Folder(thread)), b"comm") => Node::Comm(thread),
            (Some(Node::Folder(thread)), b"stat") => Node::Stat(thread),
            (Some(Node::Folder(thread)), b"status") => Node::Status(thread),
            _ => return Some((None, Some(for_kernel?))),
        });
    }
}

/// Carries out a call that opens, inspects or lists something of this process in `/proc`. None for any other call.
pub fn handle(cx: &mut Cx, call: &Call) -> Option<isize> {
    let row = call.describe();
    let (node, result) = match call.number {
        libc::SYS_getdents64 => return (node_of(cx, call.int(0))? == Node::Threads).then(|| list_threads(cx, call)),
        libc::SYS_fstat => (Some(node_of(cx, call.int(0))?), to_kernel(cx, call)),
        _ => {
            let path = row.paths(call.number, &call.args).next()?;
            let text = user::text_if_readable(call.args[path.index])?;
            if text == b"/proc/thread-self" && matches!(call.number, libc::SYS_readlink | libc::SYS_readlinkat) {
                let [process, thread] = [virtual_inputs::leader(cx), me()].map(|id| virtual_inputs::tid(cx, id));
                return Some(emulated::answer(call, format!("{process}/task/{thread}").as_bytes()));
            }
            let (node, for_kernel) = resolve(cx, path.directory, text)?;
            let address = for_kernel.as_ref().map_or(call.args[path.index], |path| path.as_ptr() as usize);
            (node, to_kernel(cx, &call.with(path.index, address)))
        }
    };
    match node {
        _ if result < 0 => {}
        Some(node) if row.effect == Effect::Opens => {
            table::add(cx, result as c_int, Kind::Proc(Open { node, text: Vec::new() }));
        }
        None if row.effect == Effect::Opens => table::forget(cx, result as c_int),
        Some(Node::Threads) => count_links(cx, call),
        _ => {}
    }
    Some(result)
}

/// The threads that the kernel would list: the first stays until the process ends.
fn listed(cx: &mut Cx) -> Vec<ThreadId> {
    let (mut threads, leader) = (task::living(cx), virtual_inputs::leader(cx));
    if !threads.contains(&leader) {
        threads.insert(0, leader);
    }
    threads
}

/// Programs count threads by the links of `task`, which the result of a `stat` has.
fn count_links(cx: &mut Cx, call: &Call) {
    let links = 2 + listed(cx).len();
    let status = |size: usize| call.describe().positions(Arg::Struct(Access::Write, size as u16)).next();
    if let Some(index) = status(size_of::<libc::stat>()) {
        call.pointer::<u8>(index).field(offset_of!(libc::stat, st_nlink)).write(links as libc::nlink_t);
    } else if let Some(index) = status(size_of::<libc::statx>()) {
        call.pointer::<u8>(index).field(offset_of!(libc::statx, stx_nlink)).write(links as u32);
    }
}

fn seek(cx: &mut Cx, fd: c_int, offset: usize, whence: c_int) -> usize {
    kernel::call(cx, libc::SYS_lseek, [fd as usize, offset, whence as usize, 0, 0, 0]).max(0) as usize
}

/// `getdents64`. The real descriptor keeps the position, which for a thread is its number after the two dots.
fn list_threads(cx: &mut Cx, call: &Call) -> isize {
    const NAME: usize = offset_of!(libc::dirent64, d_name);
    let (start, room) = (seek(cx, call.int(0), 0, libc::SEEK_CUR), call.args[2] as u32 as usize);
    let mut entries = alloc::vec![(0, String::from(".")), (1, String::from(".."))];
    entries.extend(listed(cx).into_iter().map(|id| (2 + id.index(), virtual_inputs::tid(cx, id).to_string())));
    entries.sort_unstable_by_key(|&(position, _)| position);
    let (mut bytes, mut next) = (Vec::new(), start);
    for (position, name) in entries.into_iter().filter(|&(position, _)| position >= start) {
        let (length, before) = ((NAME + name.len() + 1).next_multiple_of(8), bytes.len());
        if before + length > room && before == 0 {
            return failure(libc::EINVAL);
        } else if before + length > room {
            break;
        }
        next = position + 1;
        // The inode number and the position of the next entry.
        bytes.extend([next as u64; 2].iter().flat_map(|word| word.to_ne_bytes()));
        bytes.extend((length as u16).to_ne_bytes().into_iter().chain([libc::DT_DIR]).chain(name.bytes()));
        bytes.resize(before + length, 0);
    }
    seek(cx, call.int(0), next, libc::SEEK_SET);
    emulated::answer(call, &bytes)
}

/// Reads an open node at `offset`, or with None at the descriptor's own.
pub fn read(cx: &mut Cx, call: &Call, offset: Option<usize>) -> isize {
    let fd = call.int(0);
    let start = offset.unwrap_or_else(|| seek(cx, fd, 0, libc::SEEK_CUR));
    let fresh = match node_of(cx, fd).filter(|_| start == 0).map(|node| text_of(cx, fd, node)).transpose() {
        Ok(fresh) => fresh,
        Err(error) => return failure(error),
    };
    let Some(Kind::Proc(open)) = cx.descriptors.known_mut(fd).map(|it| &mut it.kind) else {
        return failure(libc::EBADF);
    };
    fresh.into_iter().for_each(|text| open.text = text);
    let result = emulated::answer(call, open.text.get(start..).unwrap_or_default());
    if result > 0 && offset.is_none() {
        seek(cx, fd, start + result as usize, libc::SEEK_SET);
    }
    result
}

/// A write to `comm` names the thread.
pub fn write(cx: &mut Cx, call: &Call) -> isize {
    let (Some(Node::Comm(thread)), Some(&part)) = (node_of(cx, call.int(0)), transfer::parts(call, 0).first()) else {
        return to_kernel(cx, call);
    };
    if !user::is_readable(part.iov_base as usize, part.iov_len) {
        return failure(libc::EFAULT);
    }
    // SAFETY: the program has passed it to the system call, and it can be read.
    task::set_name(cx, thread, unsafe { User::at(part.iov_base as usize) }.bytes(part.iov_len));
    part.iov_len as isize
}

/// What differs between threads in `stat` and `status`.
struct Facts {
    tid: c_int,
    name: String,
    /// As `status` has it. `stat` has the first letter.
    state: &'static str,
    nice: c_int,
    blocked: u64,
    threads: usize,
}

fn text_of(cx: &mut Cx, fd: c_int, node: Node) -> Result<Vec<u8>, c_int> {
    let mut real = alloc::vec![0; 16 << 10];
    let length =
        check(kernel::call(cx, libc::SYS_pread64, [fd as usize, real.as_mut_ptr() as usize, real.len(), 0, 0, 0]))?;
    let real = String::from_utf8_lossy(&real[..length]);
    let (Node::Comm(thread) | Node::Stat(thread) | Node::Status(thread)) = node else { return Err(libc::EISDIR) };
    let name = virtual_inputs::name(cx, thread);
    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
    let state = match &cx.model.threads[thread] {
        it if it.finished && thread != virtual_inputs::leader(cx) => return Err(libc::ESRCH),
        it if it.finished => "Z (zombie)",
        _ if thread == me() || cx.model.threads.is_ready(thread) => "R (running)",
        _ => "S (sleeping)",
    };
    let facts = Facts {
        tid: virtual_inputs::tid(cx, thread),
        name: String::from_utf8_lossy(name).into(),
        state,
        nice: virtual_inputs::nice(cx, thread),
        blocked: cx.tasks[thread].signals.mask,
        threads: listed(cx).len(),
    };
    Ok(match node {
        Node::Stat(_) => facts.put_in_stat(&real).into(),
        Node::Status(_) => facts.put_in_status(&real).into(),
        _ => [name, b"\n"].concat(),
    })
}

impl Facts {
    fn put_in_stat(&self, real: &str) -> String {
        let after_name = real.rsplit_once(") ").map_or("", |(_, fields)| fields);
        // Numbered as in proc(5).
        let fields = after_name.split(' ').zip(3..).map(|(real, number)| match number {
            3 => format!(" {}", &self.state[..1]),
            18 => format!(" {}", 20 + self.nice),
            19 => format!(" {}", self.nice),
            20 => format!(" {}", self.threads),
            _ => format!(" {real}"),
        });
        format!("{} ({}){}", self.tid, self.name, fields.collect::<String>())
    }

    fn put_in_status(&self, real: &str) -> String {
        let change = |line: &str| match line.split(':').next() {
            Some("Name") => format!("Name:\t{}\n", self.name),
            Some("State") => format!("State:\t{}\n", self.state),
            Some(key @ ("Pid" | "NSpid")) => format!("{key}:\t{}\n", self.tid),
            Some("Threads") => format!("Threads:\t{}\n", self.threads),
            Some("SigBlk") => format!("SigBlk:\t{:016x}\n", self.blocked),
            _ => format!("{line}\n"),
        };
        real.lines().map(change).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn components_skip_dots_and_slashes() {
        assert_eq!(first_component(b".//task/7"), (&b"task"[..], &b"7"[..]));
        assert_eq!(first_component(b"./."), (&b""[..], &b""[..]));
    }

    #[test]
    fn a_threads_facts_replace_the_kernels() {
        let facts = Facts { tid: 9, name: "a) b".into(), state: "S (sleeping)", nice: 5, blocked: 2, threads: 3 };
        let real = "1 (x) y) R 4 5 6 7 8 9 10 11 12 13 14 15 16 17 20 0 1 21\n";
        assert_eq!(facts.put_in_stat(real), "9 (a) b) S 4 5 6 7 8 9 10 11 12 13 14 15 16 17 25 5 3 21\n");
        assert_eq!(facts.put_in_status("Tgid:\t1\nPid:\t1\nThreads:\t1\n"), "Tgid:\t1\nPid:\t9\nThreads:\t3\n");
    }
}
