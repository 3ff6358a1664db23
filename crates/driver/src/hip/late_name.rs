//! Puts the real unit ID into what was compiled under the stand-in.

use fatbin::Data;

use crate::bytes::replace;
use crate::plan::LateName;

impl LateName {
    /// `origin` is the bitcode that lld has made `code` from, or else `code` itself.
    pub(super) fn put_into(&self, code: &Data, origin: &Data) -> fatbin::Result<Data> {
        let derived = match origin.starts_with(fatcc_ir::MAGIC) {
            true => fatcc_ir::derived_hashes(&origin.to_vec()?, &self.stand_in, &self.real)?,
            false => None,
        };
        let mut pairs =
            derived.iter().map(|[old, new]| (old, new)).chain([(&self.stand_in, &self.real)]);
        pairs.try_fold(code.clone(), |code, (old, new)| {
            fatbin::rename::symbols(&code, old.as_bytes(), new.as_bytes())
        })
    }

    pub(super) fn put_into_messages(&self, messages: &[u8]) -> Vec<u8> {
        replace(messages, self.stand_in.as_bytes(), self.real.as_bytes())
    }
}
