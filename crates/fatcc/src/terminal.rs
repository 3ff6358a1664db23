//! How fatcc prints: its errors, sizes, names and tables.

use std::io::Write;
use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use fatcc_driver::{Error, variable};

const ERROR: Style = AnsiColor::Red.on_default().bold();
const HINT: Style = AnsiColor::Cyan.on_default().bold();
const BAR_WIDTH: f64 = 20.0;
const SHORTEST_NAME: usize = 24;

pub fn error(error: &Error) {
    let reader_left =
        matches!(error, Error::Io(error) if error.kind() == std::io::ErrorKind::BrokenPipe);
    if matches!(error, Error::Reported(_)) || reader_left {
        return;
    }
    let mut stderr = anstream::stderr().lock();
    let _ = writeln!(stderr, "fatcc: {ERROR}error:{ERROR:#} {error}");
    if let Some(remedy) = error.remedy() {
        let _ = writeln!(stderr, "fatcc: {HINT}hint:{HINT:#} {remedy}");
    }
}

/// A size for people: three digits and a binary unit.
pub fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let value = bytes as f64 / 1024f64.powi(power as i32);
    let decimals = usize::from(power > 0 && value < 100.0);
    format!("{value:.decimals$} {}", ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
}

pub fn demangled(name: &str) -> String {
    let name = &*fatbin::kernel::without_unit_id(name);
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    printable(&symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.into()))
}

/// Names come from files, and must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "?")
}

/// Prints rows in columns. The first and the last are text, and the others are numbers.
pub fn print_table(out: &mut impl Write, rows: &[Vec<String>]) -> std::io::Result<()> {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in rows {
        let cell = |(column, (text, &width)): (usize, (&String, &usize))| match column {
            _ if column + 1 == widths.len() => {
                fitted(text, widths[..column].iter().sum::<usize>() + 2 * widths.len())
            }
            0 => format!("{text:width$}"),
            _ => format!("{text:>width$}"),
        };
        let cells: Vec<String> = row.iter().zip(&widths).enumerate().map(cell).collect();
        writeln!(out, "  {}", cells.join("  ").trim_end())?;
    }
    Ok(())
}

/// `name` without its middle, if it would not fit the terminal beside `used` columns. Other output gets all of it.
pub fn fitted(name: &str, used: usize) -> String {
    static WIDTH: LazyLock<Option<usize>> = LazyLock::new(|| {
        let asked = variable("COLUMNS").and_then(|text| text.to_str()?.parse().ok());
        asked.or_else(|| Some(console::Term::stdout().size_checked()?.1.into()))
    });
    WIDTH.map_or_else(
        || name.into(),
        |width| shortened(name, width.saturating_sub(used).max(SHORTEST_NAME)),
    )
}

fn shortened(name: &str, room: usize) -> String {
    let characters: Vec<char> = name.chars().collect();
    if characters.len() <= room {
        return name.into();
    }
    let tail = room / 3;
    characters[..room - tail - 1]
        .iter()
        .chain(&['…'])
        .chain(&characters[characters.len() - tail..])
        .collect()
}

/// A bar whose length is the share of `value` in `largest`.
pub fn bar(value: f64, largest: f64) -> String {
    "█".repeat((value / largest.max(f64::MIN_POSITIVE) * BAR_WIDTH).ceil() as usize)
}
