//! Runs the passes of a plan side by side and puts their results together.

use fatbin::{Data, bundle, bundled_object, compressed, host_object};
use fatcc_engine::{Artifact, side_by_side};

use crate::clang::Effect;
use crate::context::{Context, Step};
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
    let embeds = |pass: &Pass| plan.packaging.embeds() && !pass.cc1.is_device();
    let waits =
        |pass: &Pass| embeds(pass) && pass.cc1.causing(Effect::NeedsRealFatBinary).is_some();
    let early: Vec<&Pass> = plan.passes.iter().filter(|pass| !waits(pass)).collect();
    let compile = |pass: &&Pass| {
        let mut compiled = pass::compile(
            unit,
            pass,
            if embeds(pass) { Embedded::Placeholder } else { Embedded::Nothing },
        );
        let mut ptx_and_cubin = Vec::new();
        if let (Some(ptxas), Ok(ptx)) = (&pass.ptxas, &compiled.output) {
            let subject = format!("{} [{}]", pass.cc1.input().display(), pass.name);
            match ptxas.run(
                unit,
                Step { subject: &subject, kind: "ptxas" },
                std::slice::from_ref(ptx),
                &mut compiled.messages,
            ) {
                Ok(cubin) => ptx_and_cubin = vec![ptx.clone(), cubin],
                Err(error) => compiled.output = Err(error),
            }
        }
        (compiled, ptx_and_cubin)
    };
    let (mut compiled, ptx_and_cubins): (Vec<_>, Vec<_>) =
        side_by_side(&early, compile).into_iter().unzip();

    let mut packager = Packager {
        unit,
        plan,
        compression,
        compiled: &mut compiled,
        ptx_and_cubins: ptx_and_cubins.concat(),
    };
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
    ptx_and_cubins: Vec<Artifact>,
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
            Packaging::Nvidia(fatbinary) => {
                let subject = self.plan.passes[0].cc1.input().display().to_string();
                let step = Step { subject: &subject, kind: "fatbinary" };
                Data::from_file(
                    fatbinary
                        .run(self.unit, step, &self.ptx_and_cubins, &mut self.compiled[0].messages)?
                        .file(),
                )?
            }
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
