//! Compiles whose options ask for files beside the code, such as `--save-temps`.

use std::ffi::OsString;
use std::path::Path;

use fatbin::Data;
use fatcc_engine::{Environment, write_output};

use super::FOLDER;
use crate::args::Request;
use crate::bytes::{Word, joined, replace, words};
use crate::clang;
use crate::error::{Error, Result};
use crate::pass::{PassResult, VirtualFile, overlay_options};
use crate::session::Session;
use crate::toolchain::Compiler;

const OPTIONS: [&str; 4] =
    ["-gsplit-dwarf", "-fsave-optimization-record", "-ftime-trace", "-fstack-usage"];

fn saves_temps(request: &Request) -> bool {
    request.has_flag_starting(&["-save-temps", "--save-temps"])
}

pub(super) fn are_wanted(request: &Request) -> bool {
    saves_temps(request) || request.has_flag_starting(&OPTIONS)
}

/// Has clang's driver compile the first of `files`, and copies what else it writes to the working
/// folder. It works in a folder of its own, since programs of one name may be compiled at once.
pub(super) fn compile(
    session: &Session,
    clang: &Compiler,
    request: &Request,
    args: &[OsString],
    files: &[VirtualFile],
) -> Result<PassResult> {
    let [given, overlay, made] = [(); 3].map(|()| session.executor.scratch_folder());
    let (given, made) = (given?, made?);
    let name = Path::new(files[0].path.file_name().unwrap_or_default());
    let (source, output) = (given.join(name), made.join(name.with_extension("hsaco")));
    fs_err::write(&source, &files[0].text)?;

    let mut args = [args, &overlay_options(&overlay?, &files[1..])?].concat();
    args.extend(saves_temps(request).then(|| "-save-temps=obj".into()));
    args.push(joined(joined("-ffile-prefix-map=", &given), format!("={FOLDER}")));
    args.extend(words!["-fcolor-diagnostics", "-o", output, "-x", "hip", source]);
    let mut action = clang::action(name.display().to_string(), "driver", &clang.path, args);
    action.environment = Environment::inherited();
    let outcome = session.executor.run(&action)?;

    for file in fs_err::read_dir(&made)? {
        let file = file?;
        if file.path() != output {
            let contents = Data::open(&file.path())?;
            write_output(file.file_name().as_ref(), |copy| contents.write_to(copy))?;
        }
    }
    Ok(PassResult {
        messages: replace(&outcome.printed.messages, given.bytes(), FOLDER.as_bytes()),
        output: Error::unless_success("clang", outcome.status)
            .and_then(|()| Ok(Data::open(&output)?)),
        dependencies: Vec::new(),
    })
}
