//! Kernels' instructions, from the toolchain's own disassembler.

use std::collections::HashMap;
use std::process::Command;

use fatbin::Data;
use fatbin::kernel::{Kernel, Kind};
use fatcc_driver::{Error, Installation, Platform, Result};
use fatcc_engine::Temporary;

use super::printable;

/// With longer names, all of the code is disassembled. Linux allows 128 KiB in an argument.
const LONGEST_CHOICE: usize = 100_000;

/// The lines of each of `kernels`, which are in `code`. They hold no address, so they can be compared.
pub fn instructions(code: &Data, kernels: &[&Kernel]) -> Result<Vec<Vec<String>>> {
    let kind = Kind::of(code);
    let names = Vec::from_iter(kernels.iter().map(|kernel| &*kernel.name)).join(",");
    let choice = (names.len() < LONGEST_CHOICE).then(|| format!("--disassemble-symbols={names}"));
    let (platform, tool, options, package) = match kind {
        _ if kernels.is_empty() => return Ok(Vec::new()),
        Kind::CodeObject => (
            Platform::Amd,
            "llvm-objdump",
            choice.as_deref().unwrap_or("-d"),
            "the LLVM tools of your clang",
        ),
        Kind::Cubin => {
            (Platform::Nvidia, "nvdisasm", "--print-code", "CUDA's package cuda-nvdisasm")
        }
        _ => {
            return Ok(vec![
                vec![format!(
                    "; {} is not machine code; `fatcc extract` writes it to a file",
                    kind.names().0
                )];
                kernels.len()
            ]);
        }
    };
    let program = Installation::tool(platform, tool).ok_or_else(|| {
        Error::user(
            format!("{tool} is not beside the compiler, nor on PATH"),
            format!("install {package}"),
        )
    })?;
    let (file, mut contents) = Temporary::file_in(&std::env::temp_dir(), 0o600)?;
    code.write_to(&mut contents)?;
    let answer = Command::new(&program).arg(options).arg(file.path()).output()?;
    if !answer.status.success() {
        let said = printable(
            String::from_utf8_lossy(&answer.stderr)
                .lines()
                .find(|line| !line.is_empty())
                .unwrap_or_default(),
        );
        return Err(Error::user(
            format!("{} has failed: {said}", program.display()),
            "use a toolchain that knows this GPU; FATCC_CLANG or CUDA_PATH names one",
        ));
    }
    let text = String::from_utf8_lossy(&answer.stdout);
    let functions = by_function(&text, kind);
    let lines_of = |kernel: &&Kernel| {
        let lines = functions.get(&*kernel.name).map_or(&[][..], Vec::as_slice);
        if kind == Kind::Cubin {
            nvidias(lines)
        } else {
            amds(lines, kernel.size.unwrap_or(u64::MAX))
        }
    };
    Ok(kernels.iter().map(lines_of).collect())
}

/// A function starts at `0000000000001600 <NAME>:`, or in a cubin at `.text.NAME:`.
fn by_function(text: &str, kind: Kind) -> HashMap<&str, Vec<&str>> {
    let (mut functions, mut current) = (HashMap::<_, Vec<_>>::new(), "");
    for line in text.lines() {
        let name = match kind {
            Kind::Cubin => line.strip_prefix(".text.").and_then(|rest| rest.strip_suffix(':')),
            _ => line.strip_suffix(">:").and_then(|start| Some(start.split_once(" <")?.1)),
        };
        match name {
            Some(name) => current = name,
            None => functions.entry(current).or_default().push(line),
        }
    }
    functions
}

/// From lines such as `s_endpgm // 000000001610: BF810000`. What lies past `size` is padding.
fn amds(lines: &[&str], size: u64) -> Vec<String> {
    let placed = lines.iter().filter_map(|line| {
        let (instruction, comment) = line.split_once("// ")?;
        Some((u64::from_str_radix(comment.split_once(':')?.0, 16).ok()?, instruction.trim()))
    });
    let start = placed.clone().next().map_or(0, |(address, _)| address);
    placed
        .take_while(|(address, _)| address.wrapping_sub(start) < size)
        .map(|(_, instruction)| printable(instruction))
        .collect()
}

/// From lines such as `/*0010*/ EXIT ;`, and labels.
fn nvidias(lines: &[&str]) -> Vec<String> {
    let instruction = |line: &str| {
        let after_address =
            line.trim_start().strip_prefix("/*").and_then(|rest| Some(rest.split_once("*/")?.1));
        after_address.or(line.starts_with(".L").then_some(line)).map(|text| printable(text.trim()))
    };
    lines.iter().copied().filter_map(instruction).collect()
}
