//! From addresses to names and source lines.

mod image;
mod names;
mod variables;

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use unthread_engine::Map;
use unthread_engine::format::report::Module;

use image::Image;
pub use names::{RUNTIME_DIRECTORIES, RUNTIME_MODULES, demangled};

/// A place in the source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub file: PathBuf,
    pub line: u32,
}

impl Location {
    /// The file as a user would type it: from the working directory if it is in there.
    pub fn short_file(&self) -> &Path {
        let inside = std::env::current_dir().ok().and_then(|here| self.file.strip_prefix(here).ok());
        inside.unwrap_or(&self.file)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.short_file().display(), self.line)
    }
}

/// A call, real or inlined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Demangled, without the lists of parameters and template arguments.
    pub function: Option<String>,
    pub location: Option<Location>,
    /// The ELF file; empty for an address in none.
    pub module: PathBuf,
    /// From the start of the function, or of the module if the function is unknown.
    pub offset: u64,
    /// False in libc, in the standard libraries of C++ and Rust, and in Unthread.
    pub is_users: bool,
}

impl Frame {
    /// The source line, or else the function and offset.
    pub fn place(&self) -> String {
        let module = self.module.file_name().unwrap_or_default().display();
        match (&self.location, &self.function) {
            (Some(location), _) => location.to_string(),
            (None, Some(function)) => format!("{function}+{:#x} ({module})", self.offset),
            (None, None) => format!("{module}+{:#x}", self.offset),
        }
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.function, &self.location) {
            (Some(function), Some(location)) => write!(out, "{function} at {location}"),
            _ => out.write_str(&self.place()),
        }
    }
}

/// The names in one process. Files are read when first needed, and a file that cannot be read has no names.
#[derive(Default)]
pub struct Symbols {
    modules: Vec<Module>,
    frames: RefCell<Map<u64, Rc<[Frame]>>>,
}

impl Symbols {
    pub fn new(modules: &[Module]) -> Symbols {
        Symbols { modules: modules.to_vec(), frames: RefCell::default() }
    }

    /// The module's path and contents, and the address as the file has it.
    fn find(&self, address: u64) -> Option<(&Path, Rc<Image>, u64)> {
        let module = self.modules.iter().find(|module| (module.start..module.end).contains(&address))?;
        let path = Path::new(OsStr::from_bytes(&module.path));
        Some((path, Image::open(path), address.wrapping_sub(module.bias)))
    }

    /// The calls that a return address is in, innermost first. There is at least one.
    pub fn frames(&self, return_address: u64) -> Rc<[Frame]> {
        let look_up = || match self.find(return_address.wrapping_sub(1)) {
            Some((path, image, address)) => image.frames(path, address).into(),
            None => {
                let (module, offset) = (PathBuf::new(), return_address);
                [Frame { function: None, location: None, module, offset, is_users: false }].into()
            }
        };
        self.frames.borrow_mut().entry(return_address).or_insert_with(look_up).clone()
    }

    /// Every call in a stack of return addresses, innermost first.
    pub fn stack(&self, stack: &[u64]) -> Vec<Frame> {
        stack.iter().filter(|&&address| address != 0).flat_map(|&address| self.frames(address).to_vec()).collect()
    }

    /// The user's own calls in a stack; all of them if there are none.
    pub fn users_stack(&self, stack: &[u64]) -> Vec<Frame> {
        let mut frames = self.stack(stack);
        if frames.iter().any(|frame| frame.is_users) {
            frames.retain(|frame| frame.is_users);
        }
        frames
    }

    /// The static variable at an address, such as `accounts[2].lock`.
    pub fn variable(&self, address: u64) -> Option<String> {
        let (_, image, address) = self.find(address)?;
        image.variable(address)
    }
}

/// What to do about frames of the user's that have no source lines, if there are any.
pub fn debug_information_hint<'a>(frames: impl IntoIterator<Item = &'a Frame>) -> Option<String> {
    let bare = frames.into_iter().find(|frame| frame.is_users && frame.location.is_none())?;
    let module = bare.module.file_name()?.display();
    Some(format!("`{module}` has no debug information there; build it with `-g` to see source lines"))
}
