//! One ELF file, with the separate file that may hold its debug information.

use std::cell::{OnceCell, RefCell};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use addr2line::Loader;
use object::{Object, ObjectSymbol, SymbolKind};
use unthread_engine::Map;

use super::variables::Variables;
use super::{Frame, Location, names};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

struct Symbol {
    address: u64,
    size: u64,
    name: String,
}

#[derive(Default)]
pub struct Image {
    /// Sorted by address.
    symbols: Vec<Symbol>,
    /// The file with the DWARF sections.
    debug_file: Option<PathBuf>,
    lines: Option<Loader>,
    variables: OnceCell<Option<Variables>>,
}

impl Image {
    /// Each file is read once, however many runs and processes load it.
    pub fn open(path: &Path) -> Rc<Image> {
        thread_local!(static OPENED: RefCell<Map<PathBuf, Rc<Image>>> = RefCell::default());
        let read = || Rc::new(Image::read(path).unwrap_or_default());
        OPENED.with_borrow_mut(|opened| opened.entry(path.into()).or_insert_with(read).clone())
    }

    fn read(path: &Path) -> Option<Image> {
        let bytes = fs::read(path).ok()?;
        let file = object::File::parse(&*bytes).ok()?;
        let mut image = Image::default();
        image.add_symbols(&file);
        // A runtime's lines are never shown, and libc's take long to unpack.
        if names::is_runtime_module(path) {
            return Some(image);
        }
        if file.section_by_name(".debug_info").is_some() {
            image.debug_file = Some(path.into());
        } else {
            image.debug_file = separate_debug_files(path, &file).into_iter().find(|candidate| {
                let bytes = fs::read(candidate).unwrap_or_default();
                let debug = object::File::parse(&*bytes).ok().filter(|debug| {
                    debug.section_by_name(".debug_info").is_some() && debug.build_id().ok() == file.build_id().ok()
                });
                debug.map(|debug| image.add_symbols(&debug)).is_some()
            });
        }
        image.lines = image.debug_file.as_ref().and_then(|path| Loader::new(path).ok());
        Some(image)
    }

    fn add_symbols(&mut self, file: &object::File<'_>) {
        let defined = file.symbols().chain(file.dynamic_symbols()).filter(|symbol| {
            symbol.is_definition() && symbol.size() > 0 && matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data)
        });
        self.symbols.extend(defined.filter_map(|symbol| {
            Some(Symbol { address: symbol.address(), size: symbol.size(), name: symbol.name().ok()?.into() })
        }));
        // Of several names for one thing, the shortest is the public one.
        self.symbols.sort_by_key(|symbol| (symbol.address, symbol.name.len()));
        self.symbols.dedup_by_key(|symbol| symbol.address);
    }

    fn symbol(&self, address: u64) -> Option<&Symbol> {
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= address)];
        before.last().filter(|symbol| address - symbol.address < symbol.size)
    }

    pub fn frames(&self, module: &Path, address: u64) -> Vec<Frame> {
        let symbol = self.symbol(address);
        let frame = |name: Option<&str>, location: Option<Location>| Frame {
            is_users: !names::is_runtime_module(module)
                && !location.as_ref().map_or_else(
                    || name.is_some_and(names::is_runtime_function),
                    |location| names::is_runtime_source(&location.file),
                ),
            function: name.map(names::readable),
            location,
            module: module.into(),
            offset: address + 1 - symbol.map_or(0, |symbol| symbol.address),
        };
        let symbol_name = symbol.map(|symbol| symbol.name.as_str());
        let mut frames = Vec::new();
        if let Some(mut found) = self.lines.as_ref().and_then(|lines| lines.find_frames(address).ok()) {
            while let Ok(Some(call)) = found.next() {
                let name = call.function.as_ref().and_then(|function| function.raw_name().ok());
                let location = call.location.and_then(|location| {
                    Some(Location { file: tidy(Path::new(location.file?)), line: location.line? })
                });
                frames.push(frame(name.as_deref().or(symbol_name), location));
            }
        }
        if frames.is_empty() {
            frames.push(frame(symbol_name, None));
        }
        frames
    }

    pub fn variable(&self, address: u64) -> Option<String> {
        let variables = self.variables.get_or_init(|| Variables::read(self.debug_file.as_ref()?));
        variables.as_ref().and_then(|variables| variables.name(address)).or_else(|| {
            let symbol = self.symbol(address)?;
            let name = names::readable(&symbol.name);
            Some(if address == symbol.address { name } else { format!("{name}+{}", address - symbol.address) })
        })
    }
}

/// The places of a separate debug file, in the order in which gdb looks.
fn separate_debug_files(path: &Path, file: &object::File<'_>) -> Vec<PathBuf> {
    let mut candidates = Vec::new();
    if let Ok(Some([first, rest @ ..])) = file.build_id() {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        candidates.push(format!("{DEBUG_DIRECTORY}/.build-id/{first:02x}/{rest}.debug").into());
    }
    let real = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    if let (Ok(Some((link, _))), Some(directory)) = (file.gnu_debuglink(), real.parent()) {
        let mirror = Path::new(DEBUG_DIRECTORY).join(directory.strip_prefix("/").unwrap_or(directory));
        let directories = [directory.into(), directory.join(".debug"), mirror];
        candidates.extend(directories.map(|directory| directory.join(OsStr::from_bytes(link))));
    }
    candidates
}

/// Resolves the `..` that compilers leave in paths: through the file system if the file is there.
fn tidy(path: &Path) -> PathBuf {
    let has_parent = path.components().any(|component| component == Component::ParentDir);
    has_parent.then(|| fs::canonicalize(path).ok()).flatten().unwrap_or_else(|| path.components().collect())
}
