//! What hipcc adds to clang's command line: options of its own, and variables.

use std::ffi::{OsStr, OsString};

use super::{Mode, Request, response};
use crate::bytes::{Word, joined, words};
use crate::error::{Error, Result};
use crate::settings::variable;

/// What hipcc's own options ask for, beyond options for clang.
#[derive(Debug, Default)]
pub(crate) struct HipccOptions {
    /// The bits of `HIPCC_VERBOSE`.
    pub verbosity: u8,
    /// Whether device functions are all inlined.
    pub inlines_all: Option<bool>,
    pub prints_version: bool,
    pub prints_compile_flags: bool,
    pub prints_link_flags: bool,
    pub warnings: Vec<String>,
}

impl HipccOptions {
    /// The options for clang that `word` stands for.
    pub(super) fn translate(&mut self, word: &OsStr, value: &OsStr) -> Result<Vec<OsString>> {
        match word.to_str().unwrap_or_default() {
            "--short-version" => self.prints_version = true,
            "--cxxflags" => self.prints_compile_flags = true,
            "--ldflags" => self.prints_link_flags = true,
            "--hipcc-func-supp" => self.inlines_all = Some(false),
            "--hipcc-no-func-supp" => self.inlines_all = Some(true),
            "-use_fast_math" => return Ok(words!["-DHIP_FAST_MATH"]),
            name @ ("-use-staticlib" | "-use-sharedlib") => self
                .warnings
                .push(format!("{name} has no effect: HIP's runtime is a shared library")),
            _ if word.begins("--amdhsa-code-object-version=") => {
                return Ok(vec![joined("-mcode-object-version=", value)]);
            }
            _ if word.begins("--hipcc-verbose=") => {
                self.verbosity = verbosity("--hipcc-verbose", value)?
            }
            _ => {}
        }
        Ok(Vec::new())
    }
}

fn verbosity(name: &str, value: &OsStr) -> Result<u8> {
    value.to_str().and_then(|text| text.trim().parse().ok()).ok_or_else(|| {
        Error::user(
            format!("{name} is set to '{}'", value.display()),
            "give the sum of 1 (the command), 2 (paths) and 4 (arguments)",
        )
    })
}

impl Request {
    /// Turns the variables into the options that go before the user's, and so into parts of keys.
    pub(super) fn add_hipccs_settings(&mut self) -> Result<()> {
        if let Some(value) = variable("HIPCC_VERBOSE") {
            self.hipcc.verbosity = verbosity("HIPCC_VERBOSE", &value)?;
        }
        let mut options = Vec::new();
        options.extend(
            variable("DEVICE_LIB_PATH").map(|folder| joined("--hip-device-lib-path=", folder)),
        );
        if variable("HIP_CLANG_HCC_COMPAT_MODE").is_some_and(|value| value == "1") {
            options.push("-D__HIP_HCC_COMPAT_MODE__=1".into());
        }
        self.add_words(options)
    }

    /// Adds the variables that go after the user's arguments.
    pub(super) fn add_hipccs_appendices(&mut self) -> Result<()> {
        let words_of = |name| response::split(variable(name).unwrap_or_default().bytes());
        if self.inputs().any(|input| input.language.is_some()) || self.hipcc.prints_compile_flags {
            self.add_words(words_of("HIPCC_COMPILE_FLAGS_APPEND"))?;
        }
        if self.mode == Mode::Link || self.hipcc.prints_link_flags {
            let library_folder = variable("HIP_LIB_PATH").map(|folder| joined("-L", folder));
            self.add_words(
                library_folder.into_iter().chain(words_of("HIPCC_LINK_FLAGS_APPEND")).collect(),
            )?;
        }
        Ok(())
    }
}
