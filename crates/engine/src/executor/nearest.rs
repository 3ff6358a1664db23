//! Says how an action that the cache does not know differs from the nearest earlier one of its name.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::action::Action;
use crate::cache::{Cache, Entry};
use crate::digest::{Digest, Key};

/// As for the build types that a user switches between.
const KEPT: usize = 4;
const MOST_NAMED: usize = 3;

/// The parts of an action's key, in a form that people know.
#[derive(PartialEq, Serialize, Deserialize)]
struct Description {
    key: Digest,

    /// Each with the values that follow it, and then the variables.
    settings: Vec<String>,
    tools: Digest,
    inputs: Vec<(String, Digest)>,
}

/// A relative name means another file in each folder.
fn name_of(action: &Action) -> Digest {
    let folder =
        if action.label.subject.starts_with('/') { None } else { std::env::current_dir().ok() };
    Key::new("descriptions").texts(folder).text(action.label.to_string()).finish()
}

fn earlier(cache: &Cache, action: &Action) -> Vec<Description> {
    cache.get(name_of(action)).map(|entry| entry.value).unwrap_or_default()
}

/// For an action that has succeeded.
pub(super) fn remember(cache: &Cache, action: &Action) {
    let (mut all, new) = (earlier(cache, action), Description::of(action));
    all.retain(|old| *old != new);
    all.insert(0, new);
    all.truncate(KEPT);
    let _ = cache.put(name_of(action), &mut Entry::of(all, Vec::new()));
}

pub(super) fn difference(cache: &Cache, action: &Action) -> String {
    let new = Description::of(action);
    match earlier(cache, action).iter().map(|old| new.differences(old)).min_by_key(Vec::len) {
        None => "not seen before".into(),
        Some(all) if all.is_empty() => "its earlier result was evicted, or not stored".into(),
        Some(all) if all.len() > MOST_NAMED => {
            format!("{}, and {} more", all[..MOST_NAMED].join(", "), all.len() - MOST_NAMED)
        }
        Some(all) => all.join(", "),
    }
}

/// A macro's value may be a secret, and reports are passed around.
fn without_secret(setting: &str) -> &str {
    setting.split_once('=').filter(|_| setting.starts_with("-D")).map_or(setting, |(name, _)| name)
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
        let only_in = |own: &Self, other: &Self| {
            let others = BTreeSet::from_iter(&other.settings);
            BTreeSet::from_iter(
                own.settings
                    .iter()
                    .filter(|setting| !others.contains(setting))
                    .map(|setting| without_secret(setting).to_owned()),
            )
        };
        let (new, gone) = (only_in(self, old), only_in(old, self));
        found.extend(new.intersection(&gone).map(|name| format!("{name} has another value")));
        found.extend(new.difference(&gone).map(|setting| format!("{setting} is new")));
        found.extend(gone.difference(&new).map(|setting| format!("{setting} is gone")));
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
