//! One answer of clang's driver for all the files that are compiled with the same options.
//!
//! The driver is asked about a stand-in. If the stand-in's names turn up only where they are
//! expected, the plan serves any file once they are replaced.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use fatbin::Data;

use super::invocation::{Invocation, Purpose};
use crate::args::Input;
use crate::bytes::{Word, os, replace};
use crate::clang::{self, Listing, Planned};
use crate::error::Result;
use crate::plan::{self, Graph};
use crate::scratch::scratch_file;

const MARK: &str = "fatccStandIn";
const CUID: &str = "-cuid=fatccStandIn";

/// The plan for `input`, unless it takes an answer of its own. `cuid` is fatcc's option, if the user has none.
pub(super) fn plan(
    invocation: &Invocation,
    input: &Input,
    cuid: Option<&OsString>,
    output: Option<&Path>,
) -> Result<Option<Planned<Graph>>> {
    let Invocation { session, request, toolchain, .. } = invocation;
    let (Some(name), Some(stem)) = (input.path.file_name(), input.path.file_stem()) else {
        return Ok(None);
    };
    // Without an ID, clang would hash the names. It takes other kinds of output for what they are.
    let has_cuid = cuid.is_some() || request.has_flag_starting(&["-cuid="]);
    if !has_cuid
        || !session.executor.has_cache()
        || input.is_stdin()
        || name.begins(".")
        || output.is_some_and(|output| output.extension().is_none())
    {
        return Ok(None);
    }
    let like =
        |path: &Path| PathBuf::from(MARK).with_extension(path.extension().unwrap_or_default());
    let args = |path: PathBuf| {
        let output = output.map(|output| Path::new("made").join(like(output)));
        let input = Input { path, language: input.language.clone() };
        invocation.compile_args(
            &input,
            cuid.map(|_| CUID.into()).as_ref(),
            output.as_deref(),
            Purpose::Plan,
        )
    };
    // The driver insists that its input exists.
    let real_args =
        || Ok(args(scratch_file(&session.executor, like(&input.path), &Data::default())?));
    let recognise = |listing: &Listing| {
        let mut plan = plan::plan(listing, toolchain.clang.version).ok()?;
        rename(&mut plan, Path::new(""), OsStr::new(""), None);
        let default_output = std::mem::take(&mut plan.output);
        let is_general = fatcc_engine::encode(&plan).is_ok_and(|bytes| {
            bytes.windows(MARK.len()).filter(|word| *word == MARK.as_bytes()).count()
                == uses_of_cuid(&plan)
        });
        is_general.then_some(Graph { output: default_output, ..plan })
    };
    let subject = input.path.display().to_string();
    let Some(Planned { plan: Some(mut plan), tools }) = clang::planned_as(
        &session.executor,
        &subject,
        &toolchain.clang,
        &args(like(&input.path)),
        real_args,
        recognise,
    )?
    else {
        return Ok(None);
    };
    rename(&mut plan, &input.path, name, cuid);
    plan.output = os(&replace(plan.output.bytes(), MARK.as_bytes(), stem.bytes())).into();
    Ok(Some(Planned { plan, tools }))
}

fn uses_of_cuid(plan: &Graph) -> usize {
    plan.passes().flat_map(|pass| &pass.cc1.options).filter(|option| option.name == CUID).count()
}

fn rename(plan: &mut Graph, path: &Path, name: &OsStr, cuid: Option<&OsString>) {
    for pass in plan.passes_mut() {
        pass.cc1.rename(path, name);
        for option in pass.cc1.options.iter_mut().filter(|option| option.name == CUID) {
            option.name = cuid.cloned().unwrap_or(CUID.into());
        }
    }
}
