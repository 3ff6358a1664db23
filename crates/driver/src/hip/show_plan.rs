//! What `-###` prints.

use std::path::{Path, PathBuf};

use crate::bytes::{Word, words};
use crate::clang::{Command, quote};
use crate::pass::plan::{Packaging, Plan};

/// The commands that the result is equal to, with comments for what fatcc does itself.
pub(super) fn text(plan: &Plan, output: &Path) -> Vec<u8> {
    let mut text = plan.messages.clone();
    let embeds = plan.packaging.embeds();
    let mut ptx_and_cubins = Vec::new();
    for pass in &plan.passes {
        text.extend(format!("# pass for {}\n", pass.name).bytes());
        let file = |extension: &str| PathBuf::from(format!("{}.{extension}", pass.name));
        let mut cc1 = pass.cc1.clone();
        if embeds && !cc1.is_device() {
            cc1 = cc1.with(words!["-fcuda-include-gpubinary", "fatbin"]);
        }
        text.extend(quote(&Command { program: cc1.program().into(), args: cc1.args(&file("o")) }));
        if let Some(ptxas) = &pass.ptxas {
            text.extend(quote(&ptxas.command(&[file("o")], &file("cubin"))));
            ptx_and_cubins.extend([file("o"), file("cubin")]);
        }
        if let Some(link) = &pass.link {
            text.extend(quote(&Command {
                program: link.program().into(),
                args: link.args(&[file("o")], &file("co")),
            }));
        }
    }
    if let Packaging::Nvidia(fatbinary) = &plan.packaging {
        text.extend(quote(&fatbinary.command(&ptx_and_cubins, "fatbin".as_ref())));
    }
    if let Packaging::FatBinary { entries, .. } | Packaging::Sections { entries } = &plan.packaging
    {
        let ids: Vec<_> = entries.iter().map(|entry| entry.id.as_str()).collect();
        text.extend(format!("# fatcc bundles {}\n", ids.join(",")).bytes());
    }
    text.extend([b"# fatcc writes ", output.bytes(), b"\n"].concat());
    text
}
