//! The devices of this machine, through the OpenCL ICD loader, which is loaded only when needed.

#![allow(unsafe_code, reason = "calls a C library")]

use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use fatcc_engine::{
    Action, Command, Digest, Environment, Executor, Process, Reach, Recorder, Work,
};
use libloading::{Library, Symbol};

use super::device::{Facts, names};
use crate::bytes::words;
use crate::error::{Error, Result};

type Handle = *mut c_void;

const QUERY_COMMAND: &str = "opencl-device";
const ALL_TYPES: u64 = 0xffff_ffff;
const TEXTS: [(&str, u32); 4] =
    [("NAME", 0x102b), ("VERSION", 0x102f), ("EXTENSIONS", 0x1030), ("IL_VERSION", 0x105b)];
const NUMBERS: [(&str, u32); 2] = [("ADDRESS_BITS", 0x100d), ("IMAGE_SUPPORT", 0x1016)];
const FEATURES: u32 = 0x106f;
/// A version in four bytes, and a name in 64.
const FEATURE_LEN: usize = 68;
const BINARY_SIZES: u32 = 0x1165;
const BINARIES: u32 = 0x1166;
const BUILD_LOG: u32 = 0x1183;

pub(super) struct LiveDevice {
    /// Drivers start threads of their own, so it is never unloaded.
    loader: &'static Library,
    handle: Handle,
    pub facts: Facts,
}

/// # Safety
/// `T` must be the type that the OpenCL headers give the function.
unsafe fn function<T>(loader: &'static Library, name: &str) -> Result<Symbol<'static, T>> {
    // SAFETY: the caller vouches for the type.
    unsafe { loader.get(name) }
        .map_err(|_| Error::user(format!("libOpenCL has no {name}"), "install ocl-icd-libopencl1"))
}

/// The answer of a function that is first asked for its size. Empty if it fails.
fn answer(ask: impl Fn(usize, *mut u8, *mut usize) -> i32) -> Vec<u8> {
    let mut len = 0;
    let mut bytes = vec![0; if ask(0, null_mut(), &mut len) == 0 { len } else { 0 }];
    if ask(bytes.len(), bytes.as_mut_ptr(), null_mut()) == 0 { bytes } else { Vec::new() }
}

fn handles(ask: impl Fn(u32, *mut Handle, *mut u32) -> i32) -> Vec<Handle> {
    let mut count = 0;
    let mut found =
        vec![null_mut(); if ask(0, null_mut(), &mut count) == 0 { count as usize } else { 0 }];
    if ask(found.len() as u32, found.as_mut_ptr(), null_mut()) == 0 { found } else { Vec::new() }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
        .trim()
        .to_owned()
}

fn all() -> Result<Vec<LiveDevice>> {
    // SAFETY: the loader is made to be loaded so, and the types are those of CL/cl.h.
    unsafe {
        let loader = Library::new("libOpenCL.so.1").map_err(|error| {
            Error::user(
                format!("cannot load libOpenCL.so.1: {error}"),
                "install ocl-icd-libopencl1 and the device's driver",
            )
        })?;
        let loader: &'static Library = Box::leak(Box::new(loader));
        let platforms = function::<extern "C" fn(u32, *mut Handle, *mut u32) -> i32>(
            loader,
            "clGetPlatformIDs",
        )?;
        let devices = function::<extern "C" fn(Handle, u64, u32, *mut Handle, *mut u32) -> i32>(
            loader,
            "clGetDeviceIDs",
        )?;
        let info = function::<extern "C" fn(Handle, u32, usize, *mut u8, *mut usize) -> i32>(
            loader,
            "clGetDeviceInfo",
        )?;
        let describe = |handle: Handle| {
            let ask = |query| answer(|len, out, needed| info(handle, query, len, out, needed));
            let texts = TEXTS.map(|(name, query)| (name, text(&ask(query))));
            let numbers = NUMBERS.map(|(name, query)| {
                (name, ask(query).try_into().map_or(0, u32::from_ne_bytes).to_string())
            });
            let features: Vec<String> =
                ask(FEATURES).chunks_exact(FEATURE_LEN).map(|row| text(&row[4..])).collect();
            let values =
                texts.into_iter().chain(numbers).chain([("OPENCL_C_FEATURES", features.join(" "))]);
            let values = values.map(|(name, value)| (format!("CL_DEVICE_{name}"), value)).collect();
            LiveDevice {
                loader,
                handle,
                facts: Facts { origin: "the device's own description".into(), values },
            }
        };
        let of_platform =
            |platform| handles(|len, out, count| devices(platform, ALL_TYPES, len, out, count));
        Ok(handles(|len, out, count| platforms(len, out, count))
            .into_iter()
            .flat_map(of_platform)
            .map(describe)
            .collect())
    }
}

/// The device with this name or number, or else the first whose name holds the text.
pub(super) fn choose(wanted: &str) -> Result<LiveDevice> {
    let mut devices = all()?;
    let names: Vec<&str> = devices.iter().map(LiveDevice::name).collect();
    let index = (names.iter().position(|&name| name == wanted))
        .or_else(|| wanted.parse().ok().filter(|&index| index < names.len()))
        .or_else(|| {
            names.iter().position(|name| name.to_lowercase().contains(&wanted.to_lowercase()))
        });
    let Some(index) = index else {
        let listed: String =
            names.iter().enumerate().map(|(index, name)| format!("\n  {index}: {name}")).collect();
        let remedy = if names.is_empty() {
            "there is none at all; install a driver, such as pocl-opencl-icd".into()
        } else {
            format!("the devices are:{listed}")
        };
        return Err(Error::user(format!("found no OpenCL device '{wanted}'"), remedy));
    };
    Ok(devices.swap_remove(index))
}

/// The features of the live device of exactly this name. Starting the drivers takes longer than a
/// compile, so the answer is kept until they change or the machine starts again.
pub(super) fn features_of(executor: &Executor, name: &str) -> Option<BTreeSet<String>> {
    let prefixes =
        ["OCL_", "OPENCL_", "POCL_", "RUSTICL_", "CUDA_", "GPU_", "ROCR_", "HSA_", "ZE_", "LD_"];
    let environment =
        Environment::reduced(|variable| prefixes.iter().any(|prefix| variable.starts_with(prefix)));
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    // In a process of its own, a driver that crashes does not take the compile with it.
    let command = Command::new(std::env::current_exe().ok()?, words![QUERY_COMMAND, "--", name]);
    let facts = vec![Digest::of(&boot)];
    let action = Action {
        environment,
        facts,
        reach: Reach::Local,
        ..Action::new(name, "device query", command)
    };
    let ask = |work: &Work| {
        let process = work.process(&action.commands[0]);
        let outcome =
            work.outcome(work.run(Process { environment: Environment::inherited(), ..process })?)?;
        let answer = String::from_utf8_lossy(&outcome.printed.answer);
        let libraries =
            answer.lines().filter_map(|line| line.strip_prefix("library ")).map(PathBuf::from);
        let vendors =
            std::env::var_os("OCL_ICD_VENDORS").map_or("/etc/OpenCL/vendors".into(), PathBuf::from);
        let listed =
            std::fs::read_dir(&vendors).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut recorder = Recorder::new(executor.epoch());
        let mut places =
            libraries.chain(listed).chain([vendors, Path::new("/etc/ld.so.cache").into()]);
        let watched = places.try_for_each(|place| recorder.watch(&place));
        Ok(outcome.depending_on(watched.map(|()| vec![recorder.finish().into()])))
    };
    let outcome = executor.run_by(&action, &ask).ok().filter(|outcome| outcome.status.success())?;
    String::from_utf8_lossy(&outcome.printed.answer)
        .lines()
        .find_map(|line| names(line.strip_prefix("features")?))
}

/// What fatcc prints when it is started with [`QUERY_COMMAND`]: the features of the device of this
/// name, if there is one, and the libraries that the drivers consist of.
pub fn describe_opencl_device(name: &str) -> String {
    let found = all().unwrap_or_default().into_iter().find(|device| device.name() == name);
    let features = found.map(|device| {
        format!(
            "features {}\n",
            device.facts.get("CL_DEVICE_OPENCL_C_FEATURES").unwrap_or_default()
        )
    });
    let mapped = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let libraries: BTreeSet<&str> = mapped
        .lines()
        .filter(|line| line.contains(".so"))
        .filter_map(|line| line.get(line.find('/')?..))
        .collect();
    features.into_iter().chain(libraries.iter().map(|path| format!("library {path}\n"))).collect()
}

impl LiveDevice {
    fn name(&self) -> &str {
        self.facts.get("CL_DEVICE_NAME").unwrap_or_default()
    }

    /// The driver's messages, and its binary unless the build fails.
    pub fn build(&self, source: &[u8], options: &[u8]) -> Result<(String, Option<Vec<u8>>)> {
        let options = CString::new(options).map_err(std::io::Error::other)?;
        let device = self.handle;
        // SAFETY: the types are those of CL/cl.h, and each buffer has the size that is passed with it.
        unsafe {
            let new_context = function::<
                extern "C" fn(*const isize, u32, &Handle, Handle, Handle, &mut i32) -> Handle,
            >(self.loader, "clCreateContext")?;
            let new_program = function::<
                extern "C" fn(Handle, u32, &*const u8, &usize, &mut i32) -> Handle,
            >(self.loader, "clCreateProgramWithSource")?;
            let build = function::<
                extern "C" fn(Handle, u32, &Handle, *const c_char, Handle, Handle) -> i32,
            >(self.loader, "clBuildProgram")?;
            let build_info = function::<
                extern "C" fn(Handle, Handle, u32, usize, *mut u8, *mut usize) -> i32,
            >(self.loader, "clGetProgramBuildInfo")?;
            let info = function::<extern "C" fn(Handle, u32, usize, *mut c_void, *mut usize) -> i32>(
                self.loader,
                "clGetProgramInfo",
            )?;

            let mut status = 0;
            let context = new_context(null(), 1, &device, null_mut(), null_mut(), &mut status);
            // A length of 0 would mean that the text ends in a NUL.
            let source = [source, b"\n"].concat();
            let program = if status == 0 {
                new_program(context, 1, &source.as_ptr(), &source.len(), &mut status)
            } else {
                null_mut()
            };
            if status != 0 {
                return Err(Error::user(
                    format!("{} cannot be used: OpenCL error {status}", self.name()),
                    "check its driver with clinfo",
                ));
            }
            let status = build(program, 1, &device, options.as_ptr(), null_mut(), null_mut());
            let log = text(&answer(|len, out, needed| {
                build_info(program, device, BUILD_LOG, len, out, needed)
            }));
            let mut len = 0usize;
            if status != 0
                || info(
                    program,
                    BINARY_SIZES,
                    size_of::<usize>(),
                    (&raw mut len).cast(),
                    null_mut(),
                ) != 0
                || len == 0
            {
                return Ok((
                    format!("{log}\nthe driver gave no binary (OpenCL status {status})"),
                    None,
                ));
            }
            let mut binary = vec![0u8; len];
            let mut start = binary.as_mut_ptr();
            let status =
                info(program, BINARIES, size_of::<usize>(), (&raw mut start).cast(), null_mut());
            Ok((log, (status == 0).then_some(binary)))
        }
    }
}
