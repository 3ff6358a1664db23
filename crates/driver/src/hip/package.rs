//! Runs the passes of a plan side by side and puts their results together.

use fatbin::{Data, bundle, bundled_object, compressed, host_object};
use fatcc_engine::{Artifact, side_by_side};

use crate::clang::Effect;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::headers::Dependency;
use crate::messages;
use crate::pass::plan::{Packaging, Pass, Plan, PlannedEntry};
use crate::pass::{self, Compiled, Embedded, PLACEHOLDER, Unit};

/// The result of compiling one source file.
pub(super) struct Package {
    pub messages: Vec<u8>,
    pub contents: Result<Data>,
    pub dependencies: Vec<Dependency>,
}

/// `compression` is a zstd level.
pub(super) fn build(unit: Unit, plan: &Plan, compression: Option<i32>) -> Package {
    let embeds = |pass: &Pass| {
        matches!(plan.packaging, Packaging::FatBinary { .. }) && !pass.cc1.is_device()
    };
    let waits =
        |pass: &Pass| embeds(pass) && pass.cc1.causing(Effect::NeedsRealFatBinary).is_some();
    let early: Vec<&Pass> = plan.passes.iter().filter(|pass| !waits(pass)).collect();
    let compile = |pass: &&Pass| {
        pass::compile(
            unit,
            pass,
            if embeds(pass) { Embedded::Placeholder } else { Embedded::Nothing },
        )
    };
    let mut compiled = side_by_side(&early, compile);

    let mut packager = Packager { unit, plan, compression, compiled: &mut compiled };
    let contents = packager.contents();
    let names = plan.passes.iter().map(|pass| pass.name.as_str());
    let said: Vec<_> =
        names.zip(compiled.iter().map(|compiled| compiled.messages.as_slice())).collect();
    Package {
        messages: [plan.messages.clone(), messages::merge(&said)].concat(),
        contents,
        dependencies: compiled.into_iter().flat_map(|compiled| compiled.dependencies).collect(),
    }
}

struct Packager<'a> {
    unit: Unit<'a>,
    plan: &'a Plan,
    compression: Option<i32>,
    compiled: &'a mut Vec<Compiled>,
}

impl Packager<'_> {
    fn contents(&mut self) -> Result<Data> {
        let mut results =
            (0..self.compiled.len()).map(|index| self.result(index)).collect::<Result<Vec<_>>>()?;
        let filled = |entries: &[PlannedEntry]| -> Vec<bundle::Entry> {
            let fill = |entry: &PlannedEntry| {
                entry.pass.map(|pass| results[pass].clone()).unwrap_or_default()
            };
            entries
                .iter()
                .map(|entry| bundle::Entry { id: entry.id.clone(), data: fill(entry) })
                .collect()
        };
        let fat_binary = match &self.plan.packaging {
            Packaging::Bare => return Ok(results.remove(0)),
            Packaging::Sections { entries } => {
                return Ok(bundled_object::write(&filled(entries))?);
            }
            Packaging::FatBinary { entries, alignment } => compress(
                self.unit.cx,
                bundle::write(&filled(entries), *alignment),
                self.compression,
            )?,
        };
        let host_index = self.plan.passes.len() - 1;
        let host = &self.plan.passes[host_index];
        if host.cc1.is_device() {
            return Ok(fat_binary);
        }
        match results
            .get(host_index)
            .map(|object| host_object::replace_placeholder(object, PLACEHOLDER, &fat_binary))
        {
            // The host pass has waited for the real fat binary, or turns out to need it.
            None | Some(Err(fatbin::Error::Unsupported(_))) => {}
            Some(object) => return Ok(object?),
        }
        let path = self.unit.cx.scratch_file("fatbin", &fat_binary)?;
        self.compiled.truncate(host_index);
        self.compiled.push(pass::compile(
            self.unit,
            host,
            Embedded::FatBinary(&Artifact::open(path)?),
        ));
        self.result(host_index)
    }

    fn result(&mut self, index: usize) -> Result<Data> {
        let output = std::mem::replace(&mut self.compiled[index].output, Err(Error::Reported(1)))?;
        Ok(Data::from_file(output.file())?)
    }
}

pub(super) fn compress(cx: &Context, bundle: Data, level: Option<i32>) -> Result<Data> {
    let Some(level) = level else { return Ok(bundle) };
    let pack = || compressed::Packer::new(level)?.pack(&bundle);
    Ok(cx.engine.span("package", || "compress".into(), pack)?)
}
