//! Results that serve in other folders. Each is stored a second time, with numbers for those folders.

use std::sync::Arc;

use super::Executor;

use crate::cache::Entry;
use crate::digest::Digest;
use crate::outcome::Printed;
use crate::roots::Roots;

/// An action whose result does not depend on where some folders are.
pub trait Portable {
    fn roots(&self) -> &Roots;
    /// That of the action, with numbers for the roots.
    fn key(&self) -> Digest;
    /// `None` if the result depends on them after all.
    fn for_any_folder(&self, entry: &Entry<Printed>) -> Option<Entry<Printed>>;
    fn for_this_folder(&self, entry: Entry<Printed>) -> Option<Entry<Printed>>;
}

impl dyn Portable {
    pub(super) fn look_up(&self, executor: &Executor) -> Option<Entry<Printed>> {
        self.for_this_folder(executor.cache.get_moved(self.key(), self.roots()).ok()?)
    }

    /// Returns the entry for any folder, if there is one.
    pub(super) fn store(
        &self,
        executor: &Executor,
        entry: &Entry<Printed>,
    ) -> Option<Entry<Printed>> {
        let entry = self.for_any_folder(entry)?;
        let moved = entry
            .inputs
            .iter()
            .map(|inputs| inputs.moved(|path| Some(self.roots().abstracted(path))).map(Arc::new));
        let inputs = moved.collect::<Option<_>>()?;
        let _ = executor.cache.put(self.key(), &mut Entry { inputs, ..entry.clone() });
        Some(entry)
    }
}
