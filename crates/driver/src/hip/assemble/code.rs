//! The inputs of an assembly, and which of them go into each target's code object.

use std::ffi::OsString;
use std::path::Path;

use fatbin::{CodeObject, Data, TargetId, bitcode, bundle, compressed, kernel, scan, text_bundle};
use fatcc_engine::FileId;

use crate::args::Request;
use crate::bytes::{contains, replace, words};
use crate::clang::{self, Cc1, Class};
use crate::error::{Error, Result};
use crate::hip::invocation::Invocation;
use crate::hip::link::device::TargetCode;
use crate::pass::{Piece, output_of};
use crate::persona::Persona;
use crate::scratch::action_input;

const TRIPLE: &str = "amdgcn-amd-amdhsa";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Bitcode,
    Assembly,
    Relocatable,
    CodeObject,
}

pub(super) struct Code {
    name: String,
    kind: Kind,
    pub data: Data,
    /// What it was compiled for, if it says.
    pub target: Option<TargetId>,
}

impl Code {
    /// The code in one file: several pieces of it if that is a bundle. IR text becomes bitcode.
    pub fn read(invocation: &Invocation, name: String, data: Data) -> Result<Vec<Self>> {
        let in_file = Error::in_file(name.clone());
        if data.is_empty() {
            return Err(Error::user(
                format!("{name} is empty"),
                "give bitcode, IR text, assembly or a code object",
            ));
        }
        let is_host_file =
            data.starts_with(b"\x7fELF") && kernel::Kind::of(&data) != kernel::Kind::CodeObject;
        if is_host_file
            || data.starts_with(fatbin::archive::MAGIC)
            || data.starts_with(bundle::MAGIC)
            || data.starts_with(compressed::MAGIC)
        {
            let mut entries = Vec::new();
            let mut collect = |container: scan::Container| {
                entries.extend(container.device_entries().cloned());
                Ok(())
            };
            scan::data(&data, Path::new(""), &mut collect).map_err(&in_file)?;
            if !entries.is_empty() {
                return Self::of_entries(invocation, &name, entries);
            }
        }
        if data.starts_with(b"\x7fELF") {
            let object = CodeObject::parse(&data).map_err(in_file)?;
            let kind = if object.is_linked() { Kind::CodeObject } else { Kind::Relocatable };
            return Ok(vec![Self { name, kind, data, target: Some(object.target()) }]);
        }
        let bytes = data.to_vec()?;
        if bytes.starts_with(bitcode::MAGIC) {
            bitcode::symbols(&bytes).map_err(&in_file)?;
            let target = bitcode::target(&bytes).map_err(in_file)?;
            return Ok(vec![Self { name, kind: Kind::Bitcode, data, target }]);
        }
        if bytes.contains(&0) {
            return Err(Error::user(
                format!("{name} is not bitcode, IR text, assembly or a code object"),
                "if it is text, save it as UTF-8",
            ));
        }
        let text = crate::bytes::plain_lines(&bytes);
        let bundled = text_bundle::read(&text).map_err(in_file)?;
        if !bundled.is_empty() {
            return Self::of_entries(invocation, &name, bundled);
        }
        let mut lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        if lines
            .clone()
            .any(|line| line.starts_with(b"define ") || line.starts_with(b"target triple"))
        {
            let bitcode = convert_ir(invocation, &name, &text.into(), "-emit-llvm-bc")?;
            return Self::read(invocation, name, bitcode);
        }
        let target = lines.find_map(|line| {
            let quoted = std::str::from_utf8(line.strip_prefix(b".amdgcn_target")?).ok()?;
            quoted.split('"').nth(1)?.split_once("--")?.1.parse().ok()
        });
        Ok(vec![Self { name, kind: Kind::Assembly, data: text.into(), target }])
    }

    fn of_entries(
        invocation: &Invocation,
        name: &str,
        entries: Vec<bundle::Entry>,
    ) -> Result<Vec<Self>> {
        let mut codes = Vec::new();
        for entry in entries.into_iter().filter(|entry| {
            kernel::Kind::of(&entry.data) != kernel::Kind::Other
                || !entry.data.to_vec().is_ok_and(|bytes| bytes.contains(&0))
        }) {
            if let Some(target) = entry.target() {
                let inner = Self::read(invocation, format!("{name}({target})"), entry.data)?;
                codes.extend(
                    inner.into_iter().map(|code| Self { target: Some(target.clone()), ..code }),
                );
            }
        }
        Ok(codes)
    }

    pub fn is_bitcode(&self) -> bool {
        self.kind == Kind::Bitcode
    }

    pub fn ir_text(&self, invocation: &Invocation) -> Result<Data> {
        convert_ir(invocation, &self.name, &self.data, "-emit-llvm")
    }

    /// What lld takes for `target`.
    fn piece(&self, invocation: &Invocation, target: &TargetId) -> Result<Piece> {
        let own = self.target.as_ref().unwrap_or(target);
        let data = match self.kind {
            Kind::Assembly => {
                let mut args = invocation.toolchain.options(invocation.request);
                args.extend(words![
                    "-target",
                    TRIPLE,
                    format!("-mcpu={own}"),
                    "-c",
                    "-x",
                    "assembler"
                ]);
                run_clang(invocation, &self.name, &self.data, args)?
            }
            Kind::Bitcode if !own.covers(target) => {
                let text = without_processor(&self.ir_text(invocation)?.to_vec()?);
                convert_ir(invocation, &self.name, &text.into(), "-emit-llvm-bc")?
            }
            _ => self.data.clone(),
        };
        Ok(Piece::new(self.name.clone(), data)?)
    }
}

/// The inputs that were made for `target` or for no GPU in particular. If all are for other GPUs,
/// the bitcode of one of the same generation: it has the same wave size and library routines.
pub(super) fn work_for(
    invocation: &Invocation,
    codes: &[Code],
    target: &TargetId,
) -> Result<TargetCode> {
    let generation =
        |id: &TargetId| id.processor.get(..id.processor.len().saturating_sub(2)).map(str::to_owned);
    let made_for: Vec<&TargetId> = codes.iter().filter_map(|code| code.target.as_ref()).collect();
    let is_bitcode = |id: &TargetId| {
        codes.iter().all(|code| code.target.as_ref() != Some(id) || code.is_bitcode())
    };
    let close =
        || made_for.iter().find(|id| generation(id) == generation(target) && is_bitcode(id));
    let source = made_for.iter().find(|id| id.covers(target)).or_else(close);
    if let ([first, ..], None) = (&made_for[..], source) {
        return Err(Error::user(
            format!("no input has code for {target}, and code for {first} cannot run there"),
            format!("add an input that is compiled with --offload-arch={target}"),
        ));
    }
    let fits = |code: &&Code| {
        code.target.as_ref().is_none_or(|id| id.covers(target) || Some(&id) == source)
    };
    let chosen: Vec<&Code> = codes.iter().filter(fits).collect();
    match (&chosen[..], chosen.iter().find(|code| code.kind == Kind::CodeObject)) {
        ([only], Some(_)) => return Ok(TargetCode::Done(only.data.clone())),
        (_, Some(linked)) => {
            return Err(Error::user(
                format!("{} is linked already, and there is more code for {target}", linked.name),
                "give one code object for each target",
            ));
        }
        _ => {}
    }
    let pieces =
        chosen.iter().map(|code| code.piece(invocation, target)).collect::<Result<Vec<_>>>()?;
    let libraries = if pieces.iter().any(needs_libraries) {
        device_libraries(invocation, target)?
    } else {
        Vec::new()
    };
    Ok(TargetCode::Link { pieces, libraries })
}

fn needs_libraries(piece: &Piece) -> bool {
    let bytes = piece.data.to_vec().unwrap_or_default();
    let symbols = bitcode::symbols(&bytes).unwrap_or_default();
    symbols.iter().any(|symbol| !symbol.is_defined && symbol.name.starts_with(b"__oc"))
}

/// Those that a HIP compile for `target` would get.
fn device_libraries(invocation: &Invocation, target: &TargetId) -> Result<Vec<Piece>> {
    let args = words![
        format!("--offload-arch={target}"),
        "--cuda-device-only",
        "-c",
        "-x",
        "hip",
        "/dev/null"
    ];
    let request = Request::parse(args, Persona::Hipcc)?;
    let compile = Invocation::new(invocation.session, &request)?;
    let listing = clang::dry_run(
        &compile.session.executor,
        &compile.toolchain.clang,
        &compile.whole_args(&[None], false),
    )?;
    let pass = listing.unwrap_or_default().commands.iter().find_map(Cc1::parse);
    let paths = pass
        .iter()
        .flat_map(|cc1| cc1.of_class(Class::Library))
        .map(|option| Path::new(option.value()));
    paths.map(|path| Ok(Piece::new(path.display().to_string(), Data::open(path)?)?)).collect()
}

/// IR text whose functions name no processor, and of its features only those that users choose.
fn without_processor(ir: &[u8]) -> Vec<u8> {
    let lines = ir.split_inclusive(|&byte| byte == b'\n').map(|line| {
        if !line.starts_with(b"attributes #") {
            return line.to_vec();
        }
        let rewrite = |word: &[u8]| match word.strip_prefix(b"\"target-features\"=\"") {
            Some(list) => {
                let features = list.split(|byte| b",\"".contains(byte));
                let kept: Vec<_> = features
                    .filter(|name| contains(name, "wavefrontsize") || contains(name, "cumode"))
                    .collect();
                Some([&b"\"target-features\"=\""[..], &kept.join(&b','), b"\""].concat())
            }
            None => (!word.starts_with(b"\"target-cpu\"=")).then(|| word.to_vec()),
        };
        line.split(|&byte| byte == b' ').filter_map(rewrite).collect::<Vec<_>>().join(&b' ')
    });
    lines.collect::<Vec<_>>().concat()
}

fn convert_ir(invocation: &Invocation, name: &str, ir: &Data, action: &str) -> Result<Data> {
    run_clang(
        invocation,
        name,
        ir,
        words!["-cc1", "-triple", TRIPLE, action, "-disable-llvm-passes", "-x", "ir"],
    )
}

/// Runs clang on a copy of `input`, with messages that name the original.
fn run_clang(
    invocation: &Invocation,
    name: &str,
    input: &Data,
    args: Vec<OsString>,
) -> Result<Data> {
    let Invocation { session, toolchain, .. } = invocation;
    let mut action =
        clang::action(name, "assemble", &toolchain.clang.path, [args, words!["-", "-o"]].concat());
    action.commands[0].args.push(FileId::Output(0).into());
    // Standard input keeps the name of a copy out of the result.
    action.commands[0].stdin = Some(0);
    action.inputs.push(action_input(name, input)?);
    let outcome = session.executor.run(&action)?;
    session.console.print(&replace(&outcome.printed.messages, b"<stdin>", name.as_bytes()));
    output_of(&action.label, &outcome)
}
