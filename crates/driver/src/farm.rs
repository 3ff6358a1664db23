//! The commands about a build farm: a worker's, and the check of a remote.

use fatcc_engine::{
    Entry, FileId, Lane, NoResult, Order, RemoteMode, Roots, SlotPool, Tools, carry_out_order,
};

use crate::bytes::words;
use crate::clang;
use crate::error::{Error, Result};
use crate::session::Session;
use crate::settings::Settings;
use crate::toolchain::Toolchain;

/// Carries out the order in the working folder.
pub fn work() -> Result<()> {
    // The worker has shared out its cores already.
    let session = Session::new(&Settings::for_worker(), SlotPool::Serial, None, None);
    match carry_out_order(&session.executor)? {
        0 => Ok(()),
        code => Err(Error::Reported(code)),
    }
}

/// Tries all that the remote's mode allows, whatever went wrong before, and says what works.
pub fn check_remote(settings: &Settings) -> Result<String> {
    let Session { executor, .. } = Session::new(settings, SlotPool::Machine, None, None);
    let Some((remote, server)) = executor.remote().zip(settings.server.as_ref()) else {
        return Err(Error::user(
            "it is not used, because there is no cache",
            "turn the cache on, or unset FATCC_REMOTE",
        ));
    };
    let failed = |remedy: &'static str| {
        move |(NoResult::Miss(why) | NoResult::Fault(why) | NoResult::Resting(why))| {
            Error::user(format!("{}: {why}", server.name()), remedy)
        }
    };
    remote.end_rest();
    let key = Tools::unique().digest;
    if let Err(fault @ NoResult::Fault(_)) = remote.get::<()>(key, &Roots::default()) {
        return Err(failed(
            "check that it runs, and the address, instance, headers and certificates",
        )(fault));
    }
    let mut works = "read from";
    if remote.mode() >= RemoteMode::Write {
        let written = remote.put(key, &Roots::default(), &Entry::of((), Vec::new()));
        written
            .and_then(|()| remote.get::<()>(key, &Roots::default()))
            .map_err(failed("get the right to write there, or set FATCC_REMOTE_MODE=read"))?;
        works = "read from and written to";
    }
    if remote.mode() == RemoteMode::Execute {
        let clang = Toolchain::for_request(&Default::default())?.clang.path.canonicalize()?;
        let args = words!["-cc1", "-E", format!("-DUNIQUE={key}"), "-x", "c", "/dev/null", "-o"];
        let mut action = clang::action("doctor", "test job", &clang, args);
        action.commands[0].args.push(FileId::Output(0).into());
        action.tools = Tools::of(&Lane::new(&executor), &[clang.into()]);
        let job = Order::job(&action, Vec::new(), 0)?;
        let ran = remote.execute(&job, &executor.scratch_folder()?.join("output"));
        ran.map_err(failed("start workers that have this toolchain at the same paths and match FATCC_REMOTE_PLATFORM"))?;
        works = "read from and written to, and runs jobs with this clang";
    }
    Ok(format!("{} can be {works}", server.name()))
}
