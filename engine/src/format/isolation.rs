//! What the driver gives an isolated program, so that its files and ports meet no other's.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

pub const VARIABLE: &str = "UNTHREAD_PRIVATE_FOLDER";

/// The most bytes that the private files of one run may take.
pub const MAX_BYTES: u64 = 1 << 30;
/// How many real ports are set aside for one private folder.
pub const RESERVED_PORTS: u16 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allotment<'path> {
    /// The real date, in nanoseconds, that stands for the start of every run.
    pub epoch: u64,
    /// The first of the reserved ports, or 0 if there are none.
    pub first_port: u16,
    pub folder: &'path [u8],
}

impl Allotment<'_> {
    /// The value of [`VARIABLE`]. The numbers have a fixed width, so that the program's stack is the same in each run.
    pub fn encode(&self) -> Vec<u8> {
        [format!("{:020},{:05},", self.epoch, self.first_port).as_bytes(), self.folder].concat()
    }

    pub fn decode(value: &[u8]) -> Option<Allotment<'_>> {
        let mut fields = value.splitn(3, |&byte| byte == b',');
        let mut number = || str::from_utf8(fields.next()?).ok();
        let (epoch, first_port) = (number()?.parse().ok()?, number()?.parse().ok()?);
        Some(Allotment { epoch, first_port, folder: fields.next().filter(|folder| folder.starts_with(b"/"))? })
    }
}

/// The directory in the private folder that has an empty file for each [`Leftover`].
pub const LEFTOVERS: &str = "leftovers";

/// An object that a run has made, and that the kernel keeps until somebody removes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leftover<'name> {
    /// System V objects, by their ids.
    Memory(i32),
    Semaphores(i32),
    Messages(i32),
    /// A POSIX message queue, by its name without the slash.
    Queue(&'name str),
}

impl Leftover<'_> {
    /// The name of its file.
    pub fn encode(&self) -> String {
        match self {
            Leftover::Memory(id) => format!("shm-{id}"),
            Leftover::Semaphores(id) => format!("sem-{id}"),
            Leftover::Messages(id) => format!("msg-{id}"),
            Leftover::Queue(name) => format!("mq-{name}"),
        }
    }

    pub fn decode(name: &[u8]) -> Option<Leftover<'_>> {
        match str::from_utf8(name).ok()?.split_once('-')? {
            ("shm", id) => id.parse().ok().map(Leftover::Memory),
            ("sem", id) => id.parse().ok().map(Leftover::Semaphores),
            ("msg", id) => id.parse().ok().map(Leftover::Messages),
            ("mq", name) => Some(Leftover::Queue(name)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_may_have_any_name() {
        let allotment = Allotment { epoch: u64::MAX, first_port: 0, folder: b"/a,b\xff c" };
        assert_eq!(Allotment::decode(&allotment.encode()), Some(allotment));
        for damaged in ["", "1,2", "1,2,relative", "1,65536,/a", ",,/a"] {
            assert_eq!(Allotment::decode(damaged.as_bytes()), None);
        }
    }
}
