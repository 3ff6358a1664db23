//! A failure through precompiled headers counts only once clang fails without them too. That takes
//! a whole compile, which the targets that failed in the same words can share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use fatcc_engine::locked;

use super::Compiled;
use crate::error::Error;
use crate::messages;

/// The messages and exit code without precompiled headers, if that failed as well.
type Confirmation = OnceLock<Option<(Vec<u8>, u8)>>;

#[derive(Default)]
pub(crate) struct Failures(Mutex<HashMap<Vec<u8>, Arc<Confirmation>>>);

impl Failures {
    /// The result of `compile_plainly`, or of another target's that had the same `messages`.
    pub(super) fn confirm(
        &self,
        messages: &[u8],
        compile_plainly: impl Fn() -> Compiled,
    ) -> Compiled {
        let wording = messages::merge(&[("", messages)]);
        let confirmation = Arc::clone(locked(&self.0).entry(wording).or_default());
        let mut own = None;
        let shared = confirmation.get_or_init(|| match own.insert(compile_plainly()) {
            Compiled { messages, output: Err(Error::Reported(code)), .. } => {
                Some((messages.clone(), *code))
            }
            _ => None,
        });
        own.unwrap_or_else(|| match shared {
            Some((messages, code)) => Compiled::failed(messages.clone(), Error::Reported(*code)),
            None => compile_plainly(),
        })
    }
}
