//! The `-fgpu-rdc` part of a link: from the inputs' device code to an object that embeds it.

use std::io::Write;
use std::path::{Path, PathBuf};

use fatbin::host_object::{self, FATBIN_SECTION, FATBIN_SYMBOL, HANDLE_SECTION, HANDLE_SYMBOL};
use fatbin::{Data, archive, bundled_object};
use fatcc_engine::{Digest, write_output};

use super::device::{DevicePlan, TargetCode};
use super::host_line;
use super::units::{self, Unit};
use crate::args::{Input, Request};
use crate::bytes::{Word, joined};
use crate::clang;
use crate::error::{Error, Result};
use crate::hip::invocation::{Invocation, Replacements};
use crate::hip::package::compress;
use crate::plan::Declined;
use crate::scratch::scratch_file;

#[derive(Default)]
pub(super) struct Linked {
    /// To add to the host's link.
    pub objects: Vec<PathBuf>,
    /// For `-r`: what makes the names in the output its own.
    suffix: Option<String>,
}

/// Links the device code, and changes `objects` to what the host's linker should get.
pub(super) fn link(
    invocation: &Invocation,
    objects: &mut Replacements,
    output: &Path,
) -> Result<std::result::Result<Linked, Declined>> {
    let Invocation { session, request, toolchain, .. } = invocation;
    if request.inputs().any(may_hold_device_source) {
        return Ok(Err("an input is IR or preprocessed HIP".into()));
    }
    if request
        .inputs()
        .zip(&*objects)
        .any(|(input, object)| input.is_gpu_source() && object.is_none())
    {
        return Ok(Err("clang compiles a source in the same command".into()));
    }
    let mut args = invocation.whole_args(objects, false);
    args.retain(|arg| {
        arg != "--emit-static-lib" && !arg.begins("-save-temps") && !arg.begins("--save-temps")
    });
    let Some(host_line) = clang::dry_run(&session.executor, &toolchain.clang, &args)?
        .and_then(|mut listing| listing.commands.pop())
    else {
        return Ok(Err("clang refuses the arguments".into()));
    };
    let mut units = units::find(&host_line::input_files(host_line.args)?)?;
    for (input, object) in request.inputs().zip(objects.iter()) {
        if let Some(unit) = units.iter_mut().find(|unit| Some(&unit.path) == object.as_ref()) {
            unit.name = input.path.display().to_string();
        }
    }
    let targets = match units.first() {
        Some(first) if invocation.targets.is_empty() => first.targets(),
        _ => invocation.targets.clone(),
    };
    let work_for = |target| {
        let pieces = units.iter().map(|unit| unit.code_for(target)).collect::<Result<_>>()?;
        Ok(TargetCode::Link { pieces, libraries: Vec::new() })
    };
    let Some(plan) = DevicePlan::ask(invocation, &targets)? else {
        return Ok(Err("clang's plan has a shape that fatcc does not know".into()));
    };
    if units.is_empty() && !request.dry_run {
        return Ok(Ok(Linked::default()));
    }
    let work = plan.links.iter().map(|link| work_for(&link.target)).collect::<Result<Vec<_>>>()?;

    let mut names: Vec<String> = units.iter().flat_map(|unit| unit.references.clone()).collect();
    names.sort();
    names.dedup();
    let keep = saved_temps(request, output);
    let bundle_path = PathBuf::from(joined(keep.as_deref().unwrap_or(output), ".hipfb"));
    if request.has_flag("-fhip-dump-offload-linker-script") {
        std::io::stderr().write_all(&assembly(&names, &bundle_path))?;
    }
    if request.dry_run {
        session.console.print(&plan.text(
            &units.iter().map(|unit| unit.name.as_str()).collect::<Vec<_>>(),
            keep.is_some(),
        ));
        return Ok(Ok(Linked::default()));
    }
    let fat_binary = compress(
        &session.executor,
        plan.run(session, work, keep.as_deref())?,
        request.compression(),
    )?;
    if keep.is_some() {
        write_output(&bundle_path, |file| fat_binary.write_to(file))?;
    }
    let embedding = host_object::embed_fat_binary(
        &host_object::empty(&plan.host_triple)?,
        &fat_binary,
        &names,
    )?;
    let suffix = || Digest::of_reader(fat_binary.reader()).map(|digest| format!("{digest:.16}"));
    if request.has_flag("--emit-static-lib") {
        return library_members(invocation, objects, &units, embedding, &suffix()?).map(Ok);
    }
    for (input, object) in request.inputs().zip(objects) {
        let path = object.as_ref().unwrap_or(&input.path);
        if let Some(host) = units
            .iter()
            .find(|unit| unit.path == *path && !unit.is_member)
            .and_then(|unit| unit.bare_host.as_ref())
        {
            *object = Some(scratch_file(&session.executor, file_name(&input.path), host)?);
        }
    }
    let suffix = request.has_flag("-r").then(suffix).transpose()?;
    // The device link takes archives in any order. Naming them again lets the host's do so too.
    let mut objects: Vec<PathBuf> =
        units.iter().filter(|unit| unit.is_member).map(|unit| unit.path.clone()).collect();
    objects.dedup();
    objects.push(scratch_file(&session.executor, "fatbin.o", &embedding)?);
    Ok(Ok(Linked { objects, suffix }))
}

/// A library gets the host's side of every object, and all members of the archives that are among
/// the inputs or have given device code.
fn library_members(
    invocation: &Invocation,
    objects: &mut Replacements,
    units: &[Unit],
    embedding: Data,
    suffix: &str,
) -> Result<Linked> {
    let write = |name: &Path, object: Data| -> Result<PathBuf> {
        let host = || match units::bare_host(&object)? {
            Some(host) => Ok(host),
            None if !object.starts_with(b"\x7fELF") => Ok(object.clone()),
            None => host_object::make_names_unique(&bundled_object::host(&object)?, suffix),
        };
        Ok(scratch_file(
            &invocation.session.executor,
            file_name(name),
            &host().map_err(Error::in_file(name.display()))?,
        )?)
    };
    let members = |path: &Path| -> Result<Vec<PathBuf>> {
        let file = Data::open(path)?;
        if !archive::is_archive(&file) {
            return Ok(vec![write(path, file)?]);
        }
        let members = archive::read(&file).map_err(Error::in_file(path.display()))?;
        members
            .iter()
            .map(|member| write(&member.name, member.open(path.parent().unwrap_or(path))?))
            .collect()
    };
    let mut done = std::collections::HashSet::new();
    let mut rest = Vec::new();
    for (input, object) in invocation.request.inputs().zip(objects) {
        let path = object.clone().unwrap_or_else(|| input.path.clone());
        if object.is_some()
            || !["c", "s", "S"].iter().any(|end| path.extension() == Some(end.as_ref()))
                && input.language.is_none()
        {
            done.insert(path.canonicalize().ok());
            let mut members = members(&path)?.into_iter();
            *object = members.next();
            rest.extend(members);
        }
    }
    for unit in units.iter().filter(|unit| done.insert(unit.path.canonicalize().ok())) {
        rest.extend(members(&unit.path)?);
    }
    rest.push(write("fatbin.o".as_ref(), embedding)?);
    Ok(Linked { objects: rest, suffix: None })
}

impl Linked {
    /// After `-r`, takes the bitcode out of the output, which has had its device link.
    pub fn finish(self, output: &Path) -> Result<()> {
        let Some(suffix) = self.suffix.filter(|_| output.is_file()) else { return Ok(()) };
        let object = bundled_object::host(&Data::open(output)?)
            .and_then(|object| host_object::make_names_unique(&object, &suffix));
        let object = object.map_err(Error::in_file(output.display()))?;
        Ok(write_output(output, |file| object.write_to(file))?)
    }
}

fn file_name(input: &Path) -> PathBuf {
    Path::new(input.file_name().unwrap_or("input".as_ref())).with_extension("o")
}

fn may_hold_device_source(input: &Input) -> bool {
    let language = input.language.as_deref().or(input.path.extension()).unwrap_or_default();
    ["bc", "ll", "ir", "hipi", "hip-cpp-output"].iter().any(|known| language == *known)
}

/// How the names of kept files start, under `-save-temps`.
fn saved_temps(request: &Request, output: &Path) -> Option<PathBuf> {
    let place = request.last_value("-save-temps").or(request.last_value("--save-temps"))?;
    Some(if place == "=obj" { output.into() } else { output.file_name()?.into() })
}

/// The assembly that the embedding object stands for.
fn assembly(names: &[String], bundle: &Path) -> Vec<u8> {
    let labels = |start: &str| -> String {
        let chosen = names.iter().filter(|name| name.starts_with(start));
        chosen
            .map(|name| {
                format!("  .globl {name}\n  .protected {name}\n  .type {name},@object\n{name}:\n")
            })
            .collect()
    };
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let mut text = format!(
        "  .section {FATBIN_SECTION},\"a\",@progbits\n  .p2align 12\n{}  .incbin \"{}\"\n",
        labels(FATBIN_SYMBOL),
        bundle.bytes().iter().map(escape).collect::<String>()
    );
    let handles = labels(HANDLE_SYMBOL);
    if !handles.is_empty() {
        text += &format!(
            "  .section {HANDLE_SECTION},\"aw\",@progbits\n  .p2align 3\n{handles}  .zero 8\n"
        );
    }
    (text + "  .section .note.GNU-stack,\"\",@progbits\n").into_bytes()
}
