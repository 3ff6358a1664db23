//! The engine's [`Server`], through version 2 of the Bazel Remote Execution API.
//!
//! This is fatcc's only async code. Its runtime starts with the first request, so a command that
//! the local cache answers pays nothing for it.

mod actions;
mod blobs;
mod config;
mod connection;
mod execution;

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::sync::{Arc, OnceLock};

use bazel_remote_apis::build::bazel::remote::execution::v2::ServerCapabilities;
use fatcc_engine::{Blob, BlobId, BlobList, Digest, Fault, RemoteJob, RemoteMode, Server};
use tokio::runtime::{Builder, Runtime};
use tonic::transport::Channel;

use self::config::Config;
pub use self::config::Invalid;
use self::connection::Connection;

/// The remote that the `FATCC_REMOTE*` settings name, if any. `folder_limit` is in bytes.
pub fn server(
    setting: impl Fn(&str) -> Option<OsString>,
    folder_limit: u64,
) -> Result<Option<Arc<dyn Server>>, Invalid> {
    if let Some(folder) = config::shared_folder(&setting, folder_limit)? {
        return Ok(Some(Arc::new(folder)));
    }
    Ok(Config::read(setting)?
        .map(|config| Arc::new(Client { config, established: OnceLock::new() }) as _))
}

struct Client {
    config: Config,
    /// Or why the server cannot be reached.
    established: OnceLock<Result<Established, String>>,
}

struct Established {
    /// Dropping it would wait for a name lookup that has timed out.
    runtime: ManuallyDrop<Runtime>,
    channel: Channel,
    capabilities: ServerCapabilities,
}

impl Client {
    fn connect(&self) -> Result<Established, Fault> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = ManuallyDrop::new(runtime.map_err(blobs::local)?);
        let (channel, capabilities) = runtime.block_on(connection::open(&self.config))?;
        Ok(Established { runtime, channel, capabilities })
    }

    fn with<T>(&self, work: impl AsyncFnOnce(Connection) -> Result<T, Fault>) -> Result<T, Fault> {
        let established =
            self.established.get_or_init(|| self.connect().map_err(|fault| fault.to_string()));
        let Established { runtime, channel, capabilities } =
            established.as_ref().map_err(|why| Fault::Unreachable(why.clone()))?;
        runtime.block_on(work(Connection {
            config: &self.config,
            channel: channel.clone(),
            capabilities,
        }))
    }
}

impl Server for Client {
    fn name(&self) -> &str {
        &self.config.name
    }

    fn mode(&self) -> RemoteMode {
        self.config.mode
    }

    fn look_up(&self, key: Digest) -> Result<BlobList, Fault> {
        self.with(async |connection| connection.look_up(key).await)
    }

    fn download(&self, blob: &BlobId, to: &mut dyn Write) -> Result<(), Fault> {
        self.with(async |connection| connection.download(blob, to).await)
    }

    fn upload(&self, blobs: &[Blob]) -> Result<Vec<BlobId>, Fault> {
        let blobs = blobs.iter().map(blobs::named).collect::<Result<Vec<_>, _>>()?;
        self.with(async |connection| connection.upload(&blobs).await)?;
        Ok(blobs.into_iter().map(|(id, _)| id).collect())
    }

    fn publish(&self, key: Digest, listing: BlobList) -> Result<(), Fault> {
        self.with(async |connection| connection.publish(key, listing).await)
    }

    fn execute(
        &self,
        job: &RemoteJob,
        output: &mut File,
        is_unwanted: fn() -> bool,
    ) -> Result<i32, Fault> {
        self.with(async |connection| connection.execute(job, output, is_unwanted).await)
    }
}
