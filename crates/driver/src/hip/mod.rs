//! The compiler command: HIP sources to objects, fat binaries and programs.

mod assemble;
mod command;
mod cuda;
mod cuid;
mod defaults;
mod dependencies;
mod hardening;
mod hipcc;
mod invocation;
mod late_name;
mod link;
mod package;
mod source;
mod template;
mod tool_job;
mod verify;

pub(crate) use self::assemble::link_code;
pub use self::assemble::{Assembly, Form, assemble};
pub use self::command::compile;
pub use self::link::wrapped::{DEVICE_LINKER, relay_device_link};
