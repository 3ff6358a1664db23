//! The results, as a Markdown table.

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
}

impl Row {
    pub fn ratio(&self) -> f64 {
        self.times[0] / self.times[1]
    }

    fn line(&self) -> String {
        let [peers, ours] = self.times.map(duration);
        format!("| {} | {} | {peers} | {ours} | {:.2} |", self.work, self.peer, self.ratio())
    }
}

impl Report {
    pub fn row(&mut self, work: &'static str, peer: &'static str, times: [f64; 2]) {
        let row = Row { work, peer, times };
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
        println!("\n| Work | Peer | Its time | fatcc's time | Ratio |\n|---|---|--:|--:|--:|");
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
