//! Cuts an optimised module for an AMD GPU into kernels, whose code can be generated apart.
//!
//! LLVM generates a function's code from that function, from what it refers to, and from what it
//! has generated for its callees. Its few passes over a whole module tie kernels together only
//! through the constructs that `shape` refuses. Whatever `layout` does not list is refused too.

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

type Key = [u8; 32];

#[derive(Debug)]
pub struct Cut {
    /// In the module's order, which is that of their code. Any other function that is there for the
    /// outside is among them, and in the base.
    pub kernels: Vec<Kernel>,
    /// Stands for the *base*: the module with all of its variables and called functions, and with
    /// only those kernels that it takes to place these.
    pub base_key: Key,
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
    /// Its number of instructions.
    pub weight: usize,
    /// The symbols of itself and all that it reaches, in an order that the key settles.
    pub reaches: Vec<Vec<u8>>,
    pub is_in_base: bool,
}

/// `use_orders` has, for each function with a body, a digest of the order in which LLVM lists the
/// uses in it. The error says what ties the module together.
pub fn cut(bitcode: &[u8], use_orders: &[u128]) -> Result<Cut> {
    let tables = Tables::of(bitcode)?;
    let (surroundings, summaries) = writer::summarise(&tables, use_orders)?;
    shape::check(&tables, &summaries)?;

    let (mut kernels, mut base) = (Vec::<Kernel>::new(), blake3::Hasher::new());
    let (mut callers, mut last_in_text) = (shape::Callers::default(), None);
    for root in (0..summaries.len()).filter(|&number| tables.globals[number].is_root()) {
        let (key, reached) = closure(&summaries, root, &surroundings);
        let brings_function =
            callers.add(&tables, &summaries, &reached)? || !tables.globals[root].is_kernel();
        // A function's padding depends on where the code before it in its section ends.
        if let Some(Kernel { is_in_base, .. }) =
            last_in_text.filter(|_| brings_function).map(|place| &mut kernels[place])
        {
            *is_in_base = true;
        }
        last_in_text =
            if tables.globals[root].has_comdat { last_in_text } else { Some(kernels.len()) };
        let reaches: Vec<_> = reached.iter().map(|&number| tables.symbol_name(number)).collect();
        kernels.push(Kernel {
            name: reaches[0].clone(),
            key,
            weight: summaries[root].weight,
            reaches,
            is_in_base: brings_function,
        });
    }
    callers.check_complete(&tables)?;

    base.update(&surroundings).update(&tables.source_name);
    let name =
        |hasher: &mut blake3::Hasher, name: &[u8]| _ = hasher.update(blake3::hash(name).as_bytes());
    for kernel in kernels.iter().filter(|kernel| kernel.is_in_base) {
        base.update(&kernel.key);
        kernel.reaches.iter().for_each(|reached| name(&mut base, reached));
    }
    // LLVM gives LDS no symbol and no room in the object.
    for (number, summary) in
        summaries.iter().enumerate().filter(|&(number, _)| tables.globals[number].is_data())
    {
        base.update(&summary.digest);
        [number]
            .iter()
            .chain(&summary.refers_to)
            .for_each(|&named| name(&mut base, &tables.symbol_name(named)));
    }
    let is_local =
        |global: &Global| global.is_data() && (global.is_internal() || global.is_private());
    let locals = (0..summaries.len()).filter(|&number| is_local(&tables.globals[number]));
    let local_variables = locals.map(|number| tables.symbol_name(number)).collect();
    Ok(Cut {
        kernels,
        base_key: base.finalize().into(),
        hides_private: tables.hides_private,
        local_variables,
    })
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
