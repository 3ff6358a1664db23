//! Finds the symbols that name expressions stand for.
//!
//! The source gets a variable with the address of each. What it points at in the result is the answer.

use fatbin::{CodeObject, Data, bitcode};
use fatcc_engine::{FileId, Reach};

use crate::bytes::words;
use crate::clang;
use crate::error::{Error, Result};
use crate::scratch::action_input;
use crate::session::Session;
use crate::toolchain::Compiler;

const VARIABLE: &str = "__fatcc_name_expression_";

pub(super) fn definitions(expressions: &[String]) -> String {
    let define = |(index, expression): (usize, &String)| {
        format!(
            "\n\n#line {} \"name expression\"\n__attribute__((device, used)) static const void *{VARIABLE}{index}_ = (const void *)&{expression};",
            index + 1
        )
    };
    expressions.iter().enumerate().map(define).collect()
}

/// The symbols of the first `count` expressions.
pub(super) fn lowered(
    session: &Session,
    clang: &Compiler,
    code: &Data,
    count: usize,
) -> Result<Vec<String>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let pointers = if code.starts_with(bitcode::MAGIC) {
        in_bitcode(session, clang, code)?
    } else {
        CodeObject::parse(code)?.pointers()?
    };
    let by_index: std::collections::HashMap<usize, String> = (pointers.into_iter())
        .filter_map(|(variable, symbol)| {
            Some((variable.split_once(VARIABLE)?.1.split_once('_')?.0.parse().ok()?, symbol))
        })
        .collect();
    let unnamed = |index: usize| {
        Error::user(
            format!("name expression {} has no symbol", index + 1),
            "name a kernel, or a whole device variable",
        )
    };
    (0..count).map(|index| by_index.get(&index).cloned().ok_or_else(|| unnamed(index))).collect()
}

fn in_bitcode(session: &Session, clang: &Compiler, code: &Data) -> Result<Vec<(String, String)>> {
    let args = words![
        "-cc1",
        "-triple",
        "amdgcn-amd-amdhsa",
        "-emit-llvm",
        "-disable-llvm-passes",
        "-o",
        "-",
        "-x",
        "ir"
    ];
    let mut action = clang::action("bitcode", "lowered names", &clang.path, args);
    action.commands[0].args.push(FileId::Input(0).into());
    action.inputs.push(action_input("the code", code)?);
    action.reach = Reach::Local;
    let text = session.run_aloud(&action)?.printed.answer;
    let pointer = |line: &str| {
        let (variable, value) = line.strip_prefix('@')?.split_once(" = ")?;
        let symbol = value.split_once('@')?.1.split([' ', ',', ')']).next()?;
        variable
            .contains(VARIABLE)
            .then(|| (variable.to_owned(), symbol.trim_matches('"').to_owned()))
    };
    Ok(String::from_utf8_lossy(&text).lines().filter_map(pointer).collect())
}
