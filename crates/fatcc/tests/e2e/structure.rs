//! The shape of the source itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::support::files_under;

/// For each of a crate's top modules, the others that it names.
fn imports(source: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for file in files_under(source) {
        let top = file.strip_prefix(source).unwrap().iter().next().unwrap();
        let top = Path::new(top).file_stem().unwrap().to_str().unwrap().to_owned();
        let text = std::fs::read_to_string(&file).unwrap();
        let named = text.split("crate::").skip(1).flat_map(|rest| {
            let list = rest.strip_prefix('{').and_then(|list| list.split('}').next());
            let word = |path: &str| {
                path.trim()
                    .split(|c: char| !c.is_alphanumeric() && c != '_')
                    .next()
                    .map(str::to_owned)
            };
            list.map_or(vec![rest], |list| list.split(',').collect()).into_iter().filter_map(word)
        });
        imports.entry(top.clone()).or_default().extend(named.filter(|name| *name != top));
    }
    imports
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    for name in ["driver", "engine"] {
        let mut left =
            imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src"));
        assert!(left.len() > 5, "{name}");
        let is_leaf = |left: &BTreeMap<String, BTreeSet<String>>, module: &String| {
            left[module].iter().all(|other| !left.contains_key(other))
        };
        while let Some(leaf) = left.keys().find(|module| is_leaf(&left, module)).cloned() {
            left.remove(&leaf);
        }
        assert_eq!(left, BTreeMap::new(), "{name}");
    }
}
