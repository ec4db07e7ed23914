//! The calls that take or give a socket's address, and the names of Unix sockets.

use alloc::format;
use alloc::vec::Vec;
use core::ffi::c_int;

use libc::{AT_FDCWD, msghdr, socklen_t};
use unthread_engine::format::channel::fact;

use super::descriptors::{self, Kind};
use super::folder::Folder;
use super::host::{self, Fd, Result};
use super::records::{Subject, WORDS};
use super::resolve::{self, LastLink, Side};
use super::{Request, names, ports};
use crate::cx::Cx;
use crate::sched::channel;
use crate::sys::user::{self, User};

const ROOM: usize = size_of::<libc::sockaddr_storage>();
const FAMILY: usize = size_of::<libc::sa_family_t>();
const LONGEST_UNIX_PATH: usize = size_of::<libc::sockaddr_un>() - FAMILY;
/// The kernel knows a private Unix socket by this, and the hash of the address that the program gave it.
const STAND_IN: &str = "unthread-socket-";
const HASH_DIGITS: usize = 16;

/// A `sockaddr` of any family.
#[derive(Clone, Copy)]
pub struct Address {
    bytes: [u8; ROOM],
    length: socklen_t,
}

impl Address {
    /// For the kernel to fill in.
    pub fn room() -> Address {
        Address { bytes: [0; ROOM], length: ROOM as socklen_t }
    }

    pub fn new(bytes: &[u8]) -> Address {
        let mut address = Address { length: bytes.len() as socklen_t, ..Address::room() };
        address.bytes_mut().copy_from_slice(bytes);
        address
    }

    fn unix(name: &[u8]) -> Address {
        Address::new(&[&(libc::AF_UNIX as libc::sa_family_t).to_ne_bytes(), name].concat())
    }

    /// None for one that the kernel will refuse, or that is not there.
    fn given(address: usize, length: usize) -> Option<Address> {
        let length = length as socklen_t as usize;
        let is_valid = address != 0 && (FAMILY..=ROOM).contains(&length) && user::is_readable(address, length);
        // SAFETY: the program has passed it to the system call.
        is_valid.then(|| Address::new(unsafe { User::at(address) }.bytes(length)))
    }

    pub fn length(&self) -> usize {
        (self.length as usize).min(ROOM)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length()]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let length = self.length();
        &mut self.bytes[..length]
    }

    pub fn address(&self) -> usize {
        self.bytes.as_ptr() as usize
    }

    pub fn address_mut(&mut self) -> usize {
        self.bytes.as_mut_ptr() as usize
    }

    pub fn length_address(&mut self) -> usize {
        &raw mut self.length as usize
    }

    pub fn family(&self) -> c_int {
        self.bytes().first_chunk().map_or(libc::AF_UNSPEC, |&family| libc::sa_family_t::from_ne_bytes(family).into())
    }

    /// A path, or an abstract name with its leading zero. None if it has neither, or is too long for the kernel.
    fn unix_name(&self) -> Option<&[u8]> {
        let name = self
            .bytes()
            .get(FAMILY..)
            .filter(|name| self.family() == libc::AF_UNIX && name.len() <= LONGEST_UNIX_PATH)?;
        if *name.first()? == 0 { Some(name) } else { name.split(|&byte| byte == 0).next() }
    }
}

fn name_hash(folder: &Folder, name: &[u8]) -> u64 {
    Subject::SocketName.of_bytes(&[&folder.path, name].concat()).0
}

fn stand_in(hash: u64) -> Vec<u8> {
    format!("{STAND_IN}{hash:0HASH_DIGITS$x}").into_bytes()
}

/// Keeps a name in as many records as it needs, after its length.
fn remember_name(folder: &Folder, hash: u64, name: &[u8]) {
    let mut bytes = [&[name.len() as u8], name].concat();
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    let words: Vec<i64> = bytes.as_chunks().0.iter().map(|&word| i64::from_ne_bytes(word)).collect();
    (0..)
        .zip(words.chunks(WORDS))
        .for_each(|(part, words)| _ = folder.add(Subject::SocketName.of_numbers(hash, part), words));
}

fn recall_name(folder: &Folder, hash: u64) -> Option<Vec<u8>> {
    let parts = (0..).map_while(|part| folder.records.get(Subject::SocketName.of_numbers(hash, part)));
    let bytes: Vec<u8> = parts.flatten().flat_map(i64::to_ne_bytes).collect();
    bytes.get(1..=usize::from(*bytes.first()?)).map(Vec::from)
}

/// What the program sees for an address that the kernel gives.
pub fn shown(folder: &Folder, address: Address) -> Address {
    let original = || {
        let (start, digits) = address.unix_name()?.split_last_chunk::<HASH_DIGITS>()?;
        start.strip_suffix(STAND_IN.as_bytes())?;
        let mut name = recall_name(folder, u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?)?;
        name.extend((name[0] != 0).then_some(0));
        Some(Address::unix(&name))
    };
    original().unwrap_or_else(|| ports::shown(folder, address))
}

pub fn bind(cx: &mut Cx, request: Request) -> Result<usize> {
    let folder = request.folder;
    let Some(address) = Address::given(request.args[1], request.args[2]) else { return request.try_unchanged(cx) };
    if let Some((_, port)) = address.internet() {
        return ports::bind(cx, request, address, port);
    }
    let Some(name) = address.unix_name() else { return request.try_unchanged(cx) };
    request.admit_early(cx);
    let hash = name_hash(folder, name);
    let bind_to = |cx: &mut Cx, prefix: &[u8]| {
        let real = Address::unix(&[prefix, &stand_in(hash)].concat());
        request
            .with(1, real.address())
            .with(2, real.length())
            .try_privately(cx)
            .inspect(|_| remember_name(folder, hash, name))
    };
    if name[0] == 0 {
        return bind_to(cx, b"\0");
    }
    // The private path may be too long for an address, so the socket is made elsewhere and then moved.
    let in_use = |error| if error == libc::EEXIST { libc::EADDRINUSE } else { error };
    let mut at = resolve::path(folder, AT_FDCWD, name, LastLink::Keep)?;
    let (parent, path) = (names::prepare_new(cx, folder, &mut at).map_err(in_use)?, at.host(folder));
    match host::status(&path) {
        Ok(_) => return Err(libc::EADDRINUSE),
        Err(libc::ENOENT) if at.ending == resolve::Ending::Name => host::access(host::split(&path).0, libc::W_OK)?,
        Err(error) => return Err(error),
    }
    let directory = host::open(&folder.path, libc::O_PATH)?;
    _ = host::remove(directory.0, &stand_in(hash), false);
    bind_to(cx, &host::join(&host::descriptor_path(directory.0), b""))?;
    host::rename(directory.0, &stand_in(hash), &path)?;
    names::finish_new(cx, folder, parent, &host::status(&path)?);
    Ok(0)
}

/// Where the kernel has to send to.
struct Destination {
    address: Address,
    is_outside: bool,
    /// The address may go through this descriptor.
    _file: Option<Fd>,
}

fn destination(folder: &Folder, given: Address) -> Result<Destination> {
    let inside = |address| Ok(Destination { address, is_outside: false, _file: None });
    let outside = Ok(Destination { address: given, is_outside: true, _file: None });
    let Some(name) = given.unix_name() else {
        return match ports::destination(folder, given) {
            None if matches!(given.family(), libc::AF_UNSPEC | libc::AF_NETLINK) => inside(given),
            found => found.map_or(outside, inside),
        };
    };
    if name[0] == 0 {
        let hash = name_hash(folder, name);
        // The kernel makes up five digits for a socket that asks for any name.
        return match recall_name(folder, hash) {
            Some(_) => inside(Address::unix(&[b"\0", &stand_in(hash)[..]].concat())),
            None if name.len() == 6 && name[1..].iter().all(u8::is_ascii_hexdigit) => inside(given),
            None => outside,
        };
    }
    let mut at = resolve::path(folder, AT_FDCWD, name, LastLink::Follow)?;
    at.go_by_private_mode(folder);
    let mut path = at.host(folder);
    path.extend((at.ending != resolve::Ending::Name).then_some(b'/'));
    host::status(&path)?;
    let file = (path.len() >= LONGEST_UNIX_PATH).then(|| host::open(&path, libc::O_PATH)).transpose()?;
    let address = Address::unix(&file.as_ref().map_or(path, |file| host::descriptor_path(file.0)));
    Ok(Destination { address, is_outside: at.side != Side::Private, _file: file })
}

pub fn connect(cx: &mut Cx, request: Request) -> Result<usize> {
    let Some(given) = Address::given(request.args[1], request.args[2]) else { return request.try_unchanged(cx) };
    request.admit_early(cx);
    let mut to = destination(request.folder, given)?;
    if to.is_outside
        && !host::is_stream(request.args[0] as c_int)
        && let Some(address) = ports::awaited_destination(request.folder, given)
    {
        (to.address, to.is_outside) = (address, false);
    }
    let call = request.with(1, to.address.address()).with(2, to.address.length());
    if !to.is_outside {
        return call.try_privately(cx);
    }
    let result = call.try_outside(cx);
    if matches!(result, Ok(_) | Err(libc::EINPROGRESS)) {
        descriptors::set_kind(cx, request.args[0] as c_int, Kind::Outside);
    }
    // Connecting a datagram socket sends nothing.
    if result.is_ok() && host::is_stream(request.args[0] as c_int) {
        channel::note(fact::TALKED_OUTSIDE);
    }
    result
}

/// `sendto` and `sendmsg`.
pub fn send(cx: &mut Cx, request: Request) -> Result<usize> {
    let is_message = request.number == libc::SYS_sendmsg && user::is_readable(request.args[1], size_of::<msghdr>());
    let mut message = is_message.then(|| request.pointer::<msghdr>(1).read());
    let given = match message {
        Some(message) => Address::given(message.msg_name as usize, message.msg_namelen as usize),
        None => Address::given(request.args[4], request.args[5]).filter(|_| request.number == libc::SYS_sendto),
    };
    let Some(given) = given else { return descriptors::write(cx, request, 0) };
    request.admit_early(cx);
    let to = destination(request.folder, given)?;
    let call = match &mut message {
        Some(message) => {
            (message.msg_name, message.msg_namelen) = (to.address.address() as *mut _, to.address.length);
            request.with(1, &raw const *message as usize)
        }
        None => request.with(4, to.address.address()).with(5, to.address.length()),
    };
    if to.is_outside {
        call.try_outside(cx).inspect(|_| channel::note(fact::TALKED_OUTSIDE))
    } else {
        call.try_privately(cx)
    }
}

/// Writes as much of the address as there is room for, and gives its whole length.
fn give(request: Request, real: Address, to: usize, room: socklen_t) -> Result<socklen_t> {
    let shown = shown(request.folder, real);
    request.with(0, to).give(0, &shown.bytes()[..shown.length().min(room as usize)]).map(|_| shown.length)
}

/// For a call with room for an address at `index`, and its length after that.
pub fn receive_address(cx: &mut Cx, request: Request, index: usize) -> Result<usize> {
    let length = request.pointer::<socklen_t>(index + 1);
    let is_wanted = request.args[index] != 0 && user::is_writable(length.address(), size_of::<socklen_t>());
    let mut real = Address::room();
    let is_accept = matches!(request.number, libc::SYS_accept | libc::SYS_accept4);
    let call = match is_wanted && length.read() as c_int >= 0 {
        true => request.with(index, real.address_mut()).with(index + 1, real.length_address()),
        false => request,
    };
    let result = if is_accept { call.try_privately(cx) } else { call.try_unchanged(cx) }?;
    if is_accept {
        descriptors::set_kind(cx, result as c_int, Kind::Accepted);
    }
    if is_wanted {
        length.write(give(request, real, request.args[index], length.read())?);
    }
    Ok(result)
}

pub fn receive_message(cx: &mut Cx, request: Request) -> Result<usize> {
    let theirs = request.pointer::<msghdr>(1);
    let given = user::is_writable(theirs.address(), size_of::<msghdr>()).then(|| theirs.read());
    let Some(given) = given.filter(|it| !it.msg_name.is_null()) else { return request.try_unchanged(cx) };
    let mut real = Address::room();
    let mut ours = given;
    (ours.msg_name, ours.msg_namelen) = (real.address_mut() as *mut _, real.length);
    let result = request.with(1, &raw mut ours as usize).try_unchanged(cx)?;
    real.length = ours.msg_namelen;
    (ours.msg_name, ours.msg_namelen) =
        (given.msg_name, give(request, real, given.msg_name as usize, given.msg_namelen)?);
    theirs.write(ours);
    Ok(result)
}
