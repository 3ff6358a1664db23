//! `fatcc cache`

use std::collections::BTreeSet;
use std::io::Write;

use fatcc_driver::{LEFT_TO_CLANG, Result, Settings};
use fatcc_engine::Store;
use fatcc_engine::statistics::{HITS, MISSES, REMOTE};

use crate::report::size;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show the cache's size, hits and misses, and what was left to clang
    Stats {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove all entries and reset the statistics
    Clear,
}

pub fn run(action: Action, settings: &Settings) -> Result<()> {
    let store = settings.open_store()?;
    let mut out = std::io::stdout().lock();
    let (files, bytes) = store.measure();
    match action {
        Action::Clear => {
            store.clear()?;
            writeln!(
                out,
                "Removed {} from {}",
                size(bytes.saturating_sub(store.measure().1)),
                store.root().display()
            )?;
        }
        Action::Stats { json: true } => {
            let counters = store.counters()?;
            let group = |name: &str| counters.get(name).cloned().unwrap_or_default();
            let stats = serde_json::json!({
                "folder": store.root().to_string_lossy(), "files": files, "bytes": bytes, "limit": store.limit(),
                "hits": group(HITS), "misses": group(MISSES), "left_to_clang": group(LEFT_TO_CLANG), "remote": group(REMOTE),
            });
            writeln!(out, "{stats:#}")?;
        }
        Action::Stats { json: false } => {
            writeln!(out, "Folder  {}", store.root().display())?;
            writeln!(out, "Size    {} of {}, in {files} files", size(bytes), size(store.limit()))?;
            print_counters(&store, &mut out)?;
        }
    }
    Ok(())
}

fn print_counters(store: &Store, out: &mut impl Write) -> Result<()> {
    let counters = store.counters()?;
    let [hits, misses, remote, declined] = [HITS, MISSES, REMOTE, LEFT_TO_CLANG]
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
    for (heading, counts) in [("Remote", remote), ("Left to clang", declined)] {
        if !counts.is_empty() {
            writeln!(out, "\n{heading}")?;
        }
        for (name, count) in counts {
            writeln!(out, "{count:>8}  {name}")?;
        }
    }
    Ok(())
}
