//! What a worker is told to do. It needs only the toolchain: this program sends itself along, to
//! check there that the tools are the same before it runs them.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::server::{Blob, Fault, RemoteJob};
use crate::action::{Action, Command, FileId, Tools};
use crate::bytes::encode;

/// The argument with which a worker starts this program.
pub const WORKER_COMMAND: &str = "farm-job";

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub(crate) tools: Tools,
    pub(crate) commands: Vec<Command>,
}

impl Order {
    pub(crate) const FILE: &str = "order";
    pub(crate) const HAS_MESSAGES: u8 = 80;
    pub(crate) const TOOLS_DIFFER: u8 = 81;
    pub(crate) const TOOL_WAS_KILLED: u8 = 82;

    /// The job that carries out `action`, given the files of its inputs and their size.
    pub fn job(
        action: &Action,
        mut inputs: Vec<(String, Blob)>,
        weight: u64,
    ) -> io::Result<RemoteJob> {
        if action.outputs().count() != 1 {
            return Err(io::Error::other("a worker sends back only one output"));
        }
        let order = Self { tools: action.tools.clone(), commands: action.commands.clone() };
        inputs.push((Self::FILE.into(), Blob::Bytes(encode(&order)?.into())));
        inputs.push(("fatcc".into(), Blob::File(Arc::new(File::open("/proc/self/exe")?))));
        let text = |text: &OsString| {
            text.clone().into_string().map_err(|_| io::Error::other("a variable is not UTF-8"))
        };
        let variables = action.environment.variables.iter();
        let environment = variables.map(|(name, value)| Ok((text(name)?, text(value)?)));
        Ok(RemoteJob {
            args: vec!["./fatcc".into(), WORKER_COMMAND.into()],
            environment: environment.collect::<io::Result<_>>()?,
            inputs,
            output: FileId::Output(0).file_name(),
            weight,
        })
    }

    /// What a job's exit code says against its worker.
    pub(super) fn workers_fault(exit_code: i32) -> Option<Fault> {
        Some(match u8::try_from(exit_code) {
            Ok(0 | Self::HAS_MESSAGES) => return None,
            Ok(Self::TOOLS_DIFFER) => Fault::Lasting("a worker refused a job, because its clang, lld or their libraries differ from those here".into()),
            Ok(1 | 126 | 127) => Fault::Lasting(format!("a worker cannot run fatcc (exit code {exit_code})")),
            _ => Fault::Single("a job was killed on its worker".into()),
        })
    }
}
