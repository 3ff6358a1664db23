//! A project's headers and sources, drawn at random, and the edits that they get.

use fastrand::Rng;

use super::features::{Feature, LEADS, MISTAKEN, PRELUDE, SOUND};
use crate::support::BALLAST;

pub const SOURCES: [&str; 3] = ["a", "b", "c"];

struct Piece {
    feature: &'static Feature,
    id: u32,
    digit: u8,
}

#[derive(Default)]
struct File {
    pieces: Vec<Piece>,
    lead: &'static str,
    /// For a header, which kind of guard it has. For a source, whether it includes the common header itself.
    form: u8,
    has_crlf: bool,
    /// One for its device code, and one for its host code.
    digits: [u8; 2],
}

pub struct Sources {
    common: File,
    headers: [File; 3],
    sources: [File; 3],
    /// Each source has enough code to be cut into kernels, and to go to a worker.
    is_heavy: bool,
    /// A file with this many features loses one for each that it gains.
    most_pieces: usize,
    last_id: u32,
}

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

impl Piece {
    fn text(&self, part: &str, digit: u8) -> String {
        part.replace('@', &format!("_{}", self.id)).replace('$', &digit.to_string()) + "\n"
    }
}

impl File {
    fn declarations(&self) -> String {
        self.pieces.iter().map(|piece| piece.text(piece.feature.declared, piece.digit)).collect()
    }

    fn as_header(&self, name: &str, includes: &str) -> String {
        let text = format!("{includes}{}", self.declarations());
        self.as_saved(match self.form {
            0 | 1 => format!("#pragma once\n{text}"),
            _ => format!("// {name}\n#ifndef {name}_H\n#define {name}_H\n\n{text}#endif\n"),
        })
    }

    fn as_saved(&self, text: String) -> String {
        if self.has_crlf { format!("\u{feff}{}", text.replace('\n', "\r\n")) } else { text }
    }
}

impl Sources {
    pub fn draw(random: &mut Rng, features_per_source: usize, is_heavy: bool) -> Self {
        let mut drawn = Self {
            common: File::default(),
            headers: Default::default(),
            sources: Default::default(),
            is_heavy,
            most_pieces: features_per_source.max(5),
            last_id: 0,
        };
        for source in 0..SOURCES.len() {
            for _ in 0..features_per_source {
                drawn.add(random, source, SOUND);
            }
            drawn.reformat(random, source);
        }
        drawn
    }

    /// Each file's name and text.
    pub fn files(&self) -> Vec<(String, String)> {
        let includes = "#include \"prelude.h\"\n#include <value.h>\n#include <settings.h>\n";
        let mut files = vec![
            ("include/prelude.h".into(), PRELUDE.into()),
            ("include/common.h".into(), self.common.as_header("COMMON", includes)),
        ];
        for (index, name) in SOURCES.iter().enumerate() {
            let header = self.headers[index].as_header(name, "#include \"common.h\"\n");
            files.extend([
                (format!("src/{name}.h"), header),
                (format!("src/{name}.hip"), self.source(index)),
            ]);
        }
        files
    }

    fn source(&self, index: usize) -> String {
        let (source, name) = (&self.sources[index], SOURCES[index]);
        let [device, host] = source.digits;
        let common = if source.form == 0 { "#include <common.h>\n" } else { "" };
        let mut text =
            format!("{}{common}#include \"{name}.h\"\n{}", source.lead, source.declarations());
        if self.is_heavy {
            text += &format!("#define EDITED {device}\n{BALLAST}KERNEL(1) KERNEL(2)\n");
        }
        for piece in
            [&self.common, &self.headers[index], source].iter().flat_map(|file| &file.pieces)
        {
            let Feature { used, value, .. } = piece.feature;
            text += &piece.text(
                &format!("{used}\n__global__ void kernel@(int *out) {{ *out = {value}; }}"),
                index as u8,
            );
        }
        if self.is_heavy {
            text += "KERNEL(3)\n";
        }
        source.as_saved(text + &format!(
            "#if __has_include(\"late.h\")\n#include \"late.h\"\n#else\n#define LATE 0\n#endif\n\
             __global__ void last(float *out) {{ *out = *out / {device}.5f + VALUE + SETTING + LATE; }}\n\
             int host() {{ return {host} + VALUE; }}\n"
        ))
    }

    /// One of those that `source` reads.
    fn file(&mut self, random: &mut Rng, source: usize) -> (&mut File, &'static str) {
        match random.u8(..4) {
            0 | 1 => (&mut self.common, "the common header"),
            2 => (&mut self.headers[source], "the source's header"),
            _ => (&mut self.sources[source], "the source"),
        }
    }

    fn add(&mut self, random: &mut Rng, source: usize, features: &'static [Feature]) -> String {
        self.last_id += 1;
        let piece = Piece {
            feature: &features[random.usize(..features.len())],
            id: self.last_id,
            digit: random.u8(..4),
        };
        let most = self.most_pieces;
        let (file, name) = self.file(random, source);
        if file.pieces.len() == most {
            file.pieces.remove(random.usize(..most));
        }
        let done = format!("add to {name}: {:.60}", piece.feature.declared.replace('\n', " "));
        file.pieces.insert(random.usize(..=file.pieces.len()), piece);
        done
    }

    pub fn add_feature(&mut self, random: &mut Rng, source: usize) -> String {
        self.add(random, source, SOUND)
    }

    pub fn add_mistake(&mut self, random: &mut Rng, source: usize) -> String {
        self.add(random, source, MISTAKEN)
    }

    pub fn mend_mistakes(&mut self) {
        for file in [&mut self.common].into_iter().chain(&mut self.headers).chain(&mut self.sources)
        {
            file.pieces.retain(|piece| {
                !MISTAKEN.as_ptr_range().contains(&std::ptr::from_ref(piece.feature))
            });
        }
    }

    pub fn edit_feature(&mut self, random: &mut Rng, source: usize) -> String {
        let (file, name) = self.file(random, source);
        let Some(index) = random.choice(0..file.pieces.len()) else { return "do nothing".into() };
        if random.u8(..3) == 0 {
            file.pieces.remove(index);
            return format!("remove a feature from {name}");
        }
        file.pieces[index].digit = random.u8(..4);
        format!("edit a feature in {name}")
    }

    /// `side` is 0 for the device, and 1 for the host.
    pub fn edit_side(&mut self, random: &mut Rng, source: usize, side: usize) -> String {
        self.sources[source].digits[side] = random.u8(..6);
        format!("edit side {side}")
    }

    pub fn reformat(&mut self, random: &mut Rng, source: usize) -> String {
        self.sources[source].lead = if random.bool() { "" } else { pick(random, LEADS) };
        let (file, name) = self.file(random, source);
        (file.form, file.has_crlf) = (random.u8(..4), random.u8(..6) == 0);
        format!("change the source's start, and the form of {name}")
    }
}
