//! `fatcc cache`

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

use fatcc_driver::explanation::topics::LEFT_TO_CLANG;
use fatcc_driver::{Result, Settings};
use fatcc_engine::Store;
use fatcc_engine::statistics::{HITS, MISSES, REMOTE, WITHOUT_SHORTCUT};
use fatcc_snapshot::{Registry, Resident};

use crate::moment;
use crate::terminal::size;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show the cache's size, hits and misses, what was left to clang, and the snapshots
    Stats {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Set the counts of hits and misses to zero
    ResetStats,
    /// Print the cache's folder
    Dir,
    /// Remove the entries that have not been used lately
    Prune {
        /// Keep what was used since then: an age such as 7d, or a date
        #[arg(long, default_value = "30d", value_name = "WHEN", value_parser = moment::parse)]
        unused_since: SystemTime,
        /// Then remove the least recently used, down to this size
        #[arg(long, value_parser = |text: &str| fatcc_driver::size(text).ok_or("write a size such as 500M or 20G"))]
        size: Option<u64>,
    },
    /// Remove all entries, end all snapshots and reset the statistics
    Clear,
}

pub fn run(action: Action, settings: &Settings) -> Result<()> {
    let store = settings.open_store()?;
    let mut out = std::io::stdout().lock();

    let registry = Registry::of(&store);
    match action {
        Action::Clear => {
            registry.clear();
            report_removal(&store, Store::clear)?;
        }
        Action::Prune { unused_since, size } => report_removal(&store, |store| {
            store.prune(size.unwrap_or(store.limit()), Some(unused_since))
        })?,
        Action::ResetStats => store.reset_counters()?,
        Action::Dir => out.write_all(
            &[store.root().parent().unwrap_or(store.root()).as_os_str().as_bytes(), b"\n"].concat(),
        )?,
        Action::Stats { json: true } => {
            let (files, bytes) = store.measure();
            let counters = store.counters()?;
            let group = |name: &str| counters.get(name).cloned().unwrap_or_default();
            let stats = serde_json::json!({
                "folder": store.root().to_string_lossy(), "files": files, "bytes": bytes, "limit": store.limit(),
                "hits": group(HITS), "misses": group(MISSES), "left_to_clang": group(LEFT_TO_CLANG), "remote": group(REMOTE),
                "without_shortcut": group(WITHOUT_SHORTCUT), "snapshots": registry.residents(),
            });
            writeln!(out, "{stats:#}")?;
        }
        Action::Stats { json: false } => {
            let (files, bytes) = store.measure();
            writeln!(out, "Folder  {}", store.root().display())?;
            writeln!(out, "Size    {} of {}, in {files} files", size(bytes), size(store.limit()))?;
            print_counters(&store, &mut out)?;
            let residents = registry.residents();
            writeln!(out, "\nSnapshots: {}", summary(&residents, settings))?;
            for Resident { description, bytes, .. } in residents {
                writeln!(out, "{:>12}  {description}", size(bytes))?;
            }
        }
    }
    Ok(())
}

fn report_removal(store: &Store, remove: impl FnOnce(&Store) -> std::io::Result<()>) -> Result<()> {
    let (_, before) = store.measure();
    remove(store)?;
    let (_, after) = store.measure();
    Ok(writeln!(
        std::io::stdout(),
        "Removed {} from {}; {} stay",
        size(before.saturating_sub(after)),
        store.root().display(),
        size(after)
    )?)
}

/// How many snapshots there are, and their memory.
pub fn summary(residents: &[Resident], settings: &Settings) -> String {
    let bytes = residents.iter().map(|resident| resident.bytes).sum();
    let limit = settings.snapshot_memory.unwrap_or_else(Registry::memory_limit);
    format!("{} resident, in {} of {}", residents.len(), size(bytes), size(limit))
}

fn print_counters(store: &Store, out: &mut impl Write) -> Result<()> {
    let counters = store.counters()?;
    let [hits, misses, remote, slower, declined] =
        [HITS, MISSES, REMOTE, WITHOUT_SHORTCUT, LEFT_TO_CLANG]
            .map(|group| counters.get(group).cloned().unwrap_or_default());
    writeln!(out, "\n{:20}{:>10}{:>10}", "", "Hits", "Misses")?;
    for kind in hits
        .keys()
        .chain(misses.keys())
        .map(String::as_str)
        .chain(["pass"])
        .collect::<BTreeSet<_>>()
    {
        writeln!(
            out,
            "{kind:20}{:>10}{:>10}",
            hits.get(kind).unwrap_or(&0),
            misses.get(kind).unwrap_or(&0)
        )?;
    }
    for (heading, counts) in
        [("Remote", remote), ("Without a shortcut", slower), ("Left to clang", declined)]
    {
        if !counts.is_empty() {
            writeln!(out, "\n{heading}")?;
        }
        for (name, count) in counts {
            writeln!(out, "{count:>8}  {name}")?;
        }
    }
    Ok(())
}
