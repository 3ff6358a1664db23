//! Recognises, in the commands that clang would run, the passes of one source file.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use fatbin::EntryId;
use fatcc_engine::Key;
use serde::{Deserialize, Serialize};

use crate::bytes::Word;
use crate::clang::{Cc1, Class, Command, Listing};

/// Why clang does the whole job.
pub(super) type Declined = String;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    /// The GPUs' passes in clang's order, then the host's.
    pub passes: Vec<Pass>,
    pub packaging: Packaging,
    /// Where clang would put the result.
    pub output: OsString,
    /// The driver's own warnings.
    pub messages: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Pass {
    /// A target ID, or `host`.
    pub name: String,
    /// Without its output, colour and fat binary.
    pub cc1: Cc1,
    /// Turns the compiled object into a code object.
    pub link: Option<Link>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Link {
    pub program: OsString,
    args: Vec<LinkArg>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum LinkArg {
    Text(OsString),
    Input,
    Output,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Packaging {
    /// The one pass's result, as it is.
    Bare,
    /// A bundle of the GPUs' code, alone or, if there is a host pass, inside its object.
    FatBinary { entries: Vec<PlannedEntry>, alignment: u64 },
    /// The host's object with a section for each entry: `-fgpu-rdc`.
    Sections { entries: Vec<PlannedEntry> },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PlannedEntry {
    pub id: String,
    /// The index of the pass that fills it. The host's entry in a fat binary is empty.
    pub pass: Option<usize>,
}

impl Link {
    pub fn args(&self, input: &Path, output: &Path) -> Vec<OsString> {
        let fill = |arg: &LinkArg| match arg {
            LinkArg::Text(text) => text.clone(),
            LinkArg::Input => input.into(),
            LinkArg::Output => output.into(),
        };
        self.args.iter().map(fill).collect()
    }
}

impl Plan {
    pub fn recognise(listing: &Listing, clang_version: u32) -> Result<Self, Declined> {
        let mut passes: Vec<Pass> = Vec::new();
        // What each pass has produced so far.
        let mut results: Vec<OsString> = Vec::new();
        let mut bundler = None;
        let mut embedded = None;
        let mut output = OsString::new();
        for command in &listing.commands {
            let tool = command.program.file_name().unwrap_or_default();
            if let Some(cc1) = Cc1::parse(command) {
                output = cc1.of_class(Class::Output).last().ok_or_else(unfamiliar)?.value().into();
                embedded =
                    cc1.of_class(Class::FatBinary).last().map(|option| option.value().to_owned());
                passes.push(Pass::new(&cc1)?);
                results.push(output.clone());
            } else if tool.begins("clang-offload-bundler") && bundler.is_none() {
                output = values(command, "-output=").last().ok_or_else(unfamiliar)?.into();
                bundler = Some((command, output.clone()));
            } else if tool.begins("lld") || tool.begins("ld.lld") {
                let index = results
                    .iter()
                    .position(|result| command.args.contains(result))
                    .ok_or_else(unfamiliar)?;
                output = command
                    .args
                    .iter()
                    .skip_while(|arg| *arg != "-o")
                    .nth(1)
                    .ok_or_else(unfamiliar)?
                    .clone();
                let input = std::mem::replace(&mut results[index], output.clone());
                passes[index].link = Some(link(command, &input, &output)?);
            } else {
                return Err(unfamiliar());
            }
        }

        let hosts = passes.iter().filter(|pass| !pass.cc1.is_device()).count();
        let host_is_last = passes.last().is_some_and(|pass| !pass.cc1.is_device());
        let packaging = match bundler {
            None if passes.len() == 1 && embedded.is_none() => Packaging::Bare,
            Some((command, bundle)) if hosts == usize::from(host_is_last) => {
                let entries = entries(command, &results, clang_version).ok_or_else(unfamiliar)?;
                let is_linked = |entry: &PlannedEntry| {
                    entry.pass.is_none_or(|pass| passes[pass].link.is_some())
                };
                let alignment = values(command, "-bundle-align=")
                    .last()
                    .and_then(|text| text.to_str()?.parse().ok());
                if entries.iter().all(is_linked) && (hosts == 0 || embedded == Some(bundle)) {
                    Packaging::FatBinary { entries, alignment: alignment.unwrap_or(1) }
                } else if embedded.is_none()
                    && passes.last().is_some_and(|host| host_is_last && host.cc1.has("-emit-obj"))
                {
                    Packaging::Sections { entries }
                } else {
                    return Err(unfamiliar());
                }
            }
            _ => return Err(unfamiliar()),
        };
        Ok(Self { passes, packaging, output, messages: listing.messages.clone() })
    }
}

impl Pass {
    pub fn add_link_to(&self, key: Key) -> Key {
        key.texts(
            self.link.iter().flat_map(|link| link.args(Path::new("input"), Path::new("output"))),
        )
    }

    fn new(cc1: &Cc1) -> Result<Self, Declined> {
        if let Some(option) = cc1.unsupported() {
            let name = option.name.around(b'=').map_or(&*option.name, |(name, _)| name);
            return Err(format!("the option {}", name.display()));
        }
        let cc1 = cc1.without(|option| {
            matches!(option.class, Class::Output | Class::Colour | Class::FatBinary)
        });
        Ok(Self { name: pass_name(&cc1), cc1, link: None })
    }
}

/// The target ID that a device pass compiles for, or `host`.
pub(super) fn pass_name(cc1: &Cc1) -> String {
    let Some(processor) = cc1.find("-target-cpu").filter(|_| cc1.is_device()) else {
        return "host".into();
    };
    let mut name = processor.value().to_string_lossy().into_owned();
    for feature in ["sramecc", "xnack"] {
        let features = cc1.options.iter().filter(|option| option.name == "-target-feature");
        if let Some(&[sign]) = features
            .filter_map(|option| option.value().bytes().strip_suffix(feature.as_bytes()))
            .next_back()
        {
            name += &format!(":{feature}{}", char::from(sign));
        }
    }
    name
}

fn unfamiliar() -> Declined {
    "clang's plan has a shape that fatcc does not know".into()
}

fn values<'a>(command: &'a Command, prefix: &'a str) -> impl Iterator<Item = &'a OsStr> {
    command.args.iter().filter_map(move |arg| arg.after(prefix))
}

fn link(command: &Command, input: &OsStr, output: &OsStr) -> Result<Link, Declined> {
    let mut args = Vec::new();
    for (index, arg) in command.args.iter().enumerate() {
        let follows = |options: &[&str]| {
            index > 0 && options.iter().any(|option| command.args[index - 1] == *option)
        };
        let is_plain = [
            "-flavor",
            "-m",
            "-o",
            "-shared",
            "--no-undefined",
            "--whole-archive",
            "--no-whole-archive",
        ]
        .iter()
        .any(|known| arg == known)
            || ["-plugin-opt=", "--lto-", "--compress-debug-sections="]
                .iter()
                .any(|known| arg.begins(known) && !arg.bytes().contains(&b'/'))
            || follows(&["-flavor", "-m"]);
        args.push(match arg {
            _ if arg == input => LinkArg::Input,
            _ if arg == output => LinkArg::Output,
            _ if is_plain => LinkArg::Text(arg.clone()),
            _ => return Err("an extra input or option for the device link".into()),
        });
    }
    Ok(Link { program: command.program.clone().into(), args })
}

fn entries(
    bundler: &Command,
    results: &[OsString],
    clang_version: u32,
) -> Option<Vec<PlannedEntry>> {
    values(bundler, "-type=").all(|kind| kind == "o").then_some(())?;
    let ids = values(bundler, "-targets=").last()?.to_str()?.split(',');
    let entry = |(id, input): (&str, &OsStr)| {
        let pass = results.iter().position(|result| result == input);
        // Until 17 the bundler stored IDs as it got them, and its readers expect no other form.
        let id = if clang_version < 17 { id.to_owned() } else { EntryId::parse(id)?.to_string() };
        (pass.is_some() || input == "/dev/null").then_some(PlannedEntry { id, pass })
    };
    ids.zip(values(bundler, "-input=")).map(entry).collect()
}
