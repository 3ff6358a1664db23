//! The shapes of module in which no kernel's code depends on another's.

use std::collections::{HashMap, HashSet};

use super::tables::{Global, Tables, damaged};
use super::writer::Summary;
use super::{PRIVATE_NAME, layout};
use crate::{Result, unsupported};

const ALWAYS_INLINE: u64 = 2;
const IN_REGISTER: u64 = 5;
/// That of a kernel's descriptor, as bitcode has it. The data follows the descriptors.
const LARGEST_ALIGNMENT: u64 = 64u64.ilog2() as u64 + 1;

pub(super) fn check(tables: &Tables, summaries: &[Summary]) -> Result<()> {
    for (global, summary) in tables.globals.iter().zip(summaries) {
        let named = |numbers: &[usize], is: fn(&Global) -> bool| {
            numbers.iter().any(|&number| is(&tables.globals[number]))
        };
        let (name, fields) = (global.symbol.name, &global.record.values);
        let is_declared = |other: &Global| {
            other.symbol.is_function
                && !other.symbol.is_defined
                && !other.symbol.name.starts_with(b"llvm.")
        };
        let why = if named(&summary.addresses, |other| other.symbol.is_function) {
            // The registers for a call through a pointer are those of the module's largest function.
            "it takes the address of a function"
        } else if named(&summary.refers_to, is_declared)
            || named(&summary.refers_to, |other| other.is_root())
        {
            "it calls a function that is not its own alone"
        } else if !global.is_kernel() && named(&summary.refers_to, |other| other.is_shared_memory())
        {
            // LLVM lays that out over the whole module.
            "it uses LDS outside of a kernel"
        } else if global.is_callee()
            && (!global.is_internal() || has_attribute(tables, global, ALWAYS_INLINE)?)
        {
            "it has a function without a symbol, or one that is yet to be inlined"
        } else if global.is_kernel()
            && (global.symbol.is_local || has_attribute(tables, global, IN_REGISTER)?)
        {
            // LLVM may replace such a kernel by a new one, at the end of the module.
            "a kernel is local, or has its arguments preloaded"
        } else if name.starts_with(PRIVATE_NAME.as_bytes())
            || !tables.is_hidden(global) && matches!(name, [] | [1, ..])
        {
            "a symbol has no ordinary name"
        } else if global.is_data()
            && fields.get(6).is_none_or(|&alignment| alignment > LARGEST_ALIGNMENT)
        {
            "a variable is aligned to more than 64 bytes"
        } else {
            continue;
        };
        return unsupported(why);
    }
    check_no_recursion(tables, summaries)
}

fn has_attribute(tables: &Tables, function: &Global, key: u64) -> Result<bool> {
    let list = function
        .record
        .values
        .get(6)
        .and_then(|number| tables.attribute_lists.get(number.checked_sub(1)? as usize));
    for group in list.iter().flat_map(|list| &list.values) {
        let mut rest = tables
            .attribute_groups
            .get(group)
            .and_then(|group| group.get(1..))
            .ok_or_else(damaged)?;
        while let Some((len, _)) = layout::of_attribute(rest) {
            if rest[..len] == [0, key] {
                return Ok(true);
            }
            rest = &rest[len..];
        }
    }
    Ok(false)
}

/// A recursive function's registers may be those of the module's largest.
fn check_no_recursion(tables: &Tables, summaries: &[Summary]) -> Result<()> {
    let callees = |number: usize| {
        summaries[number]
            .refers_to
            .iter()
            .copied()
            .filter(|&other| tables.globals[other].is_callee())
    };
    let mut callers = vec![0; summaries.len()];
    (0..summaries.len()).flat_map(callees).for_each(|callee| callers[callee] += 1);
    let mut uncalled: Vec<usize> =
        (0..summaries.len()).filter(|&number| callers[number] == 0).collect();
    while let Some(number) = uncalled.pop() {
        for callee in callees(number) {
            callers[callee] -= 1;
            uncalled.extend((callers[callee] == 0).then_some(callee));
        }
    }
    if callers.iter().all(|&count| count == 0) { Ok(()) } else { unsupported("it has recursion") }
}

/// How the kernels so far call each function. One that no call has in tail position need not save
/// registers, so its code is the same beside any of its callers only if they all agree on that.
#[derive(Default)]
pub(super) struct Callers {
    is_tail_called: HashMap<usize, bool>,
}

impl Callers {
    /// Adds all that one kernel reaches, and returns the places of the functions that are new.
    pub fn add(
        &mut self,
        tables: &Tables,
        summaries: &[Summary],
        reached: &[usize],
    ) -> Result<Vec<usize>> {
        let tail_called: HashSet<usize> =
            reached.iter().flat_map(|&number| &summaries[number].tail_calls).copied().collect();
        let is_new = |number: usize| {
            tables.globals[number].is_callee() && !self.is_tail_called.contains_key(&number)
        };
        let new = (0..reached.len()).filter(|&place| is_new(reached[place])).collect();
        for callee in reached.iter().filter(|&&number| tables.globals[number].is_callee()) {
            if *self.is_tail_called.entry(*callee).or_insert(tail_called.contains(callee))
                != tail_called.contains(callee)
            {
                return unsupported("only some of its kernels call a function in tail position");
            }
        }
        Ok(new)
    }

    pub fn check_complete(&self, tables: &Tables) -> Result<()> {
        match tables.globals.iter().filter(|global| global.is_callee()).count()
            == self.is_tail_called.len()
        {
            true => Ok(()),
            false => unsupported("it has a function that no kernel calls"),
        }
    }
}
