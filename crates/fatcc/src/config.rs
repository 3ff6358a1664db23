//! `fatcc config`, and the other views of the table of settings.

use std::io::Write;
use std::path::Path;

use fatcc_driver::setting_table::{self, GROUPS, Kind, Setting};
use fatcc_driver::{Result, config_file, has_setting, variable};
use roff::{Roff, bold, roman};
use serde_json::{Value, json};

use crate::terminal::printable;

#[derive(clap::Args, Default)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print the tables of docs/settings.md
    #[arg(long, hide = true)]
    markdown: bool,
}

pub fn run(args: &Args, cache_folder: Option<&Path>) -> Result<()> {
    let (mut out, file) = (std::io::stdout().lock(), config_file());
    if args.markdown {
        return Ok(out.write_all(markdown().as_bytes())?);
    }
    if args.json {
        let describe = |setting: &Setting| {
            let (source, value) = source_and_value(setting, cache_folder);
            (setting.name, json!({"value": value, "source": source}))
        };
        let all: Value = setting_table::all().map(describe).collect();
        return Ok(writeln!(
            out,
            "{:#}",
            json!({"file": file.as_ref().map(|path| path.to_string_lossy()), "settings": all})
        )?);
    }
    if let Some(file) = file {
        writeln!(
            out,
            "Config file: {}{}",
            file.display(),
            if file.is_file() { "" } else { " (not there)" }
        )?;
    }
    let width = setting_table::all().map(|setting| setting.name.len()).max().unwrap_or(0);
    for (title, group) in GROUPS {
        writeln!(out, "\n{title}")?;
        for setting in group {
            let (source, value) = source_and_value(setting, cache_folder);
            writeln!(
                out,
                "  {:width$}  {source:11}  {}",
                setting.name,
                printable(value.trim_end())
            )?;
        }
    }
    Ok(())
}

fn source_and_value(setting: &Setting, cache_folder: Option<&Path>) -> (&'static str, String) {
    let source = match std::env::var_os(setting.name) {
        Some(_) => "environment",
        None if has_setting(setting.name) => "config file",
        None => "default",
    };
    let value = match (variable(setting.name), cache_folder) {
        (Some(_), _) if setting.kind == Kind::Secret => "(hidden)".into(),
        (Some(value), _) => value.display().to_string(),
        (None, Some(folder)) if setting.name == "FATCC_CACHE_DIR" => folder.display().to_string(),
        (None, _) => setting.default.replace('`', ""),
    };
    (source, value)
}

fn markdown() -> String {
    let table = |(title, group): (&str, &[Setting])| {
        let rows = group.iter().map(|Setting { name, default, effect, .. }| {
            format!("| `{name}` | {default} | {effect} |\n")
        });
        format!(
            "## {title}\n\n| Variable | Default | Effect |\n|---|---|---|\n{}",
            String::from_iter(rows)
        )
    };
    GROUPS.map(table).join("\n")
}

pub fn man_section() -> Roff {
    let mut page = Roff::new();
    page.control("SH", ["ENVIRONMENT"]);
    page.text([roman("Each FATCC_ variable can also stand in ~/.config/fatcc/config.toml, in lower case and without that prefix.")]);
    for (title, group) in GROUPS {
        page.control("SS", [title]);
        for Setting { name, default, effect, .. } in group {
            let text = format!("{effect}. Default: {default}.");
            let parts = text.split('`').zip([false, true].into_iter().cycle());
            page.control("TP", []).text([bold(*name)]);
            page.text(Vec::from_iter(
                parts.map(|(part, is_code)| if is_code { bold(part) } else { roman(part) }),
            ));
        }
    }
    page
}
