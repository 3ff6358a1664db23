//! Cuts an optimised module for an AMD GPU into kernels, whose code can be generated apart.
//!
//! LLVM generates a function's code from that function, from what it refers to, and from what it
//! has generated for its callees. Its few passes over a whole module tie kernels together only
//! through the constructs that `shape` refuses. Whatever `layout` does not list is refused too.

mod base;
mod layout;
mod shape;
mod tables;
mod writer;

use std::collections::HashMap;

use self::tables::{Global, Tables};
use self::writer::Summary;
use crate::Result;

/// To find a variable without a symbol in an object, give it this name and its position.
pub const PRIVATE_NAME: &str = "fatcc.";

/// A kernel with functions of its own is a batch by itself, which does not pay below this weight.
const LIGHTEST_OWNER: usize = 8_000;
/// A function that more kernels call is a library's, such as `printf`. Those tend to have aligned loops.
const MOST_CALLERS: usize = 4;

type Key = [u8; 32];

#[derive(Debug)]
pub struct Cut {
    /// In the module's order, which is that of their code. Any other function that is there for the
    /// outside is among them, and in the base.
    pub kernels: Vec<Kernel>,
    /// Stands for its variables and its settings.
    data_key: Key,
    /// Whether the module's private variables have no symbols, and so need [`PRIVATE_NAME`].
    pub hides_private: bool,
    /// The symbols of its variables that are not for the outside.
    pub local_variables: Vec<Vec<u8>>,
}

#[derive(Debug)]
pub struct Kernel {
    pub name: Vec<u8>,
    /// Stands for all that its code depends on, and for nothing else in the module.
    pub key: Key,
    /// The number of its instructions, and of those of its own functions.
    pub weight: usize,
    /// The symbols of itself and all that it reaches, in an order that the key settles.
    pub reaches: Vec<Vec<u8>>,
    /// The places in `reaches` of the functions that it is the first to reach.
    pub own_functions: Vec<usize>,
    pub is_in_base: bool,
    /// Whether it is no kernel, or its own functions are for the base to generate.
    needs_base: bool,
    /// With one, its code has a section to itself.
    has_comdat: bool,
}

/// `use_orders` has, for each function with a body, a digest of the order in which LLVM lists the
/// uses in it. The error says what ties the module together.
pub fn cut(bitcode: &[u8], use_orders: &[u128]) -> Result<Cut> {
    let tables = Tables::of(bitcode)?;
    let (surroundings, summaries) = writer::summarise(&tables, use_orders)?;
    shape::check(&tables, &summaries)?;

    let roots = (0..summaries.len()).filter(|&number| tables.globals[number].is_root());
    let closures = Vec::from_iter(roots.map(|root| closure(&summaries, root, &surroundings)));
    let mut reached_by = vec![0usize; summaries.len()];
    closures.iter().flat_map(|(_, reached)| reached).for_each(|&number| reached_by[number] += 1);

    let (mut kernels, mut callers) = (Vec::new(), shape::Callers::default());
    for (key, reached) in closures {
        let (root, own_functions) =
            (&tables.globals[reached[0]], callers.add(&tables, &summaries, &reached)?);
        let own = || own_functions.iter().map(|&place| reached[place]);
        let weight = own().chain([reached[0]]).map(|number| summaries[number].weight).sum();
        let is_for_base = |number: usize| {
            tables.globals[number].has_comdat
                || reached_by[number] > MOST_CALLERS
                || weight < LIGHTEST_OWNER
        };
        let reaches: Vec<_> = reached.iter().map(|&number| tables.symbol_name(number)).collect();
        kernels.push(Kernel {
            name: reaches[0].clone(),
            key,
            weight,
            reaches,
            is_in_base: false,
            needs_base: own().any(is_for_base) || !root.is_kernel(),
            has_comdat: root.has_comdat,
            own_functions,
        });
    }
    callers.check_complete(&tables)?;

    let mut data = blake3::Hasher::new();
    data.update(&surroundings).update(&tables.source_name);
    // LLVM gives LDS no symbol and no room in the object.
    for (number, summary) in
        summaries.iter().enumerate().filter(|&(number, _)| tables.globals[number].is_data())
    {
        data.update(&summary.digest);
        [number].iter().chain(&summary.refers_to).for_each(|&named| {
            _ = data.update(blake3::hash(&tables.symbol_name(named)).as_bytes())
        });
    }
    let is_local =
        |global: &Global| global.is_data() && (global.is_internal() || global.is_private());
    let locals = (0..summaries.len()).filter(|&number| is_local(&tables.globals[number]));
    let local_variables = locals.map(|number| tables.symbol_name(number)).collect();
    let mut cut = Cut {
        kernels,
        data_key: data.finalize().into(),
        hides_private: tables.hides_private,
        local_variables,
    };
    cut.choose_base();
    Ok(cut)
}

/// The key of all that `root` reaches, and those globals in the order in which it numbers them.
fn closure(summaries: &[Summary], root: usize, surroundings: &Key) -> (Key, Vec<usize>) {
    let (mut reached, mut places, mut hasher) =
        (vec![root], HashMap::from([(root, 0)]), blake3::Hasher::new());
    hasher.update(surroundings);
    let mut next = 0;
    while let Some(summary) = reached.get(next).map(|&number| &summaries[number]) {
        hasher.update(&summary.digest);
        for &other in &summary.refers_to {
            let place =
                *places.entry(other).or_insert_with(|| (reached.len(), reached.push(other)).0);
            hasher.update(&(place as u64).to_le_bytes());
        }
        next += 1;
    }
    (hasher.finalize().into(), reached)
}
