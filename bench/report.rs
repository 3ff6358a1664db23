//! The results, as a Markdown table.

use crate::measure::Cost;

#[derive(Default)]
pub struct Report {
    pub rows: Vec<Row>,
    remarks: Vec<String>,
}

pub struct Row {
    pub work: &'static str,
    pub peer: &'static str,
    /// The peer's seconds, then fatcc's.
    pub times: [f64; 2],
    cpu_times: Option<[f64; 2]>,
}

impl Row {
    pub fn ratio(&self) -> f64 {
        self.times[0] / self.times[1]
    }

    fn line(&self) -> String {
        let [peers, ours] = self.times.map(duration);
        let cpu = self.cpu_times.map_or(" | | ".into(), |[peers, ours]| {
            format!("{} | {} | {:.2}", duration(peers), duration(ours), peers / ours)
        });
        format!(
            "| {} | {} | {peers} | {ours} | {:.2} | {cpu} |",
            self.work,
            self.peer,
            self.ratio()
        )
    }
}

impl Report {
    pub fn row(&mut self, work: &'static str, peer: &'static str, costs: [impl Into<Cost>; 2]) {
        let [peers, ours] = costs.map(Into::into);
        let cpu_times = peers.cpu.zip(ours.cpu).map(Into::into);
        let row = Row { work, peer, times: [peers.wall, ours.wall], cpu_times };
        eprintln!("{}", row.line());
        self.rows.push(row);
    }

    pub fn memory(&mut self, work: &str, bytes: u64) {
        self.remark(format!("{work}: fatcc's own process peaks at {:.0} MB.", bytes as f64 / 1e6));
    }

    pub fn remark(&mut self, text: String) {
        eprintln!("{text}");
        self.remarks.push(text);
    }

    pub fn print(&self) {
        println!(
            "\n| Work | Peer | Its time | fatcc's time | Ratio | Its CPU time | fatcc's | Ratio |\n|---|---|--:|--:|--:|--:|--:|--:|"
        );
        self.rows.iter().for_each(|row| println!("{}", row.line()));
        println!();
        self.remarks.iter().for_each(|remark| println!("- {remark}"));
    }
}

fn duration(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.2} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.1} s"),
    }
}
