//! The man pages and the shells' completions.

use std::io;

use clap::builder::PossibleValuesParser;
use clap::{Arg, Command};
use clap_complete::Shell;
use fatbin::Processor;

use crate::config;

const AFTER_EQUALS: &str = include_str!("../../../../completions/after-equals.bash");
const NVIDIAS: [&str; 9] =
    ["sm_70", "sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_100", "sm_120"];

/// Each with its path under `share`.
pub(super) fn files(command: &Command) -> io::Result<Vec<(String, Vec<u8>)>> {
    let mut files = Vec::new();
    let compiling = Arg::new("offload-arch")
        .long("offload-arch")
        .value_name("ID[,ID]")
        .help("The GPUs to compile for");
    let mut command_with_gpus = with_gpus(command.clone().arg(compiling));
    for (shell, path) in [
        (Shell::Bash, "bash-completion/completions/fatcc"),
        (Shell::Zsh, "zsh/site-functions/_fatcc"),
        (Shell::Fish, "fish/vendor_completions.d/fatcc.fish"),
    ] {
        let mut text = Vec::new();
        clap_complete::generate(shell, &mut command_with_gpus, "fatcc", &mut text);
        if shell == Shell::Bash {
            text.extend(AFTER_EQUALS.replace("@GPUS@", &Vec::from_iter(gpus()).join(" ")).bytes());
        }
        files.push((path.into(), text));
    }
    let mut command = command.clone();
    command.build();
    for page in with_subcommands(&command).into_iter().cloned().map(clap_mangen::Man::new) {
        let mut text = Vec::new();
        page.render(&mut text)?;
        if page.get_filename() == "fatcc.1" {
            config::man_section().to_writer(&mut text)?;
        }
        files.push((format!("man/man1/{}", page.get_filename()), text));
    }
    Ok(files)
}

fn with_subcommands(command: &Command) -> Vec<&Command> {
    let shown =
        command.get_subcommands().filter(|sub| !sub.is_hide_set() && sub.get_name() != "help");
    shown.flat_map(with_subcommands).chain([command]).collect()
}

fn gpus() -> impl Iterator<Item = &'static str> {
    Processor::all().iter().map(|processor| processor.name).chain(NVIDIAS)
}

/// The options that take a GPU accept more than these names, so only completion lists them.
fn with_gpus(command: Command) -> Command {
    let takes_gpu = |arg: &Arg| {
        arg.get_value_names().is_some_and(|names| names.iter().any(|name| name.starts_with("ID")))
    };
    command
        .mut_args(|arg| {
            if takes_gpu(&arg) { arg.value_parser(PossibleValuesParser::new(gpus())) } else { arg }
        })
        .mut_subcommands(with_gpus)
}
