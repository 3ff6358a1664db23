//! A node of the graph that runs another tool than clang.

use fatbin::Data;
use fatcc_engine::{Action, Command, Environment, Label, Lane, Outcome, Reach};

use super::link::wrapped::with_device_links;
use super::package::{Package, Packager};
use crate::bytes::words;
use crate::clang;
use crate::error::Result;
use crate::pass::{Piece, output_of};
use crate::plan::{Pass, Tool};
use crate::scratch::action_input;

pub(super) struct ToolJob<'a> {
    pub packager: &'a Packager<'a>,
    pub tool: Tool,
    pub command: &'a Command,
    /// The one that its first input comes from.
    pub pass: &'a Pass,
}

impl ToolJob<'_> {
    pub fn run(&self, inputs: Vec<Data>) -> Result<Package> {
        let Self { packager: Packager { executor, passes, tools, .. }, tool, command, pass } =
            *self;
        let source = pass.cc1.input();
        let subject = match tool {
            Tool::Lld | Tool::Ptxas => format!("{} [{}]", source.display(), pass.name),
            _ => source.display().to_string(),
        };
        let label = Label { subject, kind: tool.name() };
        let name = match tool {
            Tool::Ptxas | Tool::Fatbinary => "<PTX>".into(),
            _ => pass.object_name(),
        };
        let outcome = if tool == Tool::Lld {
            let pieces = inputs.into_iter().map(|data| Piece::new(name.clone(), data));
            let pieces = pieces.collect::<std::io::Result<Vec<_>>>()?;
            passes.run_lld(&Lane::new(executor), label.clone(), command.clone(), tools, &pieces)?
        } else {
            let action = Action {
                label: label.clone(),
                commands: vec![command.clone()],
                environment: clang::tool_environment(),
                tools: (*tools).clone(),
                inputs: inputs
                    .iter()
                    .map(|data| action_input(&name, data))
                    .collect::<std::io::Result<_>>()?,
                reach: Reach::Shared,
                ..Action::default()
            };
            if tool == Tool::Wrapper { self.run_wrapper(action)? } else { executor.run(&action)? }
        };
        let contents = output_of(&label, &outcome);
        Ok(Package {
            messages: [outcome.printed.messages, outcome.printed.answer].concat(),
            ..Package::of(contents)
        })
    }

    /// It finds further tools by itself, so only the links that it asks for are cached.
    fn run_wrapper(&self, action: Action) -> Result<Outcome> {
        let Packager { executor, passes, compression, .. } = self.packager;
        let environment = clang::with_old_compression(Environment::inherited());
        let mut action = Action { environment, reach: Reach::Uncached, only_waits: true, ..action };
        let args: Vec<_> = self.command.args.iter().map(|arg| arg.text.clone()).collect();
        with_device_links(executor, passes, self.command.program.as_ref(), &args, |options| {
            let compress = compression
                .map(|level| words!["--compress", format!("--compression-level={level}")]);
            action.commands[0]
                .args
                .extend(options.into_iter().chain(compress.unwrap_or_default()).map(Into::into));
            Ok(executor.run(&action)?)
        })
    }
}
