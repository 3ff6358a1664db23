//! Drops the code for other GPUs from a file.

mod linked;
mod references;
mod segments;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use object::LittleEndian as LE;
use object::elf::{self, Rela64};

use crate::bundle::{self, Entry, HIP_ALIGNMENT};
use crate::compressed::{DEFAULT_LEVEL, Packer};
use crate::data::Data;
use crate::elf::{Elf, Symbols};
use crate::error::{Error, Result};
use crate::host_object::{FATBIN_SECTION, KERNEL_SECTION};
use crate::processor::Processor;
use crate::scan::{self, Container, Format};
use crate::target::TargetId;
use crate::{archive, bundled_object, choice, kpack, nvidia, offload_binary};

const IN_KPACK: &str =
    "the device code is in kpack archives, one for each GPU; delete those that are not needed";

/// `file` with only the code that the GPUs in `keep` would run.
///
/// Bundles that were compressed stay so, and with `compress` all are. `progress` is told the size
/// of each container that is done. `folder` is where the members of a thin archive are.
pub fn thin(
    file: &Data,
    folder: &Path,
    keep: &[TargetId],
    compress: bool,
    progress: &mut dyn FnMut(u64),
) -> Result<Data> {
    let gpus = keep.iter().flat_map(choice::settings_of).collect();
    let mut thinner = Thinner {
        keep,
        gpus,
        compress,
        packer: None,
        containers: 0,
        served: HashSet::new(),
        progress,
    };
    let thinned = if archive::is_archive(file) {
        archive::rewrite(file, |member| {
            let thinned = thinner.object(&member.open(folder)?);
            thinned.map_err(|error| error.within(member.name.display()))
        })?
    } else {
        thinner.object(file)?
    };
    if thinner.containers == 0 {
        scan::data(file, folder, &mut |_| Ok(()))?;
        return Err(Error::Unsupported("there is no device code".into()));
    }
    match keep.iter().find(|gpu| !thinner.served.contains(gpu)) {
        Some(gpu) => Err(Error::Unsupported(format!("no code in it runs on {gpu}"))),
        None => Ok(thinned),
    }
}

struct Thinner<'a> {
    keep: &'a [TargetId],
    gpus: Vec<TargetId>,
    compress: bool,
    packer: Option<Packer>,
    containers: usize,
    /// The GPUs of `keep` that some code would run on.
    served: HashSet<&'a TargetId>,
    progress: &'a mut dyn FnMut(u64),
}

/// The new contents of a section, and where each bundle has gone: new offsets by old.
struct Repacked {
    data: Data,
    moves: BTreeMap<u64, u64>,
}

impl Repacked {
    /// Their old offsets.
    fn moved_bundles(&self) -> impl Iterator<Item = u64> {
        // The last pair is that of the section's end.
        self.moves.iter().rev().skip(1).filter(|(old, new)| old != new).map(|(&old, _)| old)
    }

    fn new_offset(&self, old: u64) -> Result<u64> {
        let unknown = || {
            Error::Unsupported(format!(
                "something points into the middle of a bundle in {FATBIN_SECTION}"
            ))
        };
        self.moves.get(&old).copied().ok_or_else(unknown)
    }
}

impl Thinner<'_> {
    /// The IDs of the entries that stay.
    fn kept<'e>(&mut self, entries: impl Iterator<Item = &'e Entry>) -> Result<HashSet<String>> {
        self.containers += 1;
        let (hosts, devices): (Vec<&Entry>, Vec<&Entry>) =
            entries.partition(|entry| entry.is_host());
        let chosen = self.gpus.iter().filter_map(|gpu| choice::best(&devices, gpu));
        let named = devices
            .iter()
            .copied()
            .filter(|entry| entry.target().is_some_and(|target| self.keep.contains(&target)));
        let is_unknown = |entry: &&Entry| self.keep.iter().any(|gpu| cannot_judge(entry, gpu));
        let kept: HashSet<String> = chosen
            .chain(named)
            .chain(devices.iter().copied().filter(is_unknown))
            .map(|entry| entry.id.clone())
            .collect();
        let is_served = |gpu: &&TargetId| {
            let may_run = |entry: &&Entry| {
                entry.target().as_ref() == Some(gpu)
                    || cannot_judge(entry, gpu) && is_generic(entry)
            };
            devices.iter().any(may_run)
                || choice::settings_of(gpu).iter().any(|gpu| choice::best(&devices, gpu).is_some())
        };
        self.served.extend(self.keep.iter().filter(is_served));
        if kept.is_empty() && !devices.is_empty() {
            let names: Vec<String> = devices.iter().map(|entry| entry.target_name()).collect();
            return Err(Error::Unsupported(format!(
                "a bundle would be left with nothing: it has code only for {}",
                names.join(", ")
            )));
        }
        Ok(kept.into_iter().chain(hosts.iter().map(|entry| entry.id.clone())).collect())
    }

    fn object(&mut self, file: &Data) -> Result<Data> {
        if scan::is_sequence(file) {
            return Ok(self.sequence(file)?.data);
        }
        if file.starts_with(kpack::MAGIC) {
            return Err(Error::Unsupported(IN_KPACK.into()));
        }
        if let Some(id) = scan::bare_id(file)? {
            return self.kept([Entry { id, data: file.clone() }].iter()).map(|_| file.clone());
        }
        if !file.starts_with(crate::elf::MAGIC) {
            return Ok(file.clone());
        }
        let mut elf = Elf::parse(file)?;
        if elf.position(kpack::SECTION).is_some() {
            return Err(Error::Unsupported(IN_KPACK.into()));
        }
        if let Some(name) =
            [KERNEL_SECTION, nvidia::SECTION].into_iter().find(|name| elf.position(name).is_some())
        {
            return Err(Error::Unsupported(format!(
                "the code in {name} cannot be thinned; build it for fewer targets"
            )));
        }
        let fat_binaries = elf.position(FATBIN_SECTION);
        if !elf.is_relocatable() {
            let Some(index) = fat_binaries else { return Ok(file.clone()) };
            return linked::replace(file, &elf, index, &self.sequence(&elf.sections[index].data)?);
        }
        let before = self.containers;
        if let Some(index) = fat_binaries {
            let repacked = self.sequence(&elf.sections[index].data)?;
            replace_in_object(&mut elf, index, repacked)?;
        }
        if let Some(index) = elf.position(offload_binary::SECTION) {
            elf.sections[index].data = self.sequence(&elf.sections[index].data)?.data;
        }
        let entries: Vec<Entry> =
            bundled_object::entries_of(&elf).map(|(_, entry)| entry).collect();
        if !entries.is_empty() {
            let kept = self.kept(entries.iter())?;
            elf.remove(|name| {
                name.strip_prefix(bundle::MAGIC.as_bytes())
                    .is_some_and(|id| !kept.contains(&*String::from_utf8_lossy(id)))
            })?;
        }
        Ok(if self.containers == before { file.clone() } else { elf.write() })
    }

    fn sequence(&mut self, old: &Data) -> Result<Repacked> {
        let mut new = Repacked { data: Data::default(), moves: BTreeMap::new() };
        scan::sequence(old, &mut |container| {
            let data = self.container(old, &container)?;
            new.data.align(if container.format == Format::OffloadBinary {
                8
            } else {
                HIP_ALIGNMENT
            });
            new.moves.insert(container.offset, new.data.len());
            new.data.append(&data);
            (self.progress)(container.len);
            Ok(())
        })?;
        new.moves.insert(old.len(), new.data.len());
        Ok(new)
    }

    fn container(&mut self, sequence: &Data, container: &Container) -> Result<Data> {
        if container.format == Format::Nvidia {
            return Err(Error::Unsupported(
                "NVIDIA's fat binaries cannot be thinned; nvprune does that".into(),
            ));
        }
        let entries = container.entries.iter().map(|(_, entry)| entry);
        let kept = self.kept(entries.clone())?;
        if container.format == Format::OffloadBinary {
            let mut binaries = Data::default();
            let mut end = container.offset;
            while let Some(offset) = sequence
                .skip_zeros(end)?
                .filter(|&offset| offset < container.offset + container.len)
            {
                let binary = offload_binary::OffloadBinary::read(&sequence.after(offset))?;
                end = offset + binary.data.len();
                binaries.append(&binary.with_only(|entry| kept.contains(&entry.id)));
                binaries.align(8);
            }
            return Ok(binaries);
        }
        let entries: Vec<Entry> =
            entries.filter(|entry| kept.contains(&entry.id)).cloned().collect();
        let mut offsets = container.entries.iter().filter_map(|(offset, _)| *offset);
        let is_aligned =
            offsets.all(|offset| (offset - container.offset).is_multiple_of(HIP_ALIGNMENT));
        let bundle = bundle::write(&entries, if is_aligned { HIP_ALIGNMENT } else { 1 });
        if !self.compress && matches!(container.format, Format::Bundle(_)) {
            return Ok(bundle);
        }
        match &mut self.packer {
            Some(packer) => packer.pack(&bundle),
            None => self.packer.insert(Packer::new(DEFAULT_LEVEL)?).pack(&bundle),
        }
    }
}

fn is_generic(entry: &Entry) -> bool {
    entry.target().is_none_or(|target| target.processor.ends_with("generic"))
}

/// Whether the table of processors is too old to say if `entry` runs on `gpu`.
fn cannot_judge(entry: &Entry, gpu: &TargetId) -> bool {
    let is_known = |name: &str| Processor::named(name).is_some() || !name.starts_with("gfx");
    entry.target().is_none_or(|target| !is_known(&target.processor))
        || !is_known(&gpu.processor) && is_generic(entry)
}

/// An object that `ld -r` has made holds several bundles, which symbols and addends point at.
fn replace_in_object(elf: &mut Elf, index: usize, repacked: Repacked) -> Result<()> {
    if repacked.moved_bundles().next().is_some() {
        references::check_relocation_forms(elf)?;
    }
    let mut symbols = Symbols::of(elf)?;
    let tables: Vec<usize> = elf.of_type(elf::SHT_RELA).map(|(table, _)| table).collect();
    for table in tables {
        let mut rows: Vec<Rela64<LE>> = elf.sections[table].table()?;
        for row in &mut rows {
            let symbol = symbols.rows.get((row.r_info.get(LE) >> 32) as usize);
            if let Some(symbol) = symbol.filter(|symbol| symbol.section == Some(index as u32)) {
                let base = symbol.raw.st_value.get(LE);
                let place = repacked.new_offset(base.wrapping_add_signed(row.r_addend.get(LE)))?;
                row.r_addend.set(LE, place.wrapping_sub(repacked.new_offset(base)?) as i64);
            }
        }
        elf.sections[table].set_table(&rows);
    }
    for symbol in symbols.rows.iter_mut().filter(|symbol| symbol.section == Some(index as u32)) {
        symbol.raw.st_value.set(LE, repacked.new_offset(symbol.raw.st_value.get(LE))?);
        symbol.raw.st_size.set(LE, 0);
    }
    elf.sections[index].data = repacked.data;
    symbols.store(elf)
}
