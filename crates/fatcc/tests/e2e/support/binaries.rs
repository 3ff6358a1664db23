//! Looks into outputs.

use std::collections::BTreeMap;

use fatbin::{Data, EntryId, bundle};
use object::{Object, ObjectSection, ObjectSymbol};

use super::{Project, toolchain};

pub fn section(file: &[u8], name: &str) -> Option<Vec<u8>> {
    Some(object::File::parse(file).unwrap().section_by_name(name)?.data().unwrap().to_vec())
}

pub fn symbols(file: &[u8]) -> Vec<String> {
    let file = object::File::parse(file).unwrap();
    file.symbols()
        .chain(file.dynamic_symbols())
        .map(|symbol| symbol.name().unwrap().to_owned())
        .collect()
}

/// The code objects, by target, of a bundle or of the first bundle in a host's file.
pub fn code_objects(file: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let bytes = if file.starts_with(b"\x7fELF") {
        section(file, ".hip_fatbin").unwrap()
    } else {
        file.to_vec()
    };
    let entries = bundle::read(&Data::from(bytes)).unwrap().entries.into_iter();
    let by_target = entries.map(|(_, entry)| {
        (EntryId::parse(&entry.id).unwrap().target, entry.data.to_vec().unwrap())
    });
    by_target.filter(|(target, _)| !target.is_empty()).collect()
}

pub fn targets_of(file: &[u8]) -> Vec<String> {
    code_objects(file).into_keys().collect()
}

pub fn kernels_of(code_object: &[u8]) -> Vec<String> {
    let mut names: Vec<_> = symbols(code_object)
        .iter()
        .filter_map(|name| Some(name.strip_suffix(".kd")?.to_owned()))
        .collect();
    names.sort();
    names.dedup();
    names
}

pub fn holds(haystack: &[u8], needle: impl AsRef<[u8]>) -> bool {
    haystack.windows(needle.as_ref().len()).any(|window| window == needle.as_ref())
}

/// The code that the HIP runtime would take from `bundle` for a GPU, asked of the library that it asks.
#[allow(unsafe_code)]
pub fn runtimes_choice(bundle: &[u8], gpu: &str) -> Option<Vec<u8>> {
    use std::ffi::{CString, c_char};
    #[repr(C)]
    struct Query {
        isa: *const c_char,
        size: usize,
        offset: u64,
    }
    const FAT_BINARY: u32 = 0x10;
    // Its calls are not safe from several threads.
    static LIBRARY: std::sync::Mutex<Option<libloading::Library>> = std::sync::Mutex::new(None);
    let mut library = LIBRARY.lock().unwrap();
    let isa = CString::new(format!("amdgcn-amd-amdhsa--{gpu}")).unwrap();
    let mut query = Query { isa: isa.as_ptr(), size: 0, offset: 0 };
    // SAFETY: the types are those of amd_comgr.h, and the library copies the bytes.
    unsafe {
        let open = || {
            ["libamd_comgr.so.3", "libamd_comgr.so.2"]
                .iter()
                .find_map(|name| libloading::Library::new(*name).ok())
        };
        let library = library.get_or_insert_with(|| open().expect("libamd_comgr is not installed"));
        let create =
            library.get::<extern "C" fn(u32, *mut u64) -> u32>("amd_comgr_create_data").unwrap();
        let set = library
            .get::<extern "C" fn(u64, usize, *const u8) -> u32>("amd_comgr_set_data")
            .unwrap();
        let look_up = library
            .get::<extern "C" fn(u64, *mut Query, usize) -> u32>("amd_comgr_lookup_code_object")
            .unwrap();
        let mut data = 0;
        assert_eq!(create(FAT_BINARY, &mut data), 0);
        assert_eq!(set(data, bundle.len(), bundle.as_ptr()), 0);
        assert_eq!(look_up(data, &mut query, 1), 0);
    }
    (query.size > 0).then(|| bundle[query.offset as usize..][..query.size].to_vec())
}

/// Each function's instructions, without their addresses and what depends on those.
pub fn functions(p: &Project, code_object: &[u8]) -> Vec<String> {
    p.write("code", code_object);
    let listing = toolchain()
        .tool(p, "llvm-objdump")
        .args("-d --no-leading-addr --no-show-raw-insn code")
        .ok()
        .stdout;
    let is_kept = |line: &&str| {
        !["s_add_u32", "s_addc_u32", "s_code_end", "s_nop", "..."]
            .iter()
            .any(|word| line.contains(word))
    };
    let instructions = |text: &str| {
        text.lines()
            .filter(is_kept)
            .map(|line| line.split("//").next().unwrap().trim())
            .collect::<Vec<_>>()
            .join("\n")
    };
    let mut functions: Vec<_> = listing.split("\n\n").skip(2).map(instructions).collect();
    functions.sort();
    functions
}
