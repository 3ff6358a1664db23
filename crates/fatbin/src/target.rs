use std::fmt;
use std::str::FromStr;

use crate::processor::Processor;

/// A processor and the settings that code for it needs, such as `gfx90a:sramecc+:xnack-`.
///
/// A feature that is `None` means that the code runs with either setting. A processor that is not
/// in the table of [`Processor`] is accepted, since a newer LLVM may know it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TargetId {
    /// The processor's name.
    pub processor: String,
    /// Whether SRAM error correction must be on or off.
    pub sramecc: Option<bool>,
    /// Whether page-fault replay must be on or off.
    pub xnack: Option<bool>,
}

/// What is wrong with a target ID, or with two of them together.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{fault}")]
pub struct TargetError {
    /// The fault, naming the ID as it was given.
    pub fault: String,
    /// What to write instead.
    pub remedy: String,
}

impl FromStr for TargetId {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Self, TargetError> {
        let invalid = |why: String, remedy: String| {
            Err(TargetError { fault: format!("invalid target ID '{text}': {why}"), remedy })
        };
        let mut parts = text.split(':');
        let name = parts.next().unwrap_or_default();
        if name.is_empty() || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
        {
            let example = "a target ID looks like gfx1100 or gfx90a:xnack+";
            return invalid("it does not start with a processor's name".into(), example.into());
        }
        let known = Processor::named(name);
        let mut id = TargetId { processor: name.to_owned(), sramecc: None, xnack: None };
        for part in parts {
            let feature = part.strip_suffix(['+', '-']).unwrap_or(part);
            let (setting, supported) = match feature {
                "sramecc" => (&mut id.sramecc, known.is_none_or(|known| known.has_sramecc)),
                "xnack" => (&mut id.xnack, known.is_none_or(|known| known.has_xnack)),
                _ => {
                    let distance = |name: &&str| strsim::damerau_levenshtein(feature, name);
                    let remedy = match ["sramecc", "xnack"].into_iter().find(|n| distance(n) <= 2) {
                        Some(close) => format!("did you mean '{close}'?"),
                        None => "the features are sramecc and xnack".into(),
                    };
                    return invalid(format!("there is no feature '{feature}'"), remedy);
                }
            };
            if !supported {
                let why = format!("{name} has no {feature} setting");
                return invalid(why, format!("leave out ':{part}'"));
            }
            if feature == part {
                let remedy = format!("write '{feature}+' or '{feature}-'");
                return invalid(format!("{feature} has no sign"), remedy);
            }
            if setting.replace(part.ends_with('+')).is_some() {
                let remedy = "to build for both settings, name two targets".into();
                return invalid(format!("{feature} is given twice"), remedy);
            }
        }
        Ok(id)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.processor.clone();
        for (feature, on) in self.features() {
            text += &format!(":{feature}{}", if on { '+' } else { '-' });
        }
        f.pad(&text)
    }
}

impl TargetId {
    /// The features that are set, in canonical order.
    pub fn features(&self) -> impl Iterator<Item = (&'static str, bool)> + use<> {
        [("sramecc", self.sramecc), ("xnack", self.xnack)]
            .into_iter()
            .filter_map(|(feature, setting)| Some((feature, setting?)))
    }

    /// Whether code for this target is fit for `other`: the processor is the same, and so is each
    /// feature that this one names.
    pub fn covers(&self, other: &TargetId) -> bool {
        self.processor == other.processor
            && self.features().all(|feature| other.features().any(|theirs| theirs == feature))
    }

    /// Checks that `targets` can share a bundle: the runtime takes the first entry that fits, so
    /// the IDs of one processor must all name the same features.
    pub fn check_together(targets: &[TargetId]) -> Result<(), TargetError> {
        let named = |id: &TargetId| (id.sramecc.is_some(), id.xnack.is_some());
        for (index, first) in targets.iter().enumerate() {
            let clashes =
                |id: &&TargetId| id.processor == first.processor && named(id) != named(first);
            if let Some(second) = targets[index + 1..].iter().find(clashes) {
                return Err(TargetError {
                    fault: format!(
                        "the targets '{first}' and '{second}' conflict: one GPU could match both"
                    ),
                    remedy: format!(
                        "name each feature in all the IDs for {} or in none",
                        first.processor
                    ),
                });
            }
        }
        Ok(())
    }
}
