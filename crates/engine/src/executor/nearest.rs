//! Says how an action that the cache does not know differs from the nearest earlier one of its name.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::action::Action;
use crate::cache::{Cache, Entry};
use crate::digest::{Digest, Key};

/// As for a debug and a release build in each of two checkouts.
const KEPT: usize = 4;
const MOST_NAMED: usize = 3;

/// The parts of an action's key, in a form that people know.
#[derive(PartialEq, Serialize, Deserialize)]
struct Description {
    key: Digest,
    folder: String,
    /// Each with the values that follow it, and then the variables.
    settings: Vec<String>,
    tools: Digest,
    inputs: Vec<(String, Digest)>,
}

/// Also remembers the action.
pub(super) fn difference(cache: &Cache, action: &Action) -> String {
    let (name, new) =
        (Key::new("descriptions").text(action.label.to_string()).finish(), Description::of(action));
    let mut earlier: Vec<Description> =
        cache.get(name).map(|entry| entry.value).unwrap_or_default();
    let nearest = earlier.iter().map(|old| new.differences(old)).min_by_key(Vec::len);
    earlier.retain(|old| *old != new);
    earlier.insert(0, new);
    earlier.truncate(KEPT);
    let _ = cache.put(name, &mut Entry::of(earlier, Vec::new()));
    match nearest {
        None => "not seen before".into(),
        Some(all) if all.is_empty() => "its earlier result was evicted, or not stored".into(),
        Some(all) if all.len() > MOST_NAMED => {
            format!("{}, and {} more", all[..MOST_NAMED].join(", "), all.len() - MOST_NAMED)
        }
        Some(all) => all.join(", "),
    }
}

impl Description {
    fn of(action: &Action) -> Self {
        let mut settings: Vec<String> = Vec::new();
        for arg in action
            .commands
            .iter()
            .flat_map(|command| &command.args)
            .filter(|arg| arg.file.is_none())
        {
            let word = arg.text.display().to_string();
            match settings.last_mut().filter(|_| !word.starts_with('-')) {
                Some(option) => *option += &format!(" {word}"),
                None => settings.push(word),
            }
        }
        let variables = action.environment.variables.iter();
        settings.extend(
            variables.map(|(name, value)| format!("{}={}", name.display(), value.display())),
        );
        Self {
            key: action.key(),
            folder: std::env::current_dir().unwrap_or_default().display().to_string(),
            settings,
            tools: action.tools.digest,
            inputs: action.inputs.iter().map(|input| (input.name.clone(), input.digest)).collect(),
        }
    }

    fn differences(&self, old: &Self) -> Vec<String> {
        if self.key == old.key {
            return Vec::new();
        }
        let mut found = Vec::from_iter(
            (self.tools != old.tools).then(|| "the compiler or its libraries changed".into()),
        );
        found.extend(
            (self.folder != old.folder)
                .then(|| format!("it was compiled in {} before", old.folder)),
        );
        for (own, other, what) in [(self, old, "is new"), (old, self, "is gone")] {
            let others = BTreeSet::from_iter(&other.settings);
            found.extend(
                own.settings
                    .iter()
                    .filter(|setting| !others.contains(setting))
                    .map(|setting| format!("{setting} {what}")),
            );
        }
        let inputs = BTreeSet::from_iter(&old.inputs);
        found.extend(
            self.inputs
                .iter()
                .filter(|input| !inputs.contains(input))
                .map(|(name, _)| format!("{name} changed")),
        );
        if found.is_empty() {
            found.push(
                if self.settings == old.settings {
                    "its input changed"
                } else {
                    "its options are in another order"
                }
                .into(),
            );
        }
        found
    }
}
