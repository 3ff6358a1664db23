//! Links under the new offload driver. clang-linker-wrapper decides what goes into each GPU's link,
//! and writes the code that registers the result. fatcc stands in for its lld, and the stand-in hands
//! each link back to this process, where it is a job like any other.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use fatbin::Data;
use fatcc_engine::{Executor, Key, Label, Lane, Tools, decode, encode, write_output};

use crate::args::{Kind, response};
use crate::bytes::{Word, contains, joined, words};
use crate::clang::{self, ListedCommand, Listing};
use crate::error::{Error, Result};
use crate::explanation::THE_LINK;
use crate::hip::invocation::Invocation;
use crate::pass::{Passes, Piece, output_of};
use crate::plan::with_slots;
use crate::scratch::scratch_file;

/// The name under which the wrapper's clang starts this program. To a linker of another name,
/// clang gives other options.
pub const DEVICE_LINKER: &str = "fatcc-device-link/ld.lld";

/// Whether clang would link relocatable device code through the wrapper.
pub(super) fn is_used(invocation: &Invocation) -> Result<bool> {
    let Invocation { session, toolchain, .. } = invocation;
    let args = |input: PathBuf| [invocation.device_link_args(&[]), words![input]].concat();
    let real_args = || Ok(args(scratch_file(&session.executor, "input.o", &Data::default())?));
    let has_wrapper = |listing: &Listing| listing.commands.iter().any(ListedCommand::is_wrapper);
    let planned = clang::planned_as(
        &session.executor,
        "the link",
        &toolchain.clang,
        &args("input.o".into()),
        real_args,
        has_wrapper,
    )?;
    Ok(planned.is_some_and(|planned| planned.plan))
}

/// Does what clang's driver does with `args`.
pub(super) fn link(invocation: &Invocation, args: Vec<OsString>) -> Result<()> {
    let Invocation { session, request, toolchain, .. } = invocation;
    let is_plain = !request.dry_run
        && !request.has_kind(Kind::NeedsDriver)
        && !request.offloads_other_inputs();
    let listing =
        is_plain.then(|| clang::dry_run(&session.executor, &toolchain.clang, &args)).transpose()?;
    let Some(listing) = listing.flatten() else { return invocation.run_driver(THE_LINK, args) };
    session.console.print(&listing.messages);
    listing.commands.iter().try_for_each(|command| {
        if !command.is_wrapper() {
            return invocation.run_attached("clang", command, None);
        }
        with_device_links(
            &session.executor,
            &session.passes,
            &command.program,
            &command.args,
            |options| {
                let args = [command.args.clone(), options].concat();
                invocation.run_attached(
                    "the link",
                    &ListedCommand { args, ..command.clone() },
                    None,
                )
            },
        )
    })
}

/// Serves the links of the wrapper that `run` starts. That gets the options to add to `args`.
pub(in crate::hip) fn with_device_links<T>(
    executor: &Executor,
    passes: &Passes,
    wrapper: &Path,
    args: &[OsString],
    run: impl FnOnce(Vec<OsString>) -> Result<T>,
) -> Result<T> {
    let chooses_linker = |arg: &OsString| {
        arg.begins("--device-compiler=")
            && ["=-B", "=-fuse-ld", "=--ld-path"].iter().any(|option| contains(arg.bytes(), option))
    };
    let lld = wrapper.with_file_name("ld.lld");
    if args.iter().any(chooses_linker)
        || !lld.is_file()
        || std::env::var_os("COMPILER_PATH").is_some()
    {
        return run(Vec::new());
    }
    let stand_in = executor.scratch_folder()?.join(DEVICE_LINKER);
    stand_in.parent().map_or(Ok(()), fs_err::create_dir)?;
    fs_err::os::unix::fs::symlink(std::env::current_exe()?, &stand_in)?;
    let listener = UnixListener::bind_addr(&address(&stand_in)?)?;
    let server = Server { executor, passes, lld, tools: OnceLock::new() };
    std::thread::scope(|scope| {
        let serve = || {
            for channel in listener.incoming().map_while(io::Result::ok) {
                // Without a thread the channel is dropped, and its link fails.
                let _ = std::thread::Builder::new().spawn_scoped(scope, || server.answer(channel));
            }
        };
        std::thread::Builder::new().spawn_scoped(scope, serve)?;
        let at_once = if executor.has_workers() { 64 } else { executor.cores() };
        let result = run(words![
            joined("--device-compiler=--ld-path=", &stand_in),
            format!("--wrapper-jobs={at_once}")
        ]);
        let _ = rustix::net::shutdown(&listener, rustix::net::Shutdown::Both);
        result
    })
}

fn address(stand_in: &Path) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!(
        "fatcc/link/{}",
        Key::new("link").text(stand_in).finish()
    ))
}

struct Server<'a> {
    executor: &'a Executor,
    passes: &'a Passes,
    lld: PathBuf,
    tools: OnceLock<Tools>,
}

/// lld's exit code and messages.
type Answer = (u8, Vec<u8>);

impl Server<'_> {
    fn answer(&self, mut channel: UnixStream) -> io::Result<()> {
        if rustix::net::sockopt::socket_peercred(&channel)?.uid != rustix::process::geteuid() {
            return Ok(());
        }
        let mut request = Vec::new();
        channel.read_to_end(&mut request)?;
        let answer = self
            .link(decode(&request)?)
            .unwrap_or_else(|error| (1, format!("fatcc: error: {error}\n").into()));
        channel.write_all(&encode(&answer)?)
    }

    fn link(&self, args: Vec<OsString>) -> Result<Answer> {
        let listed = ListedCommand { program: self.lld.clone(), args: response::expand(args)? };
        let output =
            listed.value_after("-o").ok_or(io::Error::other("the device link has no output"))?;
        let is_input = |arg: &&OsString| {
            *arg != output
                && Path::new(arg).extension().is_some_and(|end| end == "o")
                && Path::new(arg).is_file()
        };
        let inputs: Vec<&OsStr> = listed.args.iter().filter(is_input).map(|arg| &**arg).collect();
        let read =
            |&path: &&OsStr| Piece::new(path.display().to_string(), Data::open(path.as_ref())?);
        let pieces = inputs.iter().map(read).collect::<io::Result<Vec<_>>>()?;

        let target = listed.values("-plugin-opt=mcpu=").last().unwrap_or_default();
        let label = Label { subject: format!("[{}]", target.display()), kind: "device link" };
        let tools = self
            .tools
            .get_or_init(|| Tools::of(&Lane::new(self.executor), &[self.lld.clone().into()]));
        let command = with_slots(&listed, &inputs, output);
        let outcome = self.passes.run_lld(
            &Lane::new(self.executor),
            label.clone(),
            command,
            tools,
            &pieces,
        )?;
        let code = match output_of(&label, &outcome) {
            Ok(code) => write_output(output.as_ref(), |file| code.write_to(file)).map(|()| 0)?,
            Err(Error::Reported(code)) => code,
            Err(error) => return Err(error),
        };
        Ok((code, [outcome.printed.messages, outcome.printed.answer].concat()))
    }
}

/// Is the stand-in at `own_path`.
pub fn relay_device_link(own_path: &Path, args: Vec<OsString>) -> Result<()> {
    let (mut channel, mut answer) = (UnixStream::connect_addr(&address(own_path)?)?, Vec::new());
    channel.write_all(&encode(&args)?)?;
    channel.shutdown(Shutdown::Write)?;
    channel.read_to_end(&mut answer)?;
    let (code, messages): Answer = decode(&answer)?;
    io::stderr().write_all(&messages)?;
    if code == 0 { Ok(()) } else { Err(Error::Reported(code)) }
}
