//! Shows that a project's headers mean the same when they are precompiled.
//!
//! clang does not save all that it learns from a header: that host code uses a `static
//! __constant__` variable, say, or in which order functions in namespaces were defined. So the
//! prefix is compiled twice, as text and through the new header, and must give the same bitcode.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use fatcc_engine::{Digest, Finished};

use super::layer::Recipe;
use super::stack::Stack;
use super::{Site, first_line};
use crate::bytes::{Word, contains, joined, os, replace, words};
use crate::clang::{self, Cc1};
use crate::error::Result;
use crate::headers::{Reading, has_inline_device_variable};
use crate::messages;

/// In bytes, of the words before a function's name.
const LONGEST_SPECIFIERS: usize = 100;

/// Follows the prefix, so that the state in which the prefix leaves the compiler shows in the
/// bitcode: pragmas that are still in force, `assert`, `__COUNTER__`.
const PROBE: &str = r#"
#pragma clang diagnostic ignored "-Weverything"
#define FATCC_TEXT_OF(...) #__VA_ARGS__
#define FATCC_TEXT(...) FATCC_TEXT_OF(__VA_ARGS__)
struct fatcc_layout { char first; double second; };
int fatcc_host_variable = 1;
__attribute__((device)) int fatcc_device_variable = 1;
void fatcc_host_function() {}
__attribute__((host, device)) float fatcc_function(float a, float b, const char **text) {
  *text = FATCC_TEXT(assert(0) __COUNTER__ FATCC_MACROS);
  return a * b + sizeof(fatcc_layout);
}
"#;

/// Why `candidate`, which holds the files of `reading`, must not be used.
pub(super) fn objection(
    recipe: &Recipe,
    candidate: &Stack,
    reading: &Reading,
) -> Result<Option<String>> {
    let macros = recipe.prefix.macros.join(&b' ');
    let text =
        [&recipe.prefix.text[..], b"#define FATCC_MACROS ", &macros, PROBE.as_bytes()].concat();
    let compile = |stack: &Stack, name: &str| -> Result<(Finished, Option<Digest>, Vec<u8>)> {
        let (main_file, folder) = recipe.main_file_holding(&text)?;
        let [bitcode, entered] = ["bitcode", "entered"].map(|name| folder.join(name));
        let cc1 = stack.apply(&recipe.options()).front_end_only().with(main_file);
        let cc1 = cc1.with(words!["-cuid=0", "-header-include-file", entered, "-sys-header-deps"]);
        let finished = run(recipe.site, name, &cc1, &bitcode)?;
        let digest = std::fs::File::open(bitcode).and_then(Digest::of_reader).ok();
        Ok((finished, digest, std::fs::read(entered).unwrap_or_default()))
    };

    let (through_header, bitcode, entered) = compile(candidate, "check the precompiled header")?;
    let mut entered = entered
        .split(|&byte| byte == b'\n')
        .filter(|line| !line.is_empty())
        .map(|line| Path::new(os(line)));
    if let Some(file) =
        entered.find(|file| !may_be_read_again(file) && !candidate.is_annotating_file(file))
    {
        return Ok(Some(format!("{} has no include guard", file.display())));
    }
    if !through_header.status.success() {
        return Ok(Some(format!(
            "it does not compile alone: {}",
            first_line(&through_header.stderr)
        )));
    }
    let (as_text, expected_bitcode, _) = compile(recipe.below, "check the header's text")?;
    if bitcode != expected_bitcode
        || messages::count(&through_header.stderr) != messages::count(&as_text.stderr)
    {
        return Ok(Some("it compiles differently when it is precompiled".into()));
    }
    if !recipe.site.cc1.is_device() && declares_inline_device_variable(recipe)? {
        return Ok(Some("it has an inline variable on the device".into()));
    }
    wrong_side_use(recipe, reading)
}

/// The host registers such a variable only if it remembers a use, and a precompiled header forgets
/// its own. That shows in no bitcode until a source calls the function with that use.
fn declares_inline_device_variable(recipe: &Recipe) -> Result<bool> {
    let (main_file, folder) = recipe.main_file_holding(&recipe.prefix.text)?;
    // The preprocessor cannot start from a precompiled header.
    let cc1 = recipe.options().with(main_file).with(words!["-E"]);
    run(recipe.site, "look for inline variables", &cc1, &folder.join("text"))?;
    let Ok(text) = std::fs::read(folder.join("text")) else { return Ok(true) };
    // Host code does not use the toolchain's own, such as `threadIdx.x`.
    let toolchains: HashSet<_> = recipe.below.files().map(|file| file.path.bytes()).collect();
    let mut is_projects = true;
    let lines = text.split_inclusive(|&byte| byte == b'\n').filter(|line| {
        let is_marker = line.starts_with(b"# ");
        if let Some(file) = line.split(|&byte| byte == b'"').nth(1).filter(|_| is_marker) {
            is_projects = !toolchains.contains(file);
        }
        is_projects && !is_marker
    });
    Ok(has_inline_device_variable(&lines.collect::<Vec<_>>().concat()))
}

/// The standard library has headers without a guard, which are written to be included again.
fn may_be_read_again(file: &Path) -> bool {
    ["/include/c++/", "/lib/clang/", "/bits/"].iter().any(|folder| contains(file.bytes(), folder))
        || file.ends_with("include/assert.h")
}

/// A `__host__ __device__` function may do what only one side can, as long as the other side does
/// not call it. clang holds the error back until it knows, and a precompiled header forgets it. To
/// bring such errors out, the functions are declared for this side alone. For the host, whose code
/// is not searched for such calls afterwards, inline functions also count as called.
fn wrong_side_use(recipe: &Recipe, reading: &Reading) -> Result<Option<String>> {
    let options = recipe.options();
    let (this_side, other_side) =
        if options.is_device() { ("__device__", "__host__") } else { ("__host__", "__device__") };
    let (mut extra, folder) = recipe.main_file_holding(&recipe.prefix.text)?;
    let hip_headers = recipe.site.hip_root.map(|root| root.join("include/hip"));
    let files = reading.dependencies().map(|file| &file.path);
    let files: Vec<&PathBuf> = files
        .filter(|file| !hip_headers.as_ref().is_some_and(|folder| file.starts_with(folder)))
        .collect();
    let mut any = !options.is_device();
    extra.extend(any.then(|| "-Dinline=".into()));
    for (index, file) in files.into_iter().enumerate() {
        let original = fs_err::read(file)?;
        let mut text = one_sided(&original, other_side);
        if !options.is_device() {
            text = replace(&text, b"inline namespace", b"__inline namespace");
            text = replace(&text, b"\nstatic ", b"\n");
        }
        if text == original {
            continue;
        }
        let copy = folder.join(index.to_string());
        fs_err::write(&copy, text)?;
        extra.extend(words!["-remap-file", joined(file, joined(";", copy))]);
        any = true;
    }
    if !any {
        return Ok(None);
    }
    // -fgpu-defer-diag silences the other side's functions, which now cannot call these.
    extra.extend(words!["-fsyntax-only", "-fgpu-defer-diag", "-w", "-ferror-limit", "0"]);
    let finished = run(
        recipe.site,
        "check for calls to the other side",
        &recipe.below.apply(&options).with(extra),
        &folder.join("none"),
    )?;
    let plain = messages::without_colour(&finished.stderr);
    let signs = [
        format!("{other_side} function from {this_side} function"),
        format!(" in {this_side} function"),
        " in __host__ __device__ function".into(),
    ];
    let line = plain
        .split(|&byte| byte == b'\n')
        .find(|line| signs.iter().any(|sign| contains(line, sign)));
    Ok(line.map(|line| {
        format!("a __host__ __device__ function is fit for one side only: {}", os(line).display())
    }))
}

/// `text` with `unwanted` blanked wherever only words stand between `__host__` and `__device__`.
fn one_sided(text: &[u8], unwanted: &str) -> Vec<u8> {
    let partner = if unwanted == "__host__" { "__device__" } else { "__host__" };
    let is_in_words = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_ \t\r\n".contains(byte);
    let mut result = text.to_vec();
    for start in memchr::memmem::find_iter(text, unwanted) {
        let before = text[..start].iter().rev().take(LONGEST_SPECIFIERS).take_while(is_in_words);
        let after = text[start..].iter().take(LONGEST_SPECIFIERS).take_while(is_in_words);
        if contains(&text[start - before.count()..start + after.count()], partner) {
            result[start..start + unwanted.len()].fill(b' ');
        }
    }
    result
}

fn run(site: &Site, name: &str, cc1: &Cc1, output: &Path) -> Result<Finished> {
    let job =
        clang::job(site.cx, format!("{}: {name}", site.subject), cc1.program(), cc1.args(output))?;
    Ok(site.cx.engine.run(&job)?)
}
