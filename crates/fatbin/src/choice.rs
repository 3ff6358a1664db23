//! Which entry of a container a GPU would run.

use crate::bundle::Entry;
use crate::processor::Processor;
use crate::scan::{Container, Format};
use crate::target::TargetId;

/// How much of a plain bundle's table the HIP runtime reads.
const VISIBLE_TABLE: u64 = 4096;
const PORTABLE: &str = "amdgcnspirv";

/// The GPUs that `gpu` may stand for: a real one has each of its features either on or off.
pub fn settings_of(gpu: &TargetId) -> Vec<TargetId> {
    let known = Processor::named(&gpu.processor);
    let values = |given: Option<bool>, has: bool| match given {
        None if has => vec![Some(false), Some(true)],
        _ => vec![given],
    };
    let mut all = Vec::new();
    for sramecc in values(gpu.sramecc, known.is_some_and(|known| known.has_sramecc)) {
        for xnack in values(gpu.xnack, known.is_some_and(|known| known.has_xnack)) {
            all.push(TargetId { sramecc, xnack, ..gpu.clone() });
        }
    }
    all
}

/// The entry that the runtime takes for `gpu`, or the reason why there is none.
///
/// HIP takes the first entry for the GPU's own processor, then for its generic target, then
/// portable SPIR-V. CUDA takes the newest cubin that fits, and then the newest PTX.
pub fn for_gpu<'a>(container: &'a Container, gpu: &TargetId) -> Result<&'a Entry, String> {
    let entries: Vec<&Entry> =
        container.device_entries().filter(|entry| !entry.data.is_empty()).collect();
    if matches!(container.format, Format::Bundle(table_len) if table_len > VISIBLE_TABLE) {
        return Err(format!(
            "the bundle's table is longer than the {VISIBLE_TABLE} bytes that the runtime reads"
        ));
    }
    let is_bundle = matches!(container.format, Format::Bundle(_) | Format::Compressed(..));
    let is_legible = |entry: &&Entry| {
        !is_bundle
            || (["hip-", "hipv4-", "hcc-"].iter().any(|kind| entry.id.starts_with(kind))
                && (entry.id.contains("amdhsa--") || entry.id.ends_with(PORTABLE)))
    };
    let legible: Vec<&Entry> = entries.iter().copied().filter(is_legible).collect();
    best(&legible, gpu).ok_or_else(|| {
        if let Some(entry) = best(&entries, gpu) {
            return format!("the runtime does not recognise the ID '{}'", entry.id);
        }
        let names: Vec<String> = entries.iter().map(|entry| entry.target_name()).collect();
        let close: Vec<&str> = names
            .iter()
            .map(String::as_str)
            .filter(|name| name.split(':').next() == Some(&gpu.processor))
            .collect();
        match (&close[..], &names[..]) {
            (_, []) => "there is no device code".into(),
            ([], _) => format!("there is code only for {}", names.join(", ")),
            _ => {
                format!("the code for {} needs other settings: {}", gpu.processor, close.join(", "))
            }
        }
    })
}

/// Like [`for_gpu`], by the targets alone.
pub(crate) fn best<'a>(entries: &[&'a Entry], gpu: &TargetId) -> Option<&'a Entry> {
    if let Some(("sm", number, _)) = nvidia_name(&gpu.processor) {
        let rank = |entry: &Entry| {
            let name = entry.target_name();
            let (family, own, suffix) = nvidia_name(&name)?;
            let fits = match (family, suffix) {
                (_, "a") => own == number,
                ("compute", "") => own <= number,
                ("sm" | "compute", _) => own <= number && own / 10 == number / 10,
                _ => false,
            };
            fits.then_some((family == "sm", own))
        };
        return entries
            .iter()
            .copied()
            .filter(|entry| rank(entry).is_some())
            .max_by_key(|entry| rank(entry));
    }
    let generic = Processor::named(&gpu.processor).and_then(|known| known.generic);
    [Some(gpu.processor.as_str()), generic, Some(PORTABLE)].into_iter().flatten().find_map(
        |processor| {
            let gpu = TargetId { processor: processor.into(), ..gpu.clone() };
            entries
                .iter()
                .copied()
                .find(|entry| entry.target().is_some_and(|target| target.covers(&gpu)))
        },
    )
}

/// `sm_90a` is ("sm", 90, "a").
fn nvidia_name(name: &str) -> Option<(&str, u32, &str)> {
    let (family, rest) = name.split_once('_')?;
    let (number, suffix) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    Some((family, number.parse().ok()?, suffix))
}
