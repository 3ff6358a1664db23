//! fatcc under the name `hipconfig`.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use fatcc_driver::{Error, Installation, Platform, Result};

type Answer = fn(&Installation) -> OsString;

const QUESTIONS: [(&str, &str, &str, Answer); 8] = [
    ("-p", "--path", "HIP_PATH", |found| found.hip_root.clone().into()),
    ("-R", "--rocmpath", "ROCM_PATH", |found| found.rocm_root.clone().into()),
    ("-l", "--hipclangpath", "HIP_CLANG_PATH", |found| found.clang_folder().into()),
    ("-P", "--platform", "HIP_PLATFORM", |found| found.platform.names()[0].into()),
    ("-c", "--compiler", "HIP_COMPILER", |_| "clang".into()),
    ("-r", "--runtime", "HIP_RUNTIME", |found| found.platform.names()[1].into()),
    ("-C", "--cpp_config", "CPP_CONFIG", preprocessor_options),
    ("-v", "--version", "HIP version", |found| {
        found.hip_version.clone().unwrap_or_default().into()
    }),
];

const OTHER_OPTIONS: &str = "  -f, --full          Print all of them (the default)
  -n, --newline       End with a newline
      --check         Check that the toolchain is complete";

fn preprocessor_options(found: &Installation) -> OsString {
    let mut options = OsString::from(match found.platform {
        Platform::Amd => " -D__HIP_PLATFORM_HCC__= -D__HIP_PLATFORM_AMD__=",
        Platform::Nvidia => " -D__HIP_PLATFORM_NVCC__= -D__HIP_PLATFORM_NVIDIA__=",
    });
    for folder in found.include_folders() {
        options.extend([" -I".as_ref(), folder.as_os_str()]);
    }
    options
}

/// Single values end in no newline, since CMake uses some as they come.
pub fn run(args: &[OsString]) -> Result<()> {
    let mut out = std::io::stdout().lock();
    let has = |names: &[&str]| args.iter().any(|arg| names.iter().any(|name| arg == name));
    if has(&["-h", "--help"]) {
        writeln!(out, "Usage: hipconfig [OPTION]...")?;
        for (short, long, name, _) in QUESTIONS {
            writeln!(out, "  {short}, {long:16}Print {name}")?;
        }
        return Ok(writeln!(out, "{OTHER_OPTIONS}")?);
    }
    let found = Installation::find()?;
    let mut text = Vec::new();
    let only_newline = args.iter().all(|arg| arg == "-n" || arg == "--newline");
    for arg in args.iter().map(OsString::as_os_str).chain(only_newline.then_some("--full".as_ref()))
    {
        let arg = if arg == "--cxx_config" { "-C".as_ref() } else { arg };
        match (
            arg.to_str(),
            QUESTIONS.iter().find(|(short, long, ..)| arg == *short || arg == *long),
        ) {
            (_, Some((.., answer))) => text.extend(answer(&found).as_bytes()),
            (Some("-f" | "--full" | "--info"), _) => {
                for (_, _, name, answer) in QUESTIONS {
                    text.extend(
                        [format!("{name:15}: ").as_bytes(), answer(&found).as_bytes(), b"\n"]
                            .concat(),
                    );
                }
            }
            (Some("--check"), _) => {
                text.extend(b"The toolchain is complete. `fatcc doctor` checks more.\n")
            }
            (Some("-n" | "--newline"), _) => {}
            _ => {
                return Err(Error::user(
                    format!("hipconfig has no option {}", arg.display()),
                    "see hipconfig --help",
                ));
            }
        }
    }
    text.extend(has(&["-n", "--newline"]).then_some(b'\n'));
    out.write_all(&text)?;
    Ok(out.flush()?)
}
