use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use crate::signals::Temporary;
use crate::system::locked;

/// One private folder in `TMPDIR`, made when it is first needed: a cache hit needs none.
#[derive(Default)]
pub(crate) struct Scratch(Mutex<Option<(Temporary, u64)>>);

impl Scratch {
    pub fn new_folder(&self) -> io::Result<PathBuf> {
        let mut state = locked(&self.0);
        let (root, count) = match &mut *state {
            Some(state) => state,
            None => state.insert((Self::create()?, 0)),
        };
        *count += 1;
        let folder = root.path().join(count.to_string());
        fs_err::create_dir(&folder)?;
        Ok(folder)
    }

    fn create() -> io::Result<Temporary> {
        let parent = Some(std::env::temp_dir()).filter(|parent| !parent.as_os_str().is_empty());
        let parent = parent.unwrap_or_else(|| "/tmp".into());
        Temporary::folder_in(&parent).map_err(|error| {
            let what =
                format!("cannot make a temporary folder in {} (TMPDIR): {error}", parent.display());
            io::Error::new(error.kind(), what)
        })
    }
}
