use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::sample::{SampleKernel, sample};
use crate::*;

const VARIABLES: [&str; 3] = ["x", "y", "z"];

fn kernels() -> impl Strategy<Value = Vec<SampleKernel>> {
    let named = |(position, (number, variable, calls))| SampleKernel {
        name: format!("kernel{position}"),
        number,
        variable,
        calls,
    };
    vec((0..1u64 << 40, 0..VARIABLES.len(), any::<bool>()), 1..8)
        .prop_map(move |all| all.into_iter().enumerate().map(named).collect())
}

fn cut_of(variables: &[&str], kernels: &[SampleKernel]) -> Cut {
    cut(&sample("gfx1030", variables, kernels), &[0; 9]).unwrap()
}

proptest! {
    #[test]
    fn a_kernels_key_is_free_of_its_neighbours_and_of_numbering(kernels in kernels(), chosen in any::<Index>()) {
        let position = chosen.index(kernels.len());
        let alone = SampleKernel { variable: 0, ..kernels[position].clone() };
        let (whole, apart) = (cut_of(&VARIABLES, &kernels), cut_of(&[VARIABLES[kernels[position].variable]], &[alone]));
        prop_assert_eq!(whole.kernels[position].key, apart.kernels[0].key);
        prop_assert_eq!(&whole.kernels[position].reaches, &apart.kernels[0].reaches);
    }

    #[test]
    fn a_change_of_one_kernel_changes_its_key_alone(kernels in kernels(), chosen in any::<Index>(), change in 0..3) {
        let (position, mut changed) = (chosen.index(kernels.len()), kernels.clone());
        let kernel = &mut changed[position];
        match change {
            0 => kernel.number += 1,
            1 => kernel.variable = (kernel.variable + 1) % VARIABLES.len(),
            _ => kernel.calls = !kernel.calls,
        }
        let (before, after) = (cut_of(&VARIABLES, &kernels), cut_of(&VARIABLES, &changed));
        let differing = (0..kernels.len()).filter(|&other| before.kernels[other].key != after.kernels[other].key);
        prop_assert_eq!(Vec::from_iter(differing), [position]);
    }

    #[test]
    fn the_base_has_the_first_caller_and_the_kernel_before_it(kernels in kernels()) {
        let first = kernels.iter().position(|kernel| kernel.calls);
        let expected = (0..kernels.len()).map(|position| [position, position + 1].contains(&first.unwrap_or(0)));
        prop_assert!(cut_of(&VARIABLES, &kernels).kernels.iter().map(|kernel| kernel.is_in_base).eq(expected));
    }

    #[test]
    fn renaming_gives_the_file_that_would_have_been_written(kernels in kernels(), old in "gfx[0-9a-f]{4}", new in "gfx[0-9a-f]{4}") {
        let bitcode = sample(&old, &["old name", "y", "z"], &kernels);
        let renamed = with_texts(&with_processor(&bitcode, &old, &new).unwrap(), &["old name"], &["new name"]).unwrap();
        prop_assert_eq!(&renamed, &sample(&new, &["new name", "y", "z"], &kernels));
        prop_assert_eq!(attribute(&renamed, "target-cpu").unwrap(), Some(new));
        prop_assert!(with_processor(&bitcode, "gfx900", "gfx902").is_err());
    }

    #[test]
    fn damage_is_an_error_or_goes_unnoticed(kernels in kernels(), flips in vec((any::<Index>(), 0..8u8), 1..6)) {
        let mut bitcode = sample("gfx1030", &VARIABLES, &kernels);
        flips.into_iter().for_each(|(place, bit)| *place.get_mut(&mut bitcode) ^= 1u8 << bit);
        prop_assert!(cut(&bitcode, &[0; 9]).map_or(0, |cut| cut.kernels.len()) <= kernels.len() + 1);
        prop_assert!(with_processor(&bitcode, "gfx1030", "gfx1031").map_or(true, |renamed| renamed.len() == bitcode.len()));
        let _ = (has_assembler_directives(&bitcode), source_checksums(&bitcode), derived_hashes(&bitcode, "a", "b"), has_source_positions(&bitcode));
    }
}

#[test]
fn the_order_of_uses_is_part_of_a_key() {
    let bitcode = sample(
        "gfx1030",
        &VARIABLES,
        &[SampleKernel { name: "k".into(), number: 1, variable: 0, calls: false }],
    );
    assert_ne!(
        cut(&bitcode, &[1]).unwrap().kernels[0].key,
        cut(&bitcode, &[2]).unwrap().kernels[0].key
    );
}
