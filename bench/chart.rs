//! The ratios as bars, in SVG.

use crate::report::Row;

const BARS_START: f64 = 400.0;
const LONGEST_BAR: f64 = 330.0;
const ROW_HEIGHT: usize = 28;

pub fn draw(rows: &[Row]) -> String {
    let scale = LONGEST_BAR / rows.iter().map(Row::ratio).fold(1.0, f64::max);
    let bottom = 40 + rows.len() * ROW_HEIGHT;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="820" height="{}" font-family="sans-serif" font-size="14">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="24" font-weight="bold">How many times as fast as hipcc: five GPUs, two cores</text>
"##,
        bottom + 28
    );
    for (index, row) in rows.iter().enumerate() {
        let (top, length) = (40 + index * ROW_HEIGHT, row.ratio() * scale);
        let peer =
            if row.peer == "hipcc" { String::new() } else { format!(", beside {}", row.peer) };
        svg += &format!(
            r##"<text x="12" y="{line}">{}{peer}</text><rect x="{BARS_START}" y="{top}" width="{length:.1}" height="20" fill="#2a7ab0"/><text x="{:.1}" y="{line}">{:.1}×</text>
"##,
            row.work.replace('`', ""),
            BARS_START + length + 6.0,
            row.ratio(),
            line = top + 15,
        );
    }
    svg + &format!(
        r##"<path d="M{even:.1} 36V{bottom}" stroke="#222" stroke-dasharray="3"/><text x="{even:.1}" y="{}" text-anchor="middle">1×</text>
</svg>
"##,
        bottom + 16,
        even = BARS_START + scale,
    )
}
