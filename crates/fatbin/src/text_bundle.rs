//! The bundle of preprocessed source, IR text or assembly: entries between comment lines.

use crate::bundle::{Entry, MAGIC};
use crate::data::Data;
use crate::error::{Result, malformed};

/// Lays out the entries, with markers that start with `comment`.
pub fn write(entries: &[Entry], comment: &str) -> Data {
    let mut text = Data::default();
    for Entry { id, data } in entries {
        text.append(&format!("\n{comment} {MAGIC}__START__ {id}\n").into_bytes().into());
        text.append(data);
        text.append(&format!("\n{comment} {MAGIC}__END__ {id}\n").into_bytes().into());
    }
    text
}

/// The entries; none if the text has no markers.
pub fn read(text: &[u8]) -> Result<Vec<Entry>> {
    let [start_mark, end_mark] = ["START", "END"].map(|word| format!("{MAGIC}__{word}__ "));
    let mut entries = Vec::new();
    let mut open: Option<(String, usize)> = None;
    let mut position = 0;
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let words =
            ["// ", "# ", "; "].iter().find_map(|comment| line.strip_prefix(comment.as_bytes()));
        let id_after = |mark: &str| {
            Some(
                String::from_utf8_lossy(words?.strip_prefix(mark.as_bytes())?.trim_ascii())
                    .into_owned(),
            )
        };
        match &open {
            None => open = id_after(&start_mark).map(|id| (id, position + line.len())),
            Some((id, start)) if id_after(&end_mark).as_ref() == Some(id) => {
                let ending = if line.ends_with(b"\r\n") { 2 } else { 1 };
                let contents = &text[*start..position.saturating_sub(ending).max(*start)];
                entries.push(Entry { id: id.clone(), data: contents.to_vec().into() });
                open = None;
            }
            Some(_) => {}
        }
        position += line.len();
    }
    match open {
        Some((id, _)) => {
            malformed(format!("entry '{id}' has no end marker: the file is truncated"))
        }
        None => Ok(entries),
    }
}
