//! The closed list of records that a module may have if it is to be cut, and what their fields are.
//!
//! A layout has a letter for each field. What follows a `*` repeats to the end of the record, and
//! without one, further fields are plain numbers.
//!
//! | Letter | Field |
//! |---|---|
//! | `n` | A number that means the same in any module |
//! | `-` | A place in the file |
//! | `0` | Something that must be absent |
//! | `b` | Only its presence counts |
//! | `T` | A type |
//! | `A` | A value, by its number |
//! | `a` | The same plus one, or 0 |
//! | `v` | A value, by its distance back |
//! | `V` | The same, and its type if it comes later |
//! | `p` | A value, by its signed distance |
//! | `M` | Metadata, by its number plus one, or 0 |
//! | `L` | A list of attributes, likewise |
//! | `C` | A section, likewise |
//! | `S` | A scope of synchronisation |
//! | `B` | An operand bundle's tag |

use crate::codes::{constant, kind_of_type, metadata};

pub(super) const VARIABLE: &str = "--TnannCnnnnnbLn-0";
pub(super) const FUNCTION: &str = "--TnnnLn0n0n0nb00nn-0";

/// The layout, and whether the instruction has a result. A call is described by its function's type.
pub(super) fn of_instruction(code: u64) -> Option<(&'static str, bool)> {
    Some(match code {
        1 => ("", false),            // the number of blocks
        2 | 28 => ("Vv", true),      // arithmetic, comparison
        3 | 20 => ("VT", true),      // cast, load
        6 | 27 => ("VV", true),      // extractelement, insertvalue
        7 | 29 => ("VvV", true),     // insertelement, select
        8 => ("Vvv", true),          // shufflevector
        10 => ("V", false),          // ret
        11 => ("nnv", false),        // br
        12 => ("Tvn*An", false),     // switch
        15 => ("", false),           // unreachable
        16 => ("T*pn", true),        // phi
        19 => ("TTA", true),         // alloca
        26 | 56 | 58 => ("V", true), // extractvalue, fneg, freeze
        36 => ("nS", false),         // fence
        41 => ("VTnnnS", true),      // atomic load
        43 => ("nT*V", true),        // getelementptr
        44 => ("VV", false),         // store
        45 => ("VVnnnS", false),     // atomic store
        46 => ("VVvnnS", true),      // cmpxchg
        55 => ("B*V", false),        // the operand bundle of the next call
        59 => ("VVnnnS", true),      // atomicrmw
        _ => return None,
    })
}

pub(super) fn of_constant(code: u64) -> Option<&'static str> {
    Some(match code {
        // null, undef, integers, floats, strings, arrays of numbers, poison, bytes
        2..=6 | 8 | 9 | 22 | 26 | 35 | 36 => "",
        7 => "*A",     // aggregate
        10 => "nAA",   // arithmetic
        11 => "nTA",   // cast
        32 => "Tn*TA", // getelementptr
        constant::ASSEMBLY => "T",
        _ => return None,
    })
}

pub(super) fn of_type(code: u64) -> Option<&'static str> {
    Some(match code {
        // void, floats, label, opaque, integer, metadata, token, pointer, byte
        2..=7 | 10 | 16 | 22 | 23 | 25 | 27 => "",
        11 | 12 => "nT",                           // array, vector
        18 | 20 | kind_of_type::FUNCTION => "n*T", // structs
        _ => return None,
    })
}

pub(super) fn of_metadata(code: u64) -> Option<&'static str> {
    match code {
        metadata::VALUE => Some("TA"),
        metadata::NODE | metadata::DISTINCT_NODE => Some("*M"),
        _ => None,
    }
}

/// The length of the attribute that `fields` start with, and whether its last field is a type.
pub(super) fn of_attribute(fields: &[u64]) -> Option<(usize, bool)> {
    let string =
        |start: usize| Some(start + fields.get(start..)?.iter().position(|&byte| byte == 0)? + 1);
    let found = match *fields {
        [0 | 5, _, ..] => (2, false),
        [1, _, _, ..] => (3, false),
        [3, ..] => (string(1)?, false),
        [4, ..] => (string(string(1)?)?, false),
        [6, _, _, ..] => (3, true),
        // One range of integers, or several.
        [7, _, 0..=64, ..] => (5, false),
        [8, _, count, 0..=64, ..] => (4 + 2 * usize::from(u16::try_from(count).ok()?), false),
        _ => return None,
    };
    (found.0 <= fields.len()).then_some(found)
}
