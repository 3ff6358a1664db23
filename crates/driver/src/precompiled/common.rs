//! The part of the toolchain's headers that means the same for every GPU, precompiled once.
//!
//! Most of that text is the C++ library, which clang's own HIP headers bring in. Its layer is built
//! for one stand-in, and each GPU's layer starts by setting the macros that differ.

use std::collections::BTreeMap;
use std::path::Path;

use super::layer::{Depth, Recipe};
use super::prefix::Prefix;
use super::stack::{Stack, is_clangs_wrapper};
use crate::bytes::{Word, contains, words};
use crate::clang::{self, Class};
use crate::error::Result;

/// Every supported clang knows it, and like all later GPUs it has the fast `fma` that `math.h` asks about.
pub(super) const STAND_IN: &str = "gfx900";
/// The built-in macros that some releases of clang mark as deprecated.
const MAY_BE_DEPRECATED: [&str; 2] = ["__AMDGCN_WAVEFRONT_SIZE", "__AMDGCN_WAVEFRONT_SIZE__"];

/// What a layer is built on.
#[derive(Default)]
pub(super) struct Foundation {
    pub below: Stack,
    /// Goes before the prefix.
    pub text: Vec<u8>,
    /// See [`Scan::annotations`](crate::headers::Scan::annotations).
    pub annotations: Vec<(String, Vec<u8>)>,
}

/// The foundation for the toolchain's headers in one pass.
pub(super) fn foundation(recipe: &Recipe) -> Result<Foundation> {
    let site = recipe.site;
    let mut triples = ["-triple", "-aux-triple"].iter().filter_map(|name| site.cc1.find(name));
    if !triples.any(|triple| contains(triple.value().bytes(), "amdgcn")) {
        return Ok(Foundation::default());
    }
    let own = BuiltIn::of(recipe)?;
    let mut foundation = Foundation { annotations: own.annotations, ..Foundation::default() };
    let has_wrapper = site.cc1.of_class(Class::ForcedInclude).any(is_clangs_wrapper);
    if !has_wrapper
        || !site.cc1.is_device()
        || site.cc1.shows_precompiling()
        || own.macros.is_empty()
    {
        return Ok(foundation);
    }
    let layer =
        Recipe { depth: Depth::Common, prefix: &Prefix::default(), ..*recipe }.cached_or_built()?;
    if layer.value.refusal.is_some() {
        return Ok(foundation);
    }
    let common = &layer.value.built_in.clone();
    let names = own.macros.keys().chain(common.keys());
    let mut differing: Vec<Vec<u8>> =
        names.filter(|&name| own.macros.get(name) != common.get(name)).cloned().collect();
    differing.sort();
    differing.dedup();
    let below = Stack::default().and(layer, Vec::new());
    if !site.is_stored(&below) || below.mentions(site.cx, &differing) {
        site.cx.explain(site.step(), "built again for this GPU: the common part does not fit");
        return Ok(foundation);
    }
    let text = &mut foundation.text;
    text.extend(b"#pragma clang diagnostic push\n#pragma clang diagnostic ignored \"-Weverything\"\n# 1 \"<built-in>\" 3\n");
    for name in &differing {
        text.extend(
            [&b"#undef "[..], name, b"\n", own.macros.get(name).map_or(&[][..], Vec::as_slice)]
                .concat(),
        );
    }
    text.extend(b"# 1 \"<stdin>\"\n#pragma clang diagnostic pop\n");
    Ok(Foundation { below, ..foundation })
}

/// What clang defines before it reads any file.
pub(super) struct BuiltIn {
    /// Each name, with its `#define` line.
    pub macros: BTreeMap<Vec<u8>, Vec<u8>>,
    annotations: Vec<(String, Vec<u8>)>,
}

impl BuiltIn {
    pub fn of(recipe: &Recipe) -> Result<Self> {
        let site = recipe.site;
        let (main_file, _) = recipe.main_file_holding(MAY_BE_DEPRECATED.join("\n").as_bytes())?;
        let cc1 = recipe.options().without(|option| {
            option.class == Class::ForcedInclude || option.name.begins("-W") || option.name == "-w"
        });
        let cc1 = cc1.with(main_file).with(words!["-E", "-dM"]);
        let name = format!("{}: list built-in macros", site.subject);
        let finished = site.cx.engine.run(&clang::job(
            site.cx,
            name,
            cc1.program(),
            cc1.args(Path::new("-")),
        )?)?;
        let lines = finished
            .stdout
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|_| finished.status.success());
        let macros = lines.filter_map(|line| {
            let name =
                line.strip_prefix(b"#define ")?.split(|byte| b" (\n".contains(byte)).next()?;
            Some((name.to_vec(), line.to_vec()))
        });
        let deprecated =
            MAY_BE_DEPRECATED.iter().filter(|name| contains(&finished.stderr, format!("'{name}'")));
        let annotations = deprecated.map(|name| ("deprecated".into(), name.as_bytes().to_vec()));
        Ok(Self { macros: macros.collect(), annotations: annotations.collect() })
    }
}
