//! A timeline in Chrome's trace format, which Perfetto opens.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::system::locked;

const OPENING: &str = "{\"traceEvents\":[\n";
const CLOSING: &str = "\n]}\n";

pub(crate) struct Trace {
    path: PathBuf,
    spans: Mutex<Vec<Span>>,
}

struct Span {
    name: String,
    category: &'static str,
    start: u64,
    end: u64,
    figures: Value,
}

impl Trace {
    pub fn new(path: PathBuf) -> Self {
        Self { path, spans: Mutex::default() }
    }

    /// Adds a span that ends now.
    pub fn add(&self, category: &'static str, name: String, start: SystemTime, figures: Value) {
        let micros =
            |time: SystemTime| time.duration_since(UNIX_EPOCH).map_or(0, |d| d.as_micros() as u64);
        let (start, end) = (micros(start), micros(SystemTime::now()));
        locked(&self.spans).push(Span { name, category, start, end: end.max(start), figures });
    }

    /// Adds this process to the file, so that one file can show a whole build.
    pub fn save(&self, process_name: &str) -> io::Result<()> {
        let events: Vec<String> = self.events(process_name).iter().map(Value::to_string).collect();
        let mut options = fs_err::OpenOptions::new();
        let file = options.read(true).write(true).create(true).open(&self.path)?.into_file();
        file.lock()?;
        let has = |text: &str, offset: u64| {
            let mut found = vec![0; text.len()];
            file.read_exact_at(&mut found, offset).is_ok() && found == text.as_bytes()
        };
        let closing = file.metadata()?.len().saturating_sub(CLOSING.len() as u64);
        let (offset, lead) =
            if has(OPENING, 0) && has(CLOSING, closing) { (closing, ",\n") } else { (0, OPENING) };
        let text = format!("{lead}{}{CLOSING}", events.join(",\n"));
        file.write_all_at(text.as_bytes(), offset)?;
        file.set_len(offset + text.len() as u64)
    }

    fn events(&self, process_name: &str) -> Vec<Value> {
        let pid = std::process::id();
        let mut events = vec![
            json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": process_name}}),
        ];
        let mut spans = locked(&self.spans);
        spans.sort_by_key(|span| span.start);
        // Spans of one row must not overlap.
        let mut row_ends: Vec<u64> = Vec::new();
        for Span { name, category, start, end, figures } in spans.iter() {
            let row =
                row_ends.iter().position(|row_end| row_end <= start).unwrap_or(row_ends.len());
            row_ends.resize(row_ends.len().max(row + 1), 0);
            row_ends[row] = *end;
            events.push(json!({
                "ph": "X", "name": name, "cat": category, "pid": pid, "tid": row + 1, "ts": start, "dur": end - start,
                "args": figures.as_object().cloned().unwrap_or_default(),
            }));
        }
        events
    }
}
