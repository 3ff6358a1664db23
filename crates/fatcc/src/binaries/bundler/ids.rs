//! Entry IDs, as the bundler takes, writes and matches them.

use fatbin::bundle::Entry;
use fatbin::{EntryId, TargetId};
use fatcc_driver::{Error, Result};

const KINDS: [&str; 6] = ["host", "hip", "hipv4", "hcc", "openmp", "cuda"];

pub fn parse(texts: &[String]) -> Result<Vec<EntryId>> {
    let mut ids: Vec<EntryId> = Vec::new();
    for text in texts {
        let id = EntryId::parse(text).filter(|id| {
            KINDS.contains(&id.kind.as_str()) && text.len() <= fatbin::bundle::MAX_ID_LEN as usize
        });
        let id = id.ok_or_else(|| {
            Error::user(
                format!("'{text}' is not an entry ID"),
                "IDs look like host-x86_64-unknown-linux-gnu or hipv4-amdgcn-amd-amdhsa--gfx90a",
            )
        })?;
        if ids.contains(&id) {
            return Err(Error::user(
                format!("the target '{text}' is given twice"),
                "name each once",
            ));
        }
        ids.push(id);
    }
    Ok(ids)
}

pub fn check_for_bundling(ids: &[EntryId]) -> Result<()> {
    let hosts = ids.iter().filter(|id| id.is_host()).count();
    if hosts > 1 || (hosts == 0 && ids.iter().any(|id| id.kind == "openmp")) {
        return Err(Error::user(format!("there are {hosts} host targets"), "name exactly one"));
    }
    check_together(ids)
}

pub fn check_together(ids: &[EntryId]) -> Result<()> {
    let for_amd = ids.iter().filter(|id| id.triple.ends_with("amdhsa-") && !id.target.is_empty());
    let targets =
        for_amd.map(|id| id.target.parse()).collect::<std::result::Result<Vec<TargetId>, _>>()?;
    Ok(TargetId::check_together(&targets)?)
}

/// As version 22 writes it: only AMD's triple has an empty environment.
pub fn spelling(id: &EntryId) -> String {
    if id.triple.ends_with("amdhsa-") {
        return id.to_string();
    }
    let fields = id.triple.split('-').map(|field| if field.is_empty() { "unknown" } else { field });
    format!("{}-{}-{}", id.kind, fields.collect::<Vec<_>>().join("-"), id.target)
}

/// The entries that can stand for `wanted`, the closest first.
pub fn matching<'a>(entries: &'a [Entry], wanted: &EntryId, openmp_is_hip: bool) -> Vec<&'a Entry> {
    let family = |id: &EntryId| match id.kind.as_str() {
        "hip" | "hipv4" | "hcc" => "hip".to_owned(),
        "openmp" if openmp_is_hip => "hip".to_owned(),
        other => other.to_owned(),
    };
    // Toolchains differ in the vendor that they name, and in the fields that they leave out.
    let same_system = |id: &EntryId| {
        let mut fields = id.triple.split('-').zip(wanted.triple.split('-')).enumerate();
        fields.all(|(index, (a, b))| {
            a == b || index == 1 || [a, b].iter().any(|field| ["", "unknown"].contains(field))
        })
    };
    let distance = |entry: &Entry| {
        let id = EntryId::parse(&entry.id)
            .filter(|id| family(id) == family(wanted) && same_system(id))?;
        let covers =
            || Some(id.target.parse::<TargetId>().ok()?.covers(&wanted.target.parse().ok()?));
        (id.target == wanted.target || covers()?)
            .then_some((wanted.target.len().abs_diff(id.target.len()), id != *wanted))
    };
    let mut found: Vec<_> = entries.iter().filter(|entry| distance(entry).is_some()).collect();
    found.sort_by_key(|entry| distance(entry));
    found
}
