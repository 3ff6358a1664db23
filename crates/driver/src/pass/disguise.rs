//! Puts stand-ins into bitcode for what LLVM only copies to its output: the name of one of several
//! equal GPUs, and the checksums of the sources. Jobs that differ in nothing else are then one job.

use std::io;
use std::path::Path;

use fatbin::rename::{self, Checksum};
use fatcc_engine::{Artifact, Command};

use crate::related::{Gpu, retarget};

#[derive(Default)]
pub(super) struct Disguise {
    /// The real one, and the head of its class.
    gpus: Option<[Gpu; 2]>,
    checksums: Vec<Checksum>,
}

impl Disguise {
    /// As much as `pieces` allow. They are put into it.
    pub fn put_on_inputs(pieces: &mut [Vec<u8>], gpus: Option<[Gpu; 2]>) -> Self {
        let mut checksums: Vec<Checksum> = Vec::new();
        let texts =
            pieces.iter().flat_map(|piece| fatcc_ir::source_checksums(piece).unwrap_or_default());
        let mut seen = std::collections::HashSet::new();
        checksums.extend(
            texts
                .filter_map(|text| hex::FromHex::from_hex(text).ok())
                .filter(|&sum: &Checksum| seen.insert(sum)),
        );
        // Assembly can ask for the GPU.
        let gpus = gpus.filter(|[real, head]| {
            real != head && !pieces.iter().any(|piece| fatcc_ir::has_assembler_directives(piece))
        });
        let disguise = Self { gpus, checksums };
        if disguise.is_empty() {
            return disguise;
        }
        let Ok(disguised) = pieces
            .iter()
            .map(|piece| disguise.put_on(piece.clone()))
            .collect::<io::Result<Vec<_>>>()
        else {
            return Self::default();
        };
        pieces.iter_mut().zip(disguised).for_each(|(piece, new)| *piece = new);
        disguise
    }

    pub fn is_empty(&self) -> bool {
        self.gpus.is_none() && self.checksums.is_empty()
    }

    pub fn command(&self, mut command: Command) -> Command {
        self.gpus.inspect(|&[real, head]| retarget(&mut command, real, head));
        command
    }

    pub fn put_on(&self, code: Vec<u8>) -> io::Result<Vec<u8>> {
        renamed(code, self.gpus, [&self.checksums, &self.stand_ins()])
    }

    pub fn take_off(&self, code: Vec<u8>) -> io::Result<Vec<u8>> {
        renamed(
            code,
            self.gpus.map(|[real, head]| [head, real]),
            [&self.stand_ins(), &self.checksums],
        )
    }

    pub fn put_on_file(&self, path: &Path) -> io::Result<()> {
        if self.is_empty() {
            Ok(())
        } else {
            fs_err::write(path, self.put_on(fs_err::read(path)?)?)
        }
    }

    /// `spare` is where the result goes, if it differs.
    pub fn take_off_file(&self, file: &Artifact, spare: &Path) -> io::Result<Artifact> {
        if self.is_empty() {
            return Ok(file.clone());
        }
        fs_err::write(spare, self.take_off(fs_err::read(file.path())?)?)?;
        Artifact::open(spare)
    }

    fn stand_ins(&self) -> Vec<Checksum> {
        let first = u128::from_be_bytes(*b"fatcc's sum \0\0\0\0");
        (first..).take(self.checksums.len()).map(u128::to_be_bytes).collect()
    }
}

fn renamed(
    mut code: Vec<u8>,
    gpus: Option<[Gpu; 2]>,
    [old, new]: [&[Checksum]; 2],
) -> io::Result<Vec<u8>> {
    if let Some([old, new]) = gpus {
        code = rename::processor(&code, old.name, new.name).map_err(io::Error::other)?;
    }
    if old.is_empty() {
        Ok(code)
    } else {
        rename::checksums(&code, old, new).map_err(io::Error::other)
    }
}
