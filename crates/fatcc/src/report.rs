//! The one voice in which fatcc reports its own errors.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use fatcc_driver::Error;

const ERROR: Style = AnsiColor::Red.on_default().bold();
const HINT: Style = AnsiColor::Cyan.on_default().bold();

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
