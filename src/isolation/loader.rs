//! Private libraries for a program that is about to start.
//!
//! The loader finds a program's libraries before Unthread has started in it, and so by their real paths. The
//! environment therefore names the private directories too, until the new process puts the program's values back.

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use libc::AT_FDCWD;
use object::NativeEndian;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_STRTAB, Dyn64, FileHeader64, PT_DYNAMIC, PT_LOAD};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};

use super::folder::{self, Folder};
use super::host::{self, CPath, Fd};
use super::records::Subject;
use super::resolve::{self, LastLink, Location, Side};
use crate::cx::Cx;
use crate::sys::user::{self, User};
use crate::sys::{environment, syscall};

const SEARCH_PATH: &str = "LD_LIBRARY_PATH";
const PRELOAD: &str = "LD_PRELOAD";
/// Comes before the name of a variable that holds the program's own value.
const SHOWN: &str = "UNTHREAD_SHOWN_";
/// The most that is read of a program's headers, its dynamic section or one of its strings.
const LONGEST_PART: usize = 16 << 10;

/// `path` is about to be private. Only a directory with such a name in it matters to the loader.
pub fn note_name(folder: &Folder, path: &[u8]) {
    let (directory, name) = host::split(path);
    if name.windows(3).any(|part| part == b".so") {
        folder.note(Subject::Libraries.key());
        folder.note(Subject::Libraries.of_bytes(directory));
    }
}

/// What a program's dynamic section tells the loader.
#[derive(Default)]
struct Needs {
    libraries: Vec<Vec<u8>>,
    /// Lists of directories, which come before and after those of the environment.
    rpath: Option<Vec<u8>>,
    runpath: Option<Vec<u8>>,
}

fn read_at(file: &Fd, offset: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; LONGEST_PART];
    host::plain(libc::SYS_lseek, [file.0 as isize, offset as isize, libc::SEEK_SET as isize]).ok()?;
    let length = syscall::read(file.0, &mut bytes).ok()?;
    bytes.truncate(length);
    Some(bytes)
}

fn needs(program: &[u8]) -> Option<Needs> {
    let file = host::open(program, libc::O_NONBLOCK).ok()?;
    let start = read_at(&file, 0)?;
    let header = FileHeader64::<NativeEndian>::parse(&*start).ok()?;
    let segments = header.program_headers(NativeEndian, &*start).ok()?;
    let of_type = |wanted| segments.iter().filter(move |segment| segment.p_type(NativeEndian) == wanted);
    let section = read_at(&file, of_type(PT_DYNAMIC).next()?.p_offset(NativeEndian))?;
    let count = section.len() / size_of::<Dyn64<NativeEndian>>();
    let (entries, _) = object::pod::slice_from_bytes::<Dyn64<NativeEndian>>(&section, count).ok()?;
    let values = |wanted| {
        let entries = entries.iter().take_while(|entry| entry.d_tag(NativeEndian) != object::elf::DT_NULL);
        entries.filter(move |entry| entry.d_tag(NativeEndian) == wanted).map(|entry| entry.d_val(NativeEndian))
    };
    let address = values(DT_STRTAB).next()?;
    let holder = of_type(PT_LOAD).rfind(|segment| segment.p_vaddr(NativeEndian) <= address)?;
    let table = holder.p_offset(NativeEndian).checked_add(address - holder.p_vaddr(NativeEndian))?;
    let text = |offset: u64| Some(read_at(&file, table.checked_add(offset)?)?.split(|&it| it == 0).next()?.to_vec());
    let runpath = values(DT_RUNPATH).find_map(text);
    let rpath = values(DT_RPATH).find_map(text).filter(|_| runpath.is_none());
    Some(Needs { libraries: values(DT_NEEDED).filter_map(text).collect(), rpath, runpath })
}

/// Where a path leads that the loader is given for `program`.
fn locate(folder: &Folder, program: &Location, path: &[u8]) -> Option<Location> {
    let from_origin = [&b"$ORIGIN"[..], b"${ORIGIN}"].into_iter().find_map(|origin| path.strip_prefix(origin));
    let path = from_origin.map_or(path.into(), |rest| [host::split(&program.path).0, rest].concat());
    resolve::path(folder, AT_FDCWD, if path.is_empty() { b"." } else { &path }, LastLink::Follow).ok()
}

/// All the directories that the loader would search before the system's, if it would otherwise miss one.
fn search_path(folder: &Folder, program: &Location, needs: &Needs, given: Option<&[u8]>) -> Option<Vec<u8>> {
    let lists = [needs.rpath.as_deref(), given.filter(|it| !it.is_empty()), needs.runpath.as_deref()];
    let (mut directories, mut differs) = (Vec::new(), false);
    for entry in lists.into_iter().flatten().flat_map(|list| list.split(|byte| b":;".contains(byte))) {
        let Some(at) = locate(folder, program, entry) else {
            directories.push(entry.to_vec());
            continue;
        };
        let has_private = at.side == Side::Private || folder.records.has(Subject::Libraries.of_bytes(&at.path));
        directories.extend(has_private.then(|| folder.private(&at.path)));
        directories.extend((at.side == Side::Real).then(|| at.host(folder)));
        // The origin of a private program lies in the private tree.
        differs |= has_private || (program.side == Side::Private && entry.starts_with(b"$"));
    }
    differs.then(|| directories.join(&b':'))
}

/// The private file that a path with a slash leads to, if the loader would not get there by itself.
fn hidden_library(folder: &Folder, program: &Location, path: &[u8]) -> Option<Vec<u8>> {
    let at = path.contains(&b'/').then(|| locate(folder, program, path))??;
    let is_found = at.is_direct || (program.side == Side::Private && path.starts_with(b"$"));
    (at.side == Side::Private && !is_found).then(|| at.host(folder))
}

fn preloads(folder: &Folder, program: &Location, given: &[u8]) -> Option<Vec<u8>> {
    let libraries = || given.split(|byte| b": ".contains(byte));
    libraries().find_map(|path| hidden_library(folder, program, path))?;
    let located = libraries().map(|path| hidden_library(folder, program, path).unwrap_or_else(|| path.into()));
    Some(located.collect::<Vec<_>>().join(&b':'))
}

/// The addresses in an array of the program's such as `environ`.
pub fn strings_of(array: usize) -> impl Iterator<Item = usize> {
    let slots = (0..).map(move |index| array + index * size_of::<usize>());
    let slots = slots.take_while(|&slot| user::is_readable(slot, size_of::<usize>()));
    // SAFETY: the slot can be read.
    slots.map(|slot| unsafe { User::<usize>::at(slot) }.read()).take_while(|&text| text != 0)
}

/// An array for the kernel, and those of its strings that are not the program's.
pub struct Environment {
    pub array: Vec<usize>,
    _added: Vec<CPath>,
}

/// The environment to start `program` with. None if `given` will do.
pub fn environment(cx: &mut Cx, folder: &Folder, program: &Location, given: usize) -> Option<Environment> {
    if program.side != Side::Private && !folder.records.has(Subject::Libraries.key()) {
        return None;
    }
    host::access(&program.host(folder), libc::X_OK).ok()?;
    let needs = needs(&program.host(folder)).unwrap_or_default();
    if let Some(path) = needs.libraries.iter().find(|path| hidden_library(folder, program, path).is_some()) {
        let path = String::from_utf8_lossy(path);
        folder::refuse(cx, format_args!("it starts a program that is linked to the private file {path} by its path"));
    }
    let value_in = |entry, name: &str| user::text_if_readable(entry)?.strip_prefix(name.as_bytes())?.strip_prefix(b"=");
    let value = |name| strings_of(given).find_map(|entry| value_in(entry, name));
    let changes = [
        (SEARCH_PATH, search_path(folder, program, &needs, value(SEARCH_PATH))),
        (PRELOAD, value(PRELOAD).and_then(|list| preloads(folder, program, list))),
    ];
    let (mut array, mut added) = (Vec::from_iter(strings_of(given)), Vec::new());
    for (name, list) in changes.into_iter().filter_map(|(name, list)| Some((name, list?))) {
        array.retain(|&entry| value_in(entry, name).is_none());
        added.push(CPath::new(&[name.as_bytes(), b"=", &list].concat()));
        // Without an assignment, the variable was unset.
        let shown = value(name).map_or(b"_UNSET=".into(), |own| [b"=", own].concat());
        added.push(CPath::new(&[SHOWN.as_bytes(), name.as_bytes(), &shown].concat()));
    }
    array.extend(added.iter().map(CPath::address).chain([0]));
    (!added.is_empty()).then_some(Environment { array, _added: added })
}

/// In a new program: gives it the variables that its parent meant it to have.
pub fn restore_environment() {
    for name in [SEARCH_PATH, PRELOAD] {
        let (shown, unset) = ([SHOWN, name].concat(), [SHOWN, name, "_UNSET"].concat());
        let is_named = |entry: &[u8], name: &str| entry.split(|&byte| byte == b'=').next() == Some(name.as_bytes());
        if let Some(entry) = environment::all().find(|entry| is_named(entry.to_bytes(), &shown)) {
            environment::replace(name, &entry[SHOWN.len()..]);
            environment::hide(&shown);
        } else if environment::all().any(|entry| is_named(entry.to_bytes(), &unset)) {
            [name, &unset].into_iter().for_each(environment::hide);
        }
    }
}
