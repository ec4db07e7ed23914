//! Names the static variable at an address, down to its field or element.

use std::borrow::Cow;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use addr2line::gimli::{self, AttributeValue, LittleEndian, UnitOffset, constants::*};
use object::{Object, ObjectSection};

type Slice<'data> = gimli::EndianSlice<'data, LittleEndian>;
type Unit<'unit, 'data> = gimli::UnitRef<'unit, Slice<'data>>;
type Entry<'data> = gimli::DebuggingInformationEntry<Slice<'data>>;

/// Types nest no deeper than this, unless the file is damaged.
const MAX_DEPTH: usize = 64;
/// The members that hold the elements of a `std::array`.
const ARRAY_MEMBERS: [&str; 2] = ["_M_elems", "__elems_"];
/// Rust's primitives, whose fields have ordinary names that mean nothing to their user.
const OPAQUE_TYPES: [&str; 6] = ["Mutex<", "RwLock<", "Condvar", "Atomic", "Once", "UnsafeCell<"];

struct Variable {
    address: u64,
    unit: gimli::DebugInfoOffset,
    entry: UnitOffset,
}

pub struct Variables {
    sections: gimli::DwarfSections<Vec<u8>>,
    /// Sorted by address.
    index: Vec<Variable>,
}

impl Variables {
    pub fn read(path: &Path) -> Option<Variables> {
        let bytes = fs::read(path).ok()?;
        let file = object::File::parse(&*bytes).ok()?;
        let section = |id: gimli::SectionId| {
            file.section_by_name(id.name())
                .map_or(Ok(Vec::new()), |found| found.uncompressed_data().map(Cow::into_owned))
        };
        let sections = gimli::DwarfSections::load(section).ok()?;
        let mut index = index(&view(&sections)).ok()?;
        index.sort_by_key(|variable| variable.address);
        Some(Variables { sections, index })
    }

    pub fn name(&self, address: u64) -> Option<String> {
        let variable = self.index[..self.index.partition_point(|variable| variable.address <= address)].last()?;
        let dwarf = view(&self.sections);
        let unit = dwarf.unit(dwarf.unit_header(variable.unit).ok()?).ok()?;
        let unit = unit.unit_ref(&dwarf);
        let definition = unit.entry(variable.entry).ok()?;
        let declaration =
            follow(unit, &definition, DW_AT_specification).or_else(|| follow(unit, &definition, DW_AT_abstract_origin));
        let entries = || [Some(&definition), declaration.as_ref()].into_iter().flatten();
        let mut name = entries().find_map(|entry| name_of(unit, entry))?;
        let mut kind = entries().find_map(|entry| type_of(unit, entry))?;
        let mut offset = address - variable.address;
        if offset >= size_of(unit, &kind, 0)? {
            return None;
        }
        for _ in 0..MAX_DEPTH {
            let Some(inner) = descend(unit, &kind, offset, &mut name) else { break };
            (kind, offset) = inner;
        }
        Some(name)
    }
}

fn view(sections: &gimli::DwarfSections<Vec<u8>>) -> gimli::Dwarf<Slice<'_>> {
    sections.borrow(|section| Slice::new(section, LittleEndian))
}

fn index(dwarf: &gimli::Dwarf<Slice<'_>>) -> gimli::Result<Vec<Variable>> {
    let mut variables = Vec::new();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let Some(offset) = header.debug_info_offset() else { continue };
        let unit = dwarf.unit(header)?;
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            if entry.tag == DW_TAG_variable
                && let Some(address) = static_address(unit.unit_ref(dwarf), entry)
            {
                variables.push(Variable { address, unit: offset, entry: entry.offset });
            }
        }
    }
    Ok(variables)
}

fn static_address<'data>(unit: Unit<'_, 'data>, entry: &Entry<'data>) -> Option<u64> {
    let mut operations = entry.attr_value(DW_AT_location)?.exprloc_value()?.operations(unit.encoding());
    match (operations.next().ok()??, operations.next().ok()?) {
        (gimli::Operation::Address { address }, None) => Some(address),
        (gimli::Operation::AddressIndex { index }, None) => unit.address(index).ok(),
        _ => None,
    }
}

fn follow<'data>(unit: Unit<'_, 'data>, entry: &Entry<'data>, attribute: DwAt) -> Option<Entry<'data>> {
    match entry.attr_value(attribute)? {
        AttributeValue::UnitRef(offset) => unit.entry(offset).ok(),
        _ => None,
    }
}

fn name_of<'data>(unit: Unit<'_, 'data>, entry: &Entry<'data>) -> Option<String> {
    Some(unit.attr_string(entry.attr_value(DW_AT_name)?).ok()?.to_string_lossy().into_owned())
}

fn number(entry: &Entry<'_>, attribute: DwAt) -> Option<u64> {
    entry.attr_value(attribute)?.udata_value()
}

/// The type of an entry, past typedefs and qualifiers.
fn type_of<'data>(unit: Unit<'_, 'data>, entry: &Entry<'data>) -> Option<Entry<'data>> {
    let aliases = [DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type, DW_TAG_atomic_type, DW_TAG_restrict_type];
    let types = std::iter::successors(follow(unit, entry, DW_AT_type), |kind| follow(unit, kind, DW_AT_type));
    types.take(MAX_DEPTH).find(|kind| !aliases.contains(&kind.tag))
}

fn children<'data>(unit: Unit<'_, 'data>, parent: &Entry<'data>) -> Option<Vec<Entry<'data>>> {
    let mut tree = unit.entries_tree(Some(parent.offset)).ok()?;
    let mut nodes = tree.root().ok()?.children();
    let mut children = Vec::new();
    while let Some(node) = nodes.next().ok()? {
        children.push(node.entry().clone());
    }
    Some(children)
}

fn dimensions<'data>(unit: Unit<'_, 'data>, array: &Entry<'data>) -> Option<Vec<u64>> {
    let length =
        |range: &Entry<'_>| number(range, DW_AT_count).or_else(|| number(range, DW_AT_upper_bound)?.checked_add(1));
    children(unit, array)?.iter().map(length).collect()
}

fn size_of<'data>(unit: Unit<'_, 'data>, kind: &Entry<'data>, depth: usize) -> Option<u64> {
    number(kind, DW_AT_byte_size).or_else(|| {
        if kind.tag != DW_TAG_array_type || depth == MAX_DEPTH {
            return [DW_TAG_pointer_type, DW_TAG_reference_type].contains(&kind.tag).then_some(8);
        }
        let element = size_of(unit, &type_of(unit, kind)?, depth + 1)?;
        dimensions(unit, kind)?.into_iter().try_fold(element, u64::checked_mul)
    })
}

/// Appends the element or field of `kind` at `offset` to `name`, and gives its type and the offset in it.
fn descend<'data>(
    unit: Unit<'_, 'data>,
    kind: &Entry<'data>,
    mut offset: u64,
    name: &mut String,
) -> Option<(Entry<'data>, u64)> {
    if kind.tag == DW_TAG_array_type {
        let mut stride = size_of(unit, kind, 0)?;
        for length in dimensions(unit, kind)? {
            stride = stride.checked_div(length)?;
            write!(name, "[{}]", offset.checked_div(stride)?).ok()?;
            offset %= stride;
        }
        return Some((type_of(unit, kind)?, offset));
    }
    let is_rusts = |name: String| OPAQUE_TYPES.iter().any(|prefix| name.starts_with(prefix));
    if is_rust(unit) && name_of(unit, kind).is_some_and(is_rusts) {
        return None;
    }
    // An empty base class shares its offset with the first field, which comes later.
    let members = children(unit, kind)?.into_iter().rev();
    let mut fields =
        members.filter(|member| [DW_TAG_member, DW_TAG_inheritance].contains(&member.tag)).filter_map(|member| {
            let start = number(&member, DW_AT_data_member_location).or((kind.tag == DW_TAG_union_type).then_some(0))?;
            let (inner, within) = (type_of(unit, &member)?, offset.checked_sub(start)?);
            (within < size_of(unit, &inner, 0).unwrap_or(1)).then(|| (name_of(unit, &member), inner, within))
        });
    let (field, inner, within) = if kind.tag == DW_TAG_union_type { fields.next_back() } else { fields.next() }?;
    match field.as_deref().filter(|field| !ARRAY_MEMBERS.contains(field)) {
        // Reserved names belong to the inside of a `pthread_mutex_t` or a `std::atomic`.
        Some(field) if field.starts_with("__") || field.starts_with("_M_") => return None,
        Some(field) => write!(name, ".{field}").ok()?,
        None => {}
    }
    Some((inner, within))
}

fn is_rust(unit: Unit<'_, '_>) -> bool {
    let language = unit.entries().next_dfs().ok().flatten().and_then(|root| root.attr_value(DW_AT_language));
    language == Some(AttributeValue::Language(DW_LANG_Rust))
}
