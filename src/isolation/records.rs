//! What all processes of a run know about its files and ports: a hash table in memory that they share.
//!
//! Records are only ever added, and the newest for a key counts. So a process may be killed at any instruction,
//! and a worker forgets a run by dropping the records that came after the snapshot.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use unthread_engine::mix;

const BUCKETS: usize = 1 << 14;
pub const CAPACITY: usize = 1 << 21;
pub const WORDS: usize = 6;

/// A hash of what a record is about. Two keys of one run are the same with a chance below one in a million.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key(pub u64);

#[derive(Clone, Copy)]
pub enum Subject {
    /// Something in the run's view of the files differs from the real one.
    AnyFile,
    AnySymlink,
    AnyFifo,
    WorkingDirectory,
    /// A path that the private tree answers for, with all below it.
    Claimed,
    /// A real directory that has a mirror in the private tree. It has a record by path, and one by inode.
    Mirrored,
    Inode,
    /// A port as the program knows it, and as the kernel does.
    ShownPort,
    RealPort,
    SocketName,
    /// A real file that has a copy, and other names or users. The record says how many spare names the copy has left.
    Copied,
    /// How many real files were in use when they were copied.
    CopiesInUse,
    /// A copied file has other names.
    AnyHardLink,
    /// A real file that a process has mapped as shared memory, or with no numbers any.
    MappedReal,
    /// A real directory in which a library is private, or with no path any.
    Libraries,
    /// A real directory that the program watches, and whose files have not all been copied.
    Watched,
    /// How many more directories the program sees in a mirrored one than it really has.
    Subdirectories,
    /// A System V object of the run.
    IpcKey,
    IpcId,
    /// A POSIX message queue of the run, by its name and by its inode.
    QueueName,
    Queue,
    AnyLeftover,
}

impl Subject {
    pub fn key(self) -> Key {
        self.of_numbers(0, 0)
    }

    pub fn of_numbers(self, first: u64, second: u64) -> Key {
        Key(mix(mix(self as u64, first), second))
    }

    pub fn of_bytes(self, bytes: &[u8]) -> Key {
        let (words, rest) = bytes.as_chunks();
        let last = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let start = self.of_numbers(bytes.len() as u64, last).0;
        Key(words.iter().fold(start, |hash, &word| mix(hash, u64::from_ne_bytes(word))))
    }
}

#[repr(C)]
pub struct Record {
    key: AtomicU64,
    /// One more than the index of the next older record in the bucket, or 0.
    older: AtomicU32,
    pub words: [AtomicI64; WORDS],
}

impl Record {
    pub fn read(&self) -> [i64; WORDS] {
        self.words.each_ref().map(|word| word.load(Relaxed))
    }
}

/// Zeros are an empty table.
#[repr(C)]
pub struct Records {
    count: AtomicU32,
    /// How many records every run starts with.
    committed: AtomicU32,
    /// How many records at the end have no file behind them, because of `ulimit -f`.
    unbacked: AtomicU32,
    newest: [AtomicU32; BUCKETS],
    records: [Record; CAPACITY],
}

impl Records {
    pub fn capacity(&self) -> usize {
        CAPACITY - self.unbacked.load(Relaxed) as usize
    }

    /// Gives up the records in the table's last `bytes`.
    pub fn shorten(&self, bytes: usize) {
        self.unbacked.store(bytes.div_ceil(size_of::<Record>()).min(CAPACITY) as u32, Relaxed);
    }

    fn bucket(&self, key: Key) -> &AtomicU32 {
        &self.newest[key.0 as usize % BUCKETS]
    }

    /// The record, and whether it is of this run.
    pub fn find(&self, key: Key) -> Option<(&Record, bool)> {
        let mut link = self.bucket(key).load(Acquire);
        loop {
            let record = self.records.get(link.checked_sub(1)? as usize)?;
            if record.key.load(Relaxed) == key.0 {
                return Some((record, link > self.committed.load(Relaxed)));
            }
            link = record.older.load(Relaxed);
        }
    }

    pub fn get(&self, key: Key) -> Option<[i64; WORDS]> {
        self.find(key).map(|(record, _)| record.read())
    }

    pub fn has(&self, key: Key) -> bool {
        self.find(key).is_some()
    }

    pub fn is_of_run(&self, key: Key) -> bool {
        self.find(key).is_some_and(|(_, is_of_run)| is_of_run)
    }

    /// None if the table is full.
    pub fn add(&self, key: Key, words: &[i64]) -> Option<&Record> {
        let has_room = |count: u32| ((count as usize) < self.capacity()).then_some(count + 1);
        let index = self.count.fetch_update(Relaxed, Relaxed, has_room).ok()?;
        let record = &self.records[index as usize];
        record.key.store(key.0, Relaxed);
        record.words.iter().enumerate().for_each(|(at, word)| word.store(words.get(at).map_or(0, |&it| it), Relaxed));
        _ = self.bucket(key).fetch_update(AcqRel, Acquire, |older| {
            record.older.store(older, Relaxed);
            Some(index + 1)
        });
        Some(record)
    }

    pub fn has_uncommitted(&self) -> bool {
        self.count.load(Relaxed) != self.committed.load(Relaxed)
    }

    /// Has every run start with the records that there are now.
    pub fn commit(&self) {
        self.committed.store(self.count.load(Relaxed), Relaxed);
    }

    /// Only while no other process uses the table.
    pub fn roll_back(&self) {
        let committed = self.committed.load(Relaxed);
        for record in self.records.iter().take(self.count.swap(committed, Relaxed) as usize).skip(committed as usize) {
            let newest = self.bucket(Key(record.key.load(Relaxed)));
            while let Some(dropped) = self.records.get(newest.load(Relaxed).wrapping_sub(1) as usize)
                && newest.load(Relaxed) > committed
            {
                newest.store(dropped.older.load(Relaxed), Relaxed);
            }
        }
    }
}
