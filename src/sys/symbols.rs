//! Finds glibc's own `dlsym` and `dlvsym`, which the library replaces and so cannot ask.
//!
//! The string functions are replaced too, and come here first. So this code reads a byte at a time.

use core::ffi::CStr;
use core::num::NonZeroUsize;

use libc::Elf64_Sym;

use super::modules::{self, LinkMap};

const STRTAB: u64 = 5;
const SYMTAB: u64 = 6;
const GNU_HASH: u64 = 0x6fff_fef5;

pub fn in_libc(name: &CStr) -> NonZeroUsize {
    // SAFETY: the files up to libc were loaded at the start, and stay. A file's name is terminated.
    let libc = unsafe { modules::link_maps().find(|file| has_name(file, c"libc.so.6")) };
    // SAFETY: libc stays loaded.
    libc.and_then(|file| unsafe { look_up(file, name) }).expect("glibc is 2.34 or later")
}

/// # Safety
/// `text` must be terminated.
unsafe fn equals(text: *const u8, name: &CStr) -> bool {
    // SAFETY: the first byte that differs ends the reading.
    name.to_bytes_with_nul().iter().enumerate().all(|(index, &byte)| unsafe { text.add(index).read_volatile() } == byte)
}

/// # Safety
/// The file must be loaded.
unsafe fn has_name(file: &LinkMap, name: &CStr) -> bool {
    // SAFETY: the file's path is terminated.
    unsafe {
        (0..).map(|index| file.name.add(index)).take_while(|at| at.read_volatile() != 0).any(|at| equals(at, name))
    }
}

/// # Safety
/// The file must be loaded.
unsafe fn look_up(file: &LinkMap, name: &CStr) -> Option<NonZeroUsize> {
    // SAFETY: the loader reads the same tables in the same way.
    unsafe {
        let table = |tag| {
            let entries = (0..).map(|index| &*(file.dynamic as *const [u64; 2]).add(index));
            let address = entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag)?[1];
            // The loader adds the bias to these addresses, unless the section is read-only.
            Some(if address < file.bias { address + file.bias } else { address })
        };
        let (names, symbols) = (table(STRTAB)? as *const u8, table(SYMTAB)? as *const Elf64_Sym);
        let word = {
            let words = table(GNU_HASH)? as *const u32;
            move |index: u32| *words.add(index as usize)
        };
        // A header of four words, a Bloom filter of double words, the buckets, and a word for each hashed symbol.
        let (bucket_count, first_hashed, buckets) = (word(0), word(1), 4 + 2 * word(2));
        let hash = name.to_bytes().iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        let mut index = Some(word(buckets + hash % bucket_count)).filter(|&index| index != 0)?;
        while !equals(names.add((*symbols.add(index as usize)).st_name as usize), name) {
            let is_last = word(buckets + bucket_count + index - first_hashed) & 1 != 0;
            index = (!is_last).then_some(index + 1)?;
        }
        NonZeroUsize::new((file.bias + (*symbols.add(index as usize)).st_value) as usize)
    }
}
