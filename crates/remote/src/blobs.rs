//! The content-addressable store. All blobs go through ByteStream, which takes any size.

use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{ReadRequest, WriteRequest};
use fatcc_engine::{Blob, BlobId, Fault};
use futures_util::future::try_join_all;
use sha2::{Digest, Sha256};

use crate::connection::{Connection, SHA_256, persistently, within};

const CHUNK: u64 = 256 << 10;
/// In bytes a second. A transfer that falls behind this is given up.
const SLOWEST: f64 = (128 << 10) as f64;

pub(crate) fn digest(id: &BlobId) -> api::Digest {
    api::Digest { hash: id.hash.clone(), size_bytes: id.size as i64 }
}

/// `None` unless the server has sent a well-formed digest.
pub(crate) fn id_of(digest: Option<api::Digest>) -> Option<BlobId> {
    let api::Digest { hash, size_bytes } = digest?;
    hex::decode_to_slice(&hash, &mut [0; 32]).ok()?;
    Some(BlobId { hash, size: size_bytes.try_into().ok()? })
}

pub(crate) fn message(message: &impl prost::Message) -> (BlobId, Blob) {
    let bytes = message.encode_to_vec();
    (
        BlobId { hash: hex::encode(Sha256::digest(&bytes)), size: bytes.len() as u64 },
        Blob::Bytes(bytes.into()),
    )
}

pub(crate) fn named(blob: &Blob) -> Result<(BlobId, Blob), Fault> {
    let (mut hasher, mut size) = (Sha256::new(), 0);
    loop {
        let bytes = chunk(blob, size).map_err(local)?;
        if bytes.is_empty() {
            return Ok((BlobId { hash: hex::encode(hasher.finalize()), size }, blob.clone()));
        }
        size += bytes.len() as u64;
        hasher.update(bytes);
    }
}

fn chunk(blob: &Blob, offset: u64) -> io::Result<Vec<u8>> {
    match blob {
        Blob::Bytes(bytes) => {
            Ok(bytes[offset as usize..].chunks(CHUNK as usize).next().unwrap_or_default().to_vec())
        }
        Blob::File(file) => {
            let mut bytes =
                vec![0; file.metadata()?.len().saturating_sub(offset).min(CHUNK) as usize];
            file.read_exact_at(&mut bytes, offset).map(|()| bytes)
        }
    }
}

pub(crate) fn local(error: io::Error) -> Fault {
    Fault::Single(error.to_string())
}

impl Connection<'_> {
    fn resource(&self, upload: &str, id: &BlobId) -> String {
        let path = format!("{}/{upload}blobs/{}/{}", self.config.instance, id.hash, id.size);
        path.trim_start_matches('/').to_owned()
    }

    fn time_for(&self, bytes: u64) -> Duration {
        self.config.timeout + Duration::from_secs_f64(bytes as f64 / SLOWEST)
    }

    pub async fn download(&self, id: &BlobId, to: &mut dyn Write) -> Result<(), Fault> {
        let (mut hasher, mut received, start) = (Sha256::new(), 0, Instant::now());
        let fault = |status: tonic::Status| match status.code() {
            tonic::Code::NotFound => Fault::Single("it has lost a blob".into()),
            _ => self.fault(&status),
        };
        if id.size > 0 {
            let request =
                ReadRequest { resource_name: self.resource("", id), ..Default::default() };
            let answer = self.ask(async || {
                ByteStreamClient::new(self.channel.clone())
                    .read(self.request(request.clone()))
                    .await
            });
            let mut stream = answer.await?.map_err(fault)?.into_inner();
            while received <= id.size {
                let limit = self
                    .time_for(received)
                    .saturating_sub(start.elapsed())
                    .min(self.config.timeout);
                let Some(part) = within(limit, stream.message()).await?.map_err(fault)? else {
                    break;
                };
                received += part.data.len() as u64;
                hasher.update(&part.data);
                to.write_all(&part.data).map_err(local)?;
            }
        }
        match received == id.size && hex::encode(hasher.finalize()) == id.hash {
            true => Ok(()),
            false => Err(Fault::Single("it sent a blob that does not match its digest".into())),
        }
    }

    /// Sends those that the server lacks.
    pub async fn upload(&self, blobs: &[(BlobId, Blob)]) -> Result<(), Fault> {
        let mut blobs: Vec<_> = blobs.iter().filter(|(id, _)| id.size > 0).collect();
        blobs.sort_by_key(|(id, _)| &id.hash);
        blobs.dedup_by_key(|(id, _)| &id.hash);
        let request = api::FindMissingBlobsRequest {
            instance_name: self.instance(),
            digest_function: SHA_256,
            blob_digests: blobs.iter().map(|(id, _)| digest(id)).collect(),
        };
        let client = || {
            api::content_addressable_storage_client::ContentAddressableStorageClient::new(
                self.channel.clone(),
            )
        };
        let answer =
            self.ask(async || client().find_missing_blobs(self.request(request.clone())).await);
        let missing =
            answer.await?.map_err(|status| self.fault(&status))?.into_inner().missing_blob_digests;
        blobs.retain(|(id, _)| missing.contains(&digest(id)));
        try_join_all(blobs.into_iter().map(|(id, blob)| self.write(id, blob))).await.map(drop)
    }

    async fn write(&self, id: &BlobId, blob: &Blob) -> Result<(), Fault> {
        let write = async || {
            let (name, size, blob) = (
                self.resource(&format!("uploads/{}/", uuid::Uuid::new_v4()), id),
                id.size,
                blob.clone(),
            );
            // A file that cannot be read ends the stream early, which the server refuses.
            let requests = (0..size).step_by(CHUNK as usize).map_while(move |offset| {
                Some(WriteRequest {
                    resource_name: name.clone(),
                    write_offset: offset as i64,
                    finish_write: offset + CHUNK >= size,
                    data: chunk(&blob, offset).ok()?,
                })
            });
            ByteStreamClient::new(self.channel.clone())
                .write(self.request(futures_util::stream::iter(requests)))
                .await
        };
        let answer = within(self.time_for(id.size), persistently(write)).await?;
        match answer.map_err(|status| self.fault(&status))?.into_inner().committed_size {
            // -1 says that someone else has just sent it.
            size if size == -1 || size == id.size as i64 => Ok(()),
            _ => Err(Fault::Single("it took only part of a blob".into())),
        }
    }
}
