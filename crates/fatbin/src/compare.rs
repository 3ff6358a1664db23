//! Names what differs between the results of two compilations.

use std::collections::{BTreeMap, BTreeSet};

use object::{Object, ObjectSection, ObjectSymbol};

use crate::data::Data;
use crate::error::Result;

/// What differs between two ELF files, in their symbols and in the contents of their sections.
/// A host's object is compared without its device code.
pub fn differences(first: &Data, second: &Data) -> Result<Vec<String>> {
    let [a, b] = [first.to_vec()?, second.to_vec()?];
    let (Ok(a), Ok(b)) = (object::File::parse(&*a), object::File::parse(&*b)) else {
        return Ok(Vec::from_iter((a != b).then(|| "the bytes".into())));
    };
    let mut found = unequal("symbol", [symbols(&a), symbols(&b)]);
    found.extend(unequal("section", [sections(&a), sections(&b)]));
    Ok(found)
}

/// Several things may have one name.
type Named<'a> = BTreeMap<&'a str, Vec<(String, &'a [u8])>>;

fn unequal(what: &str, [a, b]: [Named; 2]) -> Vec<String> {
    let names: BTreeSet<_> = a.keys().chain(b.keys()).collect();
    let differing = names.into_iter().filter(|&name| a.get(name) != b.get(name));
    differing.map(|name| format!("the {what} {name}")).collect()
}

fn holds_device_code(section: &str) -> bool {
    section.ends_with("_fatbin") || section.starts_with(crate::bundle::MAGIC)
}

fn symbols<'a>(file: &object::File<'a>) -> Named<'a> {
    let mut symbols = Named::new();
    for symbol in file.symbols() {
        let section = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
        let home = section.as_ref().and_then(|section| section.name().ok()).unwrap_or_default();
        let (address, size) = (symbol.address(), symbol.size());
        let contents = section.and_then(|section| section.data_range(address, size).ok()?);
        if !holds_device_code(home) {
            let traits = format!("{home} {address} {size} {:?}", symbol.flags());
            let name = symbol.name().unwrap_or_default();
            symbols.entry(name).or_default().push((traits, contents.unwrap_or_default()));
        }
    }
    symbols
}

fn sections<'a>(file: &object::File<'a>) -> Named<'a> {
    let mut sections = Named::new();
    for section in file.sections() {
        let name = section.name().unwrap_or_default();
        // These hold the symbols and the names, in an order that means nothing.
        if !holds_device_code(name) && ![".symtab", ".strtab", ".shstrtab"].contains(&name) {
            let traits = format!("{} {} {:?}", section.size(), section.align(), section.flags());
            sections.entry(name).or_default().push((traits, section.data().unwrap_or_default()));
        }
    }
    sections
}
