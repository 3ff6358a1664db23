//! Precompiles headers without being asked, in two layers.
//!
//! The first holds the toolchain's headers and is chosen from the request alone. The second holds
//! the prefix that a project's files share. Whether there is one depends on what was compiled
//! before, so it is used only where it cannot change a byte of the output.

mod common;
mod demand;
mod guard;
mod layer;
mod prefix;
mod stack;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use fatcc_engine::Digest;

use self::demand::Growth;
use self::layer::{Depth, Recipe};
use self::prefix::Prefix;
use self::stack::is_wrapper;
pub(crate) use self::stack::{BUILTINS, Stack};
use crate::bytes::{Word, contains};
use crate::clang::{Cc1, Class, Effect};
use crate::context::{Context, Step};
use crate::error::Result;
use crate::headers::{Include, Lead, SearchPath, classes_with_definitions, has_word};
use crate::messages::without_colour;

const RUNTIME: &[u8] = b"#include <hip/hip_runtime.h>\n";

/// A pass that wants precompiled headers.
pub(crate) struct Site<'a> {
    pub cx: &'a Context,
    pub subject: &'a str,
    pub tools: Digest,
    pub hip_root: Option<&'a Path>,
    pub cc1: &'a Cc1,
    pub search: &'a SearchPath,
    /// The text of [`BUILTINS`], if the pass includes that.
    pub builtins: Option<&'a [u8]>,
}

impl Site<'_> {
    /// The headers to compile with, given the directives that lead the main file.
    pub fn stack(&self, lead: &[Lead]) -> Result<Stack> {
        let cc1 = self.cc1;
        let files_named = || cc1.without(|option| option.class == Class::Library).named_files();
        if cc1.causing(Effect::NoPrecompiling).is_some() || !files_named().is_empty() {
            self.cx.explain(self.step(), "not used: an option rules it out");
            return Ok(Stack::default());
        }
        // Where it shows, the first layer is used even without a cache.
        let header_shows = cc1.shows_precompiling();
        if !header_shows && !self.cx.has_cache() {
            return Ok(Stack::default());
        }
        if let Some(text) = self.builtins {
            return self.builtins_layer(text);
        }
        let mut cuts = self.cuts(cc1.input(), lead);

        let mut base = None;
        if let Some(index) = cuts.iter().position(|cut| cut.text == RUNTIME) {
            base = self.toolchain_layer(&cuts[index])?.inspect(|_| drop(cuts.drain(..=index)));
        }
        if base.is_none() {
            base = self.toolchain_layer(&Prefix::default())?;
        }
        match base {
            Some(base) if !header_shows && self.is_stored(&base) => {
                let stack = self.add_project_layer(base.clone(), &cuts)?;
                if stack.inputs.len() > base.inputs.len() && self.would_warn_differently(&stack) {
                    self.cx.explain(
                        self.step(),
                        "the project's are not used: a warning needs their text",
                    );
                    return Ok(base);
                }
                Ok(stack)
            }
            base => Ok(base.unwrap_or_default()),
        }
    }

    fn cuts(&self, source: &Path, lead: &[Lead]) -> Vec<Prefix> {
        let forced = self.cc1.of_class(Class::ForcedInclude).filter(|option| !is_wrapper(option));
        let forced = forced
            .map(|option| Lead::Include(Include { name: option.value().into(), quoted: true }));
        prefix::cuts(self.cx, self.search, source, lead, forced.collect())
    }

    /// Whether another layer can be built on `stack` and kept.
    fn is_stored(&self, stack: &Stack) -> bool {
        let store = self.cx.engine.cache().store();
        store.zip(stack.top()).is_some_and(|(store, top)| top.path().starts_with(store.root()))
    }

    /// The command line's macros that may be set after a header. There clang takes only the last
    /// option for each name, and so would not warn of one that is given two values.
    fn simple_macros(&self) -> impl Iterator<Item = &[u8]> {
        let mut spellings: BTreeMap<&[u8], BTreeSet<Vec<&OsString>>> = BTreeMap::new();
        for option in self.cc1.of_class(Class::Macro) {
            spellings.entry(option.macro_name()).or_default().insert(option.words().collect());
        }
        spellings.into_iter().filter(|(_, spellings)| spellings.len() == 1).map(|(name, _)| name)
    }

    fn toolchain_layer(&self, prefix: &Prefix) -> Result<Option<Stack>> {
        let projects_macros =
            self.simple_macros().filter(|name| is_projects_own(name)).map(<[u8]>::to_vec).collect();
        for pending_macros in [projects_macros, Vec::new()] {
            let below = Stack::default();
            let layer = Recipe {
                site: self,
                depth: Depth::Toolchain,
                below: &below,
                prefix,
                pending_macros: &pending_macros,
            }
            .cached_or_built()?;
            if let Some(why) = &layer.value.refusal {
                self.explain_refusal(prefix, why);
                break;
            }
            let stack = below.and(layer, pending_macros);
            if !stack.mentions(self.cx, &stack.pending_macros) {
                return Ok(self.fits(&stack, prefix).then_some(stack));
            }
        }
        Ok(None)
    }

    /// The text is preprocessed, so a macro matters to it only if its name stands there.
    fn builtins_layer(&self, text: &[u8]) -> Result<Stack> {
        let pending_macros: Vec<_> =
            self.simple_macros().filter(|name| !has_word(text, name)).map(<[u8]>::to_vec).collect();
        let (below, prefix) = (Stack::default(), Prefix { text: text.into(), ..Prefix::default() });
        let layer = Recipe {
            site: self,
            depth: Depth::Toolchain,
            below: &below,
            prefix: &prefix,
            pending_macros: &pending_macros,
        }
        .cached_or_built()?;
        if let Some(why) = &layer.value.refusal {
            self.explain_refusal(&prefix, why);
            return Ok(below);
        }
        Ok(below.and(layer, pending_macros))
    }

    fn add_project_layer(&self, base: Stack, cuts: &[Prefix]) -> Result<Stack> {
        let recipe = |prefix| Recipe {
            site: self,
            depth: Depth::Project,
            below: &base,
            prefix,
            pending_macros: &[],
        };
        let existing = cuts.iter().enumerate().rev().find_map(|(index, cut)| {
            let layer = recipe(cut).cached().ok().filter(|layer| layer.value.refusal.is_none())?;
            Some((index, base.and(layer, Vec::new()))).filter(|(_, stack)| self.fits(stack, cut))
        });
        let longer = &cuts[existing.as_ref().map_or(0, |(index, _)| index + 1)..];
        let mut growth = Growth::beyond(self, existing.as_ref().map_or(&base, |(_, stack)| stack));
        let visits: Vec<_> = longer
            .iter()
            .filter_map(|cut| Some((cut, growth.visit(cut, recipe(cut).key())?)))
            .collect();
        // Each refusal is remembered, so the next compile goes on where this one gives up.
        for (cut, visit) in visits.iter().rev().filter(|(_, visit)| visit.is_due).take(2) {
            let layer = recipe(cut).cached_or_built()?;
            if let Some(why) = layer.value.refusal {
                self.explain_refusal(cut, &why);
                visit.refuse(self, why);
                continue;
            }
            let stack = base.and(layer, Vec::new());
            if self.fits(&stack, cut) {
                return Ok(stack);
            }
        }
        Ok(match existing {
            Some((index, stack)) => {
                self.cx.engine.count(crate::statistics::HITS, self.step().kind);
                self.cx
                    .explain(self.step(), format_args!("hit, up to {}", last_header(&cuts[index])));
                stack
            }
            None => base,
        })
    }

    /// Whether the headers would have been read the same way from inside the files that are open
    /// at the cut: they neither include those files nor test their guards.
    fn fits(&self, stack: &Stack, prefix: &Prefix) -> bool {
        let sets_guard = |name: &[u8]| prefix.guards.iter().any(|guard| guard == name);
        !stack.files().any(|file| prefix.open_files.contains(&file.digest))
            && !self.cc1.of_class(Class::Macro).any(|option| sets_guard(option.macro_name()))
            && !prefix.guards.iter().any(|guard| contains(&prefix.text, guard))
            && !stack.mentions(self.cx, &prefix.guards)
    }

    /// Whether a warning that clang gives at the end of a file could depend on the project's
    /// headers in `stack`, which forget what was unused in them.
    fn would_warn_differently(&self, stack: &Stack) -> bool {
        let warns_of = |groups: &[&str]| {
            let mut names = self.cc1.options.iter().filter_map(|option| option.name.after("-W"));
            names.any(|name| {
                groups.iter().any(|group| name.after("error=").unwrap_or(name) == *group)
            })
        };
        let classes =
            || classes_with_definitions(&std::fs::read(self.cc1.input()).unwrap_or_default());
        warns_of(&["everything", "unused-macros"])
            || (warns_of(&["all", "most", "unused", "unused-private-field"])
                && stack.mentions(self.cx, &classes()))
    }

    fn step(&self) -> Step<'_> {
        Step { subject: self.subject, kind: "precompiled header" }
    }

    fn explain_refusal(&self, prefix: &Prefix, why: &str) {
        self.cx.explain(self.step(), format_args!("not made up to {}: {why}", last_header(prefix)));
    }
}

/// A guess that the toolchain's headers do not look at this macro, which is then checked.
fn is_projects_own(name: &[u8]) -> bool {
    const TOOLCHAINS: [&str; 5] = ["_", "HIP", "CUDA", "ROC", "AMD"];
    // clang sets this one to the list of all targets.
    name == b"__CUDA_ARCH_LIST__"
        || name.len() > 3
            && name != b"NDEBUG"
            && !name.iter().any(u8::is_ascii_lowercase)
            && !TOOLCHAINS.iter().any(|start| crate::bytes::os(name).begins(start))
}

fn last_header(prefix: &Prefix) -> std::path::Display<'_> {
    prefix.headers.last().map_or(Path::new("clang's own headers"), |path| path).display()
}

/// The first line of a tool's messages that says something.
fn first_line(messages: &[u8]) -> String {
    let plain = without_colour(messages);
    let text = String::from_utf8_lossy(&plain);
    text.lines().find(|line| !line.starts_with("In file included")).unwrap_or_default().to_owned()
}
