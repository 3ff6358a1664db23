//! Recognises, in the commands that clang would run, the passes of one source file.

use std::ffi::{OsStr, OsString};

use fatbin::EntryId;
use fatcc_engine::Key;
use serde::{Deserialize, Serialize};

use super::link::Link;
use super::nvidia::Tool;
use crate::bytes::Word;
use crate::clang::{Cc1, Class, Command, Listing};

/// Why clang does the whole job.
pub(crate) type Declined = String;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// The GPUs' passes in clang's order, then the host's.
    pub passes: Vec<Pass>,
    pub packaging: Packaging,
    /// Where clang would put the result.
    pub output: OsString,
    /// The driver's own warnings.
    pub messages: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Pass {
    /// A target ID, or `host`.
    pub name: String,
    /// Without its output, colour and fat binary.
    pub cc1: Cc1,
    /// Turns the compiled object into a code object.
    pub link: Option<Link>,
    /// Turns PTX into a cubin.
    pub ptxas: Option<Tool>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Packaging {
    /// The one pass's result, as it is.
    Bare,
    /// A bundle of the GPUs' code, alone or, if there is a host pass, inside its object.
    FatBinary { entries: Vec<PlannedEntry>, alignment: u64 },
    /// The host's object, with what fatbinary makes of the PTX and the cubin of each pass in turn.
    Nvidia(Tool),
    /// The host's object with a section for each entry: `-fgpu-rdc`.
    Sections { entries: Vec<PlannedEntry> },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PlannedEntry {
    pub id: String,
    /// The index of the pass that fills it. The host's entry in a fat binary is empty.
    pub pass: Option<usize>,
}

impl Plan {
    pub fn recognise(listing: &Listing, clang_version: u32) -> Result<Self, Declined> {
        let mut passes: Vec<Pass> = Vec::new();
        // What each pass has produced so far.
        let mut results: Vec<OsString> = Vec::new();
        let mut bundler = None;
        let mut ptx_and_cubins = Vec::new();
        let mut fatbinary = None;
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
                output = command.values("-output=").last().ok_or_else(unfamiliar)?.into();
                bundler = Some((command, output.clone()));
            } else if tool == "ptxas" && ptx_and_cubins.len() + 2 == passes.len() * 2 {
                let cubin: OsString =
                    command.value_after("--output-file").ok_or_else(unfamiliar)?.into();
                let ptxas = Tool::new(command, std::slice::from_ref(&output), &cubin)
                    .ok_or("an option for ptxas that names a file")?;
                passes.last_mut().ok_or_else(unfamiliar)?.ptxas = Some(ptxas);
                ptx_and_cubins.extend([output.clone(), cubin]);
            } else if tool == "fatbinary" && fatbinary.is_none() {
                let created: OsString =
                    command.value_after("--create").ok_or_else(unfamiliar)?.into();
                fatbinary = Some((
                    Tool::new(command, &ptx_and_cubins, &created).ok_or_else(unfamiliar)?,
                    created,
                ));
            } else if tool.begins("lld") || tool.begins("ld.lld") {
                let index = results
                    .iter()
                    .position(|result| command.args.contains(result))
                    .ok_or_else(unfamiliar)?;
                output = command.value_after("-o").ok_or_else(unfamiliar)?.into();
                let input = std::mem::replace(&mut results[index], output.clone());
                let link = Link::new(command, &input, &output);
                if !link.is_self_contained() {
                    return Err("an extra input or option for the device link".into());
                }
                passes[index].link = Some(link);
            } else {
                return Err(unfamiliar());
            }
        }

        let hosts = passes.iter().filter(|pass| !pass.cc1.is_device()).count();
        let host_is_last = passes.last().is_some_and(|pass| !pass.cc1.is_device());
        let packaging = match (bundler, fatbinary) {
            (None, None)
                if passes.len() == 1 && embedded.is_none() && ptx_and_cubins.is_empty() =>
            {
                Packaging::Bare
            }
            (None, Some((tool, created)))
                if host_is_last
                    && embedded.as_ref() == Some(&created)
                    && ptx_and_cubins.len() + 2 == passes.len() * 2 =>
            {
                Packaging::Nvidia(tool)
            }
            (Some((command, bundle)), None) if hosts == usize::from(host_is_last) => {
                let entries = entries(command, &results, clang_version).ok_or_else(unfamiliar)?;
                let is_linked = |entry: &PlannedEntry| {
                    entry.pass.is_none_or(|pass| passes[pass].link.is_some())
                };
                let alignment = command
                    .values("-bundle-align=")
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

impl Packaging {
    /// Whether the host pass takes in a fat binary.
    pub fn embeds(&self) -> bool {
        matches!(self, Self::FatBinary { .. } | Self::Nvidia(_))
    }
}

impl Pass {
    pub fn add_link_to(&self, key: Key) -> Key {
        self.link.iter().fold(key, |key, link| link.add_to(key))
    }

    fn new(cc1: &Cc1) -> Result<Self, Declined> {
        if cc1.language() == "cuda" && cc1.has("-fgpu-rdc") {
            return Err("relocatable CUDA code".into());
        }
        if let Some(option) = cc1.unsupported() {
            let name = option.name.around(b'=').map_or(&*option.name, |(name, _)| name);
            return Err(format!("the option {}", name.display()));
        }
        let cc1 = cc1.without(|option| {
            matches!(option.class, Class::Output | Class::Colour | Class::FatBinary)
        });
        Ok(Self { name: pass_name(&cc1), cc1, link: None, ptxas: None })
    }
}

/// The target ID that a device pass compiles for, or `host`.
pub(crate) fn pass_name(cc1: &Cc1) -> String {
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

fn entries(
    bundler: &Command,
    results: &[OsString],
    clang_version: u32,
) -> Option<Vec<PlannedEntry>> {
    bundler.values("-type=").all(|kind| kind == "o").then_some(())?;
    let ids = bundler.values("-targets=").last()?.to_str()?.split(',');
    let entry = |(id, input): (&str, &OsStr)| {
        let pass = results.iter().position(|result| result == input);
        let id = stored_id(id, clang_version)?;
        (pass.is_some() || input == "/dev/null").then_some(PlannedEntry { id, pass })
    };
    ids.zip(bundler.values("-input=")).map(entry).collect()
}

/// Until 17 the bundler stored IDs as it got them, and its readers expect no other form.
pub(crate) fn stored_id(id: &str, clang_version: u32) -> Option<String> {
    if clang_version < 17 {
        Some(id.to_owned())
    } else {
        EntryId::parse(id).map(|id| id.to_string())
    }
}
