//! Ports. Sockets are the kernel's own, but each port that the program binds stands for another, which no other
//! worker uses.

use alloc::format;
use core::ffi::c_int;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::isolation::RESERVED_PORTS;

use super::Request;
use super::descriptors::{self, Kind};
use super::folder::Folder;
use super::host::{self, Fd, Result};
use super::records::{Key, Subject};
use super::sockets::Address;
use crate::cx::Cx;
use crate::sys::syscall::{self, check};

/// What the program gets when it asks for any port. They lie within the kernel's usual range.
const SHOWN_PORTS: Range<u32> = 32_768..61_000;
const FIRST_SHOWN_PORT: u32 = 47_001;

/// The words of the record for a port that the program knows.
const REAL: usize = 0;
const IS_OUTSIDE: usize = 1;

impl Address {
    pub fn internet(&self) -> Option<(IpAddr, u16)> {
        let bytes = self.bytes();
        let host = match self.family() {
            libc::AF_INET if bytes.len() >= size_of::<libc::sockaddr_in>() => {
                Ipv4Addr::from(*bytes[4..].first_chunk::<4>()?).into()
            }
            libc::AF_INET6 => Ipv6Addr::from(*bytes.get(8..)?.first_chunk::<16>()?).to_canonical(),
            _ => return None,
        };
        Some((host, u16::from_be_bytes([bytes[2], bytes[3]])))
    }

    fn with_port(mut self, port: u16) -> Address {
        self.bytes_mut()[2..4].copy_from_slice(&port.to_be_bytes());
        self
    }

    /// Whether it is an address of this machine, which the kernel tells by letting a socket have it.
    fn is_local(&self) -> bool {
        let (any_port, kind) = (self.with_port(0), libc::SOCK_DGRAM | libc::SOCK_CLOEXEC);
        host::plain(libc::SYS_socket, [self.family() as isize, kind as isize, 0]).is_ok_and(|fd| {
            let probe = Fd(fd as c_int);
            // SAFETY: the kernel reads within the address.
            unsafe { raw_syscall!(libc::SYS_bind, probe.0, any_port.address(), any_port.length()) == 0 }
        })
    }
}

fn is_loopback(host: IpAddr) -> bool {
    host.is_loopback() || host.is_unspecified()
}

fn shown_record(folder: &Folder, port: u16) -> Option<[i64; 6]> {
    folder.records.get(Subject::ShownPort.of_numbers(port.into(), 0))
}

fn shown_port(folder: &Folder, real: u16) -> Option<u16> {
    folder.records.get(Subject::RealPort.of_numbers(real.into(), 0)).map(|words| words[0] as u16)
}

fn pair(folder: &Folder, shown: u16, words: &[i64]) {
    folder.add(Subject::RealPort.of_numbers(words[REAL] as u64, 0), &[shown.into()]);
    folder.add(Subject::ShownPort.of_numbers(shown.into(), 0), words);
}

/// The same ports in every run. Once all have been shown they come round again, as the kernel's do.
fn new_shown_port(folder: &Folder) -> u16 {
    let span = SHOWN_PORTS.len() as u32;
    loop {
        let count = folder.shared.ports_shown.fetch_add(1, Relaxed);
        let port = (SHOWN_PORTS.start + (FIRST_SHOWN_PORT - SHOWN_PORTS.start + count) % span) as u16;
        if count >= span || shown_record(folder, port).is_none() {
            return port;
        }
    }
}

/// Where a connection or a datagram has to go. None if the address is outside the run.
pub fn destination(folder: &Folder, address: Address) -> Option<Address> {
    let (host, port) = address.internet()?;
    match shown_record(folder, port) {
        Some(words) if words[IS_OUTSIDE] == 0 && (is_loopback(host) || address.is_local()) => {
            Some(address.with_port(words[REAL] as u16))
        }
        None if is_loopback(host) && shown_port(folder, port).is_none() => {
            // Answers from there must show the port that the program wrote to.
            pair(folder, port, &[port.into(), 1]);
            None
        }
        _ => None,
    }
}

/// The record of a real port that is kept for `port`, which the run has yet to bind.
fn awaited_key(port: u16) -> Key {
    Subject::ShownPort.of_numbers(port.into(), 1)
}

fn has_datagram_socket(port: u16) -> bool {
    let ending = format!(":{port:04X}");
    [c"/proc/net/udp", c"/proc/net/udp6"].into_iter().any(|table| {
        let table = syscall::read_file(table, 1 << 26).unwrap_or_default();
        let mut rows = str::from_utf8(&table).unwrap_or_default().lines();
        rows.any(|row| row.split_ascii_whitespace().nth(1).is_some_and(|local| local.ends_with(&ending)))
    })
}

/// A datagram socket may connect to a port before the run binds it. None if an outside process has that port.
pub fn awaited_destination(folder: &Folder, address: Address) -> Option<Address> {
    let (_, port) = address.internet().filter(|&(host, port)| is_loopback(host) && port != 0)?;
    if let Some(words) = folder.records.get(awaited_key(port)) {
        return Some(address.with_port(words[REAL] as u16));
    }
    if folder.first_port == 0 || has_datagram_socket(port) {
        return None;
    }
    let real = (folder.first_port..folder.first_port + RESERVED_PORTS).find(|&it| shown_port(folder, it).is_none())?;
    folder.add(Subject::RealPort.of_numbers(real.into(), 0), &[port.into()]);
    folder.add(awaited_key(port), &[real.into()]);
    Some(address.with_port(real))
}

/// What the program sees for an address that the kernel gives.
pub fn shown(folder: &Folder, address: Address) -> Address {
    let Some((host, real)) = address.internet().filter(|&(_, port)| port != 0) else { return address };
    match shown_port(folder, real) {
        Some(port) if is_loopback(host) || address.is_local() => address.with_port(port),
        // The kernel has chosen it, and it might be one that the program uses for something else.
        None if is_loopback(host) => {
            let port = new_shown_port(folder);
            pair(folder, port, &[real.into()]);
            address.with_port(port)
        }
        _ => address,
    }
}

/// Connections of earlier runs linger on a reserved port, and must not keep a TCP socket from it.
fn overlook_lingering(fd: c_int) {
    let on: c_int = 1;
    if host::is_stream(fd) {
        // SAFETY: the kernel reads one integer.
        unsafe {
            raw_syscall!(
                libc::SYS_setsockopt,
                fd,
                libc::SOL_SOCKET,
                libc::SO_REUSEADDR,
                &raw const on,
                size_of_val(&on)
            )
        };
    }
}

fn own_port(fd: c_int) -> Result<u16> {
    let mut own = Address::room();
    // SAFETY: the kernel writes at most the address's length, and then that.
    check(unsafe { raw_syscall!(libc::SYS_getsockname, fd, own.address_mut(), own.length_address()) })?;
    own.internet().map(|(_, port)| port).ok_or(libc::EINVAL)
}

/// Whether a socket of this process keeps others from `port`. An accepted one shows its port even after it has given that up.
fn is_held(cx: &mut Cx, folder: &Folder, port: u16) -> Result<bool> {
    const DISCONNECTED: i16 = libc::POLLHUP | libc::POLLRDHUP;
    let is_disconnected = |fd| {
        let mut watched = [libc::pollfd { fd, events: DISCONNECTED, revents: 0 }];
        syscall::poll(&mut watched, 0).is_ok() && watched[0].revents & DISCONNECTED == DISCONNECTED
    };
    let mut sockets = host::open_files()?.into_iter().map(|(fd, _)| fd).filter(|&fd| own_port(fd) == Ok(port));
    Ok(sockets.any(|fd| descriptors::kind(cx, folder, fd) != Kind::Accepted || !is_disconnected(fd)))
}

pub fn bind(cx: &mut Cx, request: Request, address: Address, wanted: u16) -> Result<usize> {
    let (folder, fd) = (request.folder, request.args[0] as c_int);
    let bind_to = |cx: &mut Cx, port| {
        let real = address.with_port(port);
        request.with(1, real.address()).try_privately(cx)
    };
    if let Some(words) = shown_record(folder, wanted).filter(|words| words[IS_OUTSIDE] == 0) {
        let real = words[REAL] as u16;
        // Its own connections will linger too, and one without the option would keep the port from later runs.
        return bind_to(cx, real).inspect(|_| overlook_lingering(fd)).or_else(|error| {
            if error != libc::EADDRINUSE || is_held(cx, folder, real)? {
                return Err(error);
            }
            overlook_lingering(fd);
            bind_to(cx, real)
        });
    }
    overlook_lingering(fd);
    if let Some(words) = folder.records.get(awaited_key(wanted)) {
        return bind_to(cx, words[REAL] as u16).inspect(|_| pair(folder, wanted, &words));
    }
    // Taking turns spreads the lingering connections, of which each port can have only so many.
    let turn = folder.shared.ports_tried.fetch_add(1, Relaxed) as u16 % RESERVED_PORTS;
    let reserved = (0..RESERVED_PORTS).map(|index| folder.first_port + (turn + index) % RESERVED_PORTS);
    let mut free = reserved.filter(|&port| folder.first_port != 0 && shown_port(folder, port).is_none());
    let real =
        match free.find_map(|port| Some(bind_to(cx, port).map(|_| port)).filter(|&it| it != Err(libc::EADDRINUSE))) {
            Some(bound) => bound?,
            None => bind_to(cx, 0).and_then(|_| own_port(fd))?,
        };
    let port = if wanted == 0 { new_shown_port(folder) } else { wanted };
    pair(folder, port, &[real.into()]);
    Ok(0)
}
