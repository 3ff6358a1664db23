//! The new offload driver leaves the device's links to clang-linker-wrapper, so its listing does not
//! show them. This asks the wrapper what it would run, and then clang what that would run.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

use fatcc_engine::{Process, Work};

use super::listing::{ListedCommand, Listing};
use crate::bytes::{Word, joined, os, replace, words};

/// Stands for a space while a line is split, since the wrapper quotes only its program.
const SPACE: &[u8] = b"\0";

impl ListedCommand {
    pub fn is_wrapper(&self) -> bool {
        self.is_called("clang-linker-wrapper")
    }

    pub fn is_packager(&self) -> bool {
        self.is_called("llvm-offload-binary") || self.is_called("clang-offload-packager")
    }

    pub fn is_lld(&self) -> bool {
        self.is_called("lld") || self.is_called("ld.lld")
    }

    pub fn is_called(&self, start: &str) -> bool {
        self.program.file_name().is_some_and(|name| name.begins(start))
    }
}

/// Where a packager and a wrapper only make a fat binary, puts lld and the bundler in their place.
/// Anything unexpected leaves `listing` as it is. The first command of `work` lends its environment.
pub(super) fn look_inside(work: &Work, listing: &mut Listing) -> io::Result<()> {
    let makes_fat_binary = |pair: &[ListedCommand]| {
        pair[0].is_packager()
            && pair[1].is_wrapper()
            && pair[1].args.iter().any(|arg| arg == "--emit-fatbin-only")
    };
    let Some(position) = listing.commands.windows(2).position(makes_fat_binary) else {
        return Ok(());
    };
    if let Some(inner) = (Inquiry { work, listing }).commands(position)? {
        let outer: Vec<_> =
            listing.commands.splice(position..position + 2, inner.commands).collect();
        listing
            .consulted
            .extend(outer.into_iter().map(|command| command.program).chain(inner.consulted));
        listing.messages.extend(inner.messages);
    }
    Ok(())
}

struct Inquiry<'a> {
    work: &'a Work<'a>,
    listing: &'a Listing,
}

impl Inquiry<'_> {
    /// What the program prints, unless it fails.
    fn ask(&self, program: &Path, args: Vec<OsString>) -> io::Result<Option<Vec<u8>>> {
        let process = Process {
            program: program.into(),
            args,
            ..self.work.process(&self.work.action.commands[0])
        };
        let finished = self.work.run(process)?;
        Ok(finished.status.success().then_some(finished.stderr))
    }

    fn commands(&self, position: usize) -> io::Result<Option<Listing>> {
        let (packager, wrapper) =
            (&self.listing.commands[position], &self.listing.commands[position + 1]);
        let (Some(package), Some(output)) = (packager.value_after("-o"), wrapper.value_after("-o"))
        else {
            return Ok(None);
        };
        // The tools want their inputs to exist, and tell bitcode by its first bytes.
        let images: Vec<(&OsStr, &OsStr)> =
            packager.values("--image=").filter_map(target_and_file).collect();
        for (_, file) in &images {
            let mut writers = self
                .listing
                .commands
                .iter()
                .filter(|command| command.value_after("-o") == Some(file));
            let is_object =
                writers.any(|command| command.args.iter().any(|arg| arg == "-emit-obj"));
            if !Path::new(file).starts_with(&self.work.folder) {
                return Ok(None);
            }
            fs_err::write(file, if is_object { &b"\x7fELF"[..] } else { fatbin::bitcode::MAGIC })?;
        }
        if !Path::new(package).starts_with(&self.work.folder)
            || self.ask(&packager.program, packager.args.clone())?.is_none()
        {
            return Ok(None);
        }
        let own_output = |arg: &OsString| {
            if arg == output { self.work.folder.join("fatbin").into() } else { arg.clone() }
        };
        let args = wrapper.args.iter().map(own_output).chain(words!["--dry-run"]).collect();
        let Some(printed) = self.ask(&wrapper.program, args)? else { return Ok(None) };
        let with_spaces = wrapper
            .args
            .iter()
            .map(|arg| from_last_option(arg))
            .chain([self.work.folder.as_os_str()]);
        let Some(mut jobs) = parse(&printed, with_spaces) else { return Ok(None) };
        let Some(mut bundler) = jobs.pop().filter(|_| jobs.len() == images.len()) else {
            return Ok(None);
        };

        let mut inner = Listing::default();
        for (target, file) in images {
            let is_for_it = |job: &&ListedCommand| job.values("-mcpu=").any(|cpu| cpu == target);
            let Some(lld) = jobs
                .iter()
                .find(is_for_it)
                .map(|job| self.lld(job, file, &mut inner))
                .transpose()?
                .flatten()
            else {
                return Ok(None);
            };
            inner.commands.push(lld);
        }
        bundler
            .args
            .iter_mut()
            .filter(|arg| arg.begins("-output="))
            .for_each(|arg| *arg = joined("-output=", output));
        inner.commands.push(bundler);
        Ok(Some(inner))
    }

    /// The one command that the wrapper's `job` amounts to, with `file` for the copy that it extracts.
    fn lld(
        &self,
        job: &ListedCommand,
        file: &OsStr,
        inner: &mut Listing,
    ) -> io::Result<Option<ListedCommand>> {
        let is_copy = |arg: &&OsString| {
            Path::new(arg).starts_with(&self.work.folder) && arg.bytes().ends_with(b".o")
        };
        let [copy] = job.args.iter().filter(is_copy).collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        fs_err::copy(file, copy)?;
        let printed = self.ask(&job.program, [job.args.clone(), words!["-###"]].concat())?;
        let Some(mut listing) =
            printed.map(|text| Listing::parse(&text)).filter(|listing| !listing.has_errors())
        else {
            return Ok(None);
        };
        inner.consulted.push(job.program.clone());
        inner.messages.append(&mut listing.messages);
        let mut lld = listing.commands.pop().filter(|_| listing.commands.is_empty());
        lld.iter_mut()
            .flat_map(|lld| &mut lld.args)
            .filter(|arg| *arg == copy)
            .for_each(|arg| *arg = file.into());
        Ok(lld)
    }
}

/// From `file=FILE,triple=TRIPLE,arch=TARGET,…`.
fn target_and_file(image: &OsStr) -> Option<(&OsStr, &OsStr)> {
    let field =
        |name| image.bytes().split(|&byte| byte == b',').find_map(|field| os(field).after(name));
    field("arch=").zip(field("file="))
}

/// What the wrapper hands on of an argument such as `--device-compiler=TRIPLE=-DA=b c`.
fn from_last_option(arg: &OsStr) -> &OsStr {
    let first_space = arg.bytes().iter().position(|&byte| byte == b' ').unwrap_or(0);
    os(&arg.bytes()[arg.bytes()[..first_space]
        .iter()
        .rposition(|&byte| byte == b'=')
        .map_or(0, |sign| sign + 1)..])
}

/// The wrapper's lines of the form ` "PROGRAM" ARG ARG`. `whole` are the texts in which a space
/// does not end an argument. `None` if it says anything else.
fn parse<'a>(printed: &[u8], whole: impl Iterator<Item = &'a OsStr>) -> Option<Vec<ListedCommand>> {
    let whole = whole.filter(|text| text.bytes().contains(&b' '));
    let printed = whole.fold(printed.to_vec(), |all, text| {
        replace(&all, text.bytes(), &replace(text.bytes(), b" ", SPACE))
    });
    let command = |line: &[u8]| {
        let (program, args) = os(line.strip_prefix(b" \"")?).around(b'"')?;
        let word = |text: &[u8]| os(&replace(text, SPACE, b" ")).to_owned();
        let args = args.bytes().split(|&byte| byte == b' ').filter(|arg| !arg.is_empty());
        Some(ListedCommand {
            program: word(program.bytes()).into(),
            args: args.map(word).collect(),
        })
    };
    printed.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).map(command).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn known_spaces_survive(values in vec("[a-z/]{1,4}( [A-Z]{1,3})?", 1..2), plain in vec("-[a-z=]{1,6}", 0..4)) {
            let args: Vec<OsString> = values.iter().map(|value| format!("-L={value}")).chain(plain).map(Into::into).collect();
            let given: Vec<_> = args.iter().map(|arg| joined("--device-compiler=", arg)).collect();
            let line = [b" \"/my bin/clang\" ", args.join(" ".as_ref()).bytes(), b"\n"].concat();
            let parsed = parse(&line, given.iter().map(|arg| from_last_option(arg)));
            prop_assert_eq!(parsed, Some(vec![ListedCommand { program: "/my bin/clang".into(), args }]));
        }
    }
}
