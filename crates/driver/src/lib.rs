//! Turns a command line into jobs for the engine: arguments, toolchain discovery and planners.

mod args;
mod bytes;
mod clang;
mod config;
mod console;
mod depfile;
mod error;
pub mod explanation;
mod farm;
mod gpus;
mod headers;
mod hip;
mod installation;
mod launch;
mod messages;
mod opencl;
mod output;
mod pass;
mod persona;
mod plan;
mod platform;
mod prefix;
mod prefix_map;
mod related;
pub mod rtc;
mod scratch;
mod session;
pub mod setting_table;
mod settings;
mod targets;
mod toolchain;

pub use args::response::expand as expand_response_files;
pub use config::{config_file, has_setting};
pub use error::{Error, Result};
pub use farm::{check_remote, work};
pub use gpus::{installed as installed_gpus, nvidias as installed_nvidia_gpus};
pub use hip::{Assembly, DEVICE_LINKER, Form, assemble, compile, relay_device_link};
pub use installation::{CompilerKind, Installation};
pub use launch::Launch;
pub use opencl::{
    DeviceChoice, OpenCl, Product, compile_opencl, describe_opencl_device, split_opencl_options,
};
pub use persona::Persona;
pub use platform::Platform;
pub use session::note_unchanged;
pub use settings::{Explain, Settings, data_folder, size, variable};
pub use toolchain::NEWEST_TESTED;
