//! The worker's end of a job on a build farm.

use std::io;

use crate::action::Action;
use crate::bytes::decode;
use crate::executor::{Executor, Lane, Work};
use crate::outcome::Outcome;
use crate::process::{Environment, Finished};
use crate::remote::Order;
use crate::tools::identify;

/// Carries out the order in the working folder, and returns the job's exit code.
pub fn carry_out_order(executor: &Executor) -> io::Result<u8> {
    let Order { tools, commands } = decode(&fs_err::read(Order::FILE)?)?;
    let lane = Lane::new(executor);
    if !identify(&lane, &tools.programs).is_ok_and(|(here, _)| here.digest == tools.digest) {
        return Ok(Order::TOOLS_DIFFER);
    }
    let action = Action { commands, environment: Environment::inherited(), ..Action::default() };
    // The files are in the working folder already, and the output must stay there.
    let recipe = |work: &Work| {
        let mut finished = Finished::default();
        for command in &action.commands {
            finished =
                work.run(command.process(&action.environment, |file| file.file_name().into()))?;
            if !finished.status.success() || !finished.stderr.is_empty() {
                break;
            }
        }
        let mut outcome = Outcome { status: finished.status, ..Default::default() };
        outcome.printed.messages = finished.stderr;
        Ok(outcome)
    };
    let outcome = lane.run(&action, &recipe)?;
    Ok(match outcome.status.code() {
        Some(0) if outcome.printed.messages.is_empty() => 0,
        Some(_) => Order::HAS_MESSAGES,
        None => Order::TOOL_WAS_KILLED,
    })
}
