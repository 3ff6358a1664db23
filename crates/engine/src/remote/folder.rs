//! A folder in the place of a server, such as a network mount:
//!
//! ```text
//! fatcc-1/blobs/ab/abcd…      contents, named by their digest
//! fatcc-1/listings/ab/abcd…   the names of the blobs under one key
//! fatcc-1/tmp/                files on their way in
//! fatcc-1/added               one byte for each block that was written since the last eviction
//! ```
//!
//! Files arrive by rename and are checked when they are read, so nothing needs a lock.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::time::Duration;

use super::server::{Blob, BlobId, BlobList, Fault, RemoteJob, RemoteMode, Server};
use crate::bytes::{decode, encode};
use crate::digest::Digest;
use crate::signals::Temporary;
use crate::store::{BLOCK, eviction, mark_used};

const BLOBS: &str = "blobs";
const LISTINGS: &str = "listings";
const INCOMING: &str = "tmp";
const CHUNK: usize = 256 << 10;
const LARGEST_LISTING: u64 = 1 << 20;

#[derive(Clone)]
pub struct SharedFolder {
    name: String,
    root: PathBuf,
    mode: RemoteMode,
    limit: u64,
    /// For any sign of progress.
    timeout: Duration,
}

/// Hands on some bytes of a download, or with none, a sign of life. It fails once nobody waits.
type Progress<'a> = &'a dyn Fn(Vec<u8>) -> io::Result<()>;

impl SharedFolder {
    pub fn new(folder: &Path, mode: RemoteMode, limit: u64, timeout: Duration) -> Self {
        Self {
            name: format!("file:{}", folder.display()),
            root: folder.join("fatcc-1"),
            mode,
            limit,
            timeout,
        }
    }

    /// A mount whose server is gone blocks for good, so the work has a thread that can be left behind.
    fn patiently<T: Send + 'static>(
        &self,
        to: &mut dyn Write,
        work: impl FnOnce(&Self, Progress) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let ((sender, receiver), folder) = (sync_channel(4), self.clone());
        let run = move || work(&folder, &|bytes| sender.send(bytes).map_err(io::Error::other));
        let thread = std::thread::Builder::new().spawn(run).map_err(single)?;
        loop {
            match receiver.recv_timeout(self.timeout) {
                Ok(bytes) => to.write_all(&bytes).map_err(single)?,
                Err(RecvTimeoutError::Timeout) => {
                    return Err(Fault::Unreachable(format!(
                        "it has not answered for {:?}",
                        self.timeout
                    )));
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                }
            }
        }
    }

    fn path(&self, kind: &str, name: &str) -> io::Result<PathBuf> {
        let name = blake3::Hash::from_hex(name).map_err(io::Error::other)?.to_hex();
        Ok(self.root.join(kind).join(&name[..2]).join(name.as_str()))
    }

    /// A reader changes nothing, not even which files count as used.
    fn open(&self, path: &Path) -> io::Result<File> {
        let file = fs_err::File::open(path)?.into_file();
        (self.mode >= RemoteMode::Write).then(|| mark_used(&file));
        Ok(file)
    }

    fn has(&self, blob: &BlobId) -> bool {
        let status = self.path(BLOBS, &blob.hash).and_then(|path| self.open(&path)?.metadata());
        status.is_ok_and(|status| status.len() == blob.size)
    }

    /// The folder itself is made for a writer, but not what lies above it: that may be a missing mount.
    fn check_presence(&self) -> io::Result<()> {
        let folder = self.root.parent().unwrap_or(&self.root);
        let made = (self.mode >= RemoteMode::Write && !folder.exists())
            .then(|| fs_err::create_dir(folder));
        fs_err::metadata(folder)
            .map(drop)
            .map_err(|missing| made.and_then(Result::err).unwrap_or(missing))
    }

    fn write(&self, path: &Path, blob: &Blob, progress: Progress) -> io::Result<()> {
        self.check_presence()?;
        let incoming = self.root.join(INCOMING);
        [&*incoming].into_iter().chain(path.parent()).try_for_each(fs_err::create_dir_all)?;
        let (temporary, mut file) = Temporary::file_in(&incoming, 0o666)?;
        let size =
            each_chunk(blob, |chunk| file.write_all(chunk).and_then(|()| progress(Vec::new())))?;
        drop(file);
        fs_err::rename(temporary.path(), path)?;
        self.account_for(size, progress)
    }

    /// Each eviction leaves room for a fifth of the limit, and the next comes when that is used up.
    fn account_for(&self, size: u64, progress: Progress) -> io::Result<()> {
        let path = self.root.join("added");
        let tally = File::options().append(true).open(&path).and_then(|mut file| {
            file.write_all(&vec![0; size.div_ceil(BLOCK) as usize])?;
            file.metadata()
        });
        if tally.is_ok_and(|tally| tally.len() * BLOCK < self.limit / 5) {
            return Ok(());
        }
        let (empty, _) = Temporary::file_in(&self.root.join(INCOMING), 0o666)?;
        fs_err::rename(empty.path(), path)?;
        let is_alive = || _ = progress(Vec::new());
        let files = [BLOBS, LISTINGS]
            .into_iter()
            .flat_map(|kind| eviction::sharded_files(&self.root.join(kind)));
        eviction::remove_oldest(
            files.inspect(|_| is_alive()).collect(),
            |_| self.limit / 5 * 4,
            None,
            is_alive,
        );
        eviction::remove_abandoned(&self.root.join(INCOMING));
        Ok(())
    }
}

impl Server for SharedFolder {
    fn name(&self) -> &str {
        &self.name
    }

    fn mode(&self) -> RemoteMode {
        self.mode
    }

    fn look_up(&self, key: Digest) -> Result<BlobList, Fault> {
        self.patiently(&mut io::sink(), move |folder, _| {
            let mut bytes = Vec::new();
            let file = folder.path(LISTINGS, &key.to_string()).and_then(|path| folder.open(&path));
            match file.and_then(|file| file.take(LARGEST_LISTING).read_to_end(&mut bytes)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    folder.check_presence().map_err(lasting)?
                }
                read => drop(read.map_err(lasting)?),
            }
            // Like a server, it hides a listing that has lost a blob.
            let listing = decode::<BlobList>(&bytes).ok();
            Ok(listing
                .filter(|listing| listing.iter().all(|(_, blob)| folder.has(blob)))
                .unwrap_or_default())
        })
    }

    fn download(&self, blob: &BlobId, to: &mut dyn Write) -> Result<(), Fault> {
        let blob = blob.clone();
        self.patiently(to, move |folder, progress| {
            let path = folder.path(BLOBS, &blob.hash).map_err(single)?;
            let stored = Blob::File(folder.open(&path).map_err(single)?.into());
            if id_of(&stored, Some(blob.size), |chunk| progress(chunk.into())).map_err(single)?
                == blob
            {
                return Ok(());
            }
            // A writer takes a file of the right size for the right one.
            (folder.mode >= RemoteMode::Write).then(|| fs::remove_file(path));
            Err(Fault::Single("a file in it is damaged".into()))
        })
    }

    fn upload(&self, blobs: &[Blob]) -> Result<Vec<BlobId>, Fault> {
        let blobs = blobs.to_vec();
        self.patiently(&mut io::sink(), move |folder, progress| {
            let upload = |blob| {
                let id = id_of(blob, None, |_| progress(Vec::new())).map_err(single)?;
                if id.size > folder.limit / 5 * 4 {
                    return Err(Fault::Single(
                        "a result is too large for FATCC_REMOTE_SIZE".into(),
                    ));
                }
                if !folder.has(&id) {
                    folder
                        .path(BLOBS, &id.hash)
                        .and_then(|path| folder.write(&path, blob, progress))
                        .map_err(lasting)?;
                }
                Ok(id)
            };
            blobs.iter().map(upload).collect()
        })
    }

    fn publish(&self, key: Digest, listing: BlobList) -> Result<(), Fault> {
        let listing = Blob::Bytes(encode(&listing).map_err(single)?.into());
        self.patiently(&mut io::sink(), move |folder, progress| {
            folder
                .path(LISTINGS, &key.to_string())
                .and_then(|path| folder.write(&path, &listing, progress))
                .map_err(lasting)
        })
    }

    fn execute(&self, _: &RemoteJob, _: &mut File, _: fn() -> bool) -> Result<i32, Fault> {
        Err(Fault::Lasting("a folder runs no jobs".into()))
    }
}

/// It fails past `largest` bytes.
fn id_of(
    blob: &Blob,
    largest: Option<u64>,
    visit: impl Fn(&[u8]) -> io::Result<()>,
) -> io::Result<BlobId> {
    let mut hasher = blake3::Hasher::new();
    let size = each_chunk(blob, |chunk| {
        match hasher.update(chunk).count() > largest.unwrap_or(u64::MAX) {
            true => Err(io::Error::other("a file in it is too long")),
            false => visit(chunk),
        }
    })?;
    Ok(BlobId { hash: hasher.finalize().to_string(), size })
}

/// Returns the blob's size.
fn each_chunk(blob: &Blob, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<u64> {
    match blob {
        Blob::Bytes(bytes) => bytes.chunks(CHUNK).try_for_each(visit).map(|()| bytes.len() as u64),
        Blob::File(file) => {
            let (mut buffer, mut offset) = (vec![0; CHUNK], 0);
            while let len @ 1.. = file.read_at(&mut buffer, offset)? {
                visit(&buffer[..len])?;
                offset += len as u64;
            }
            Ok(offset)
        }
    }
}

fn single(error: io::Error) -> Fault {
    Fault::Single(error.to_string())
}

fn lasting(error: io::Error) -> Fault {
    Fault::Lasting(error.to_string())
}
