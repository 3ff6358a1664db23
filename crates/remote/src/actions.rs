//! Actions, and the action cache as a table from fatcc's keys to lists of blobs.

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use fatcc_engine::{Blob, BlobId, BlobList, Digest, Fault};
use tonic::Code;

use self::api::action_cache_client::ActionCacheClient;
use crate::blobs::{digest, id_of, message};
use crate::connection::{Connection, SHA_256};

pub(crate) struct Action {
    pub digest: api::Digest,
    /// The messages that describe it.
    pub blobs: Vec<(BlobId, Blob)>,
}

impl Action {
    #[allow(
        deprecated,
        reason = "servers before version 2.2 of the API read the command's platform"
    )]
    pub fn new(command: &api::Command, folder: &api::Directory) -> Self {
        let mut blobs = vec![message(command), message(folder)];
        blobs.push(message(&api::Action {
            command_digest: Some(digest(&blobs[0].0)),
            input_root_digest: Some(digest(&blobs[1].0)),
            platform: command.platform.clone(),
            ..Default::default()
        }));
        Self { digest: digest(&blobs[2].0), blobs }
    }

    /// It is never run. Some servers take a result only for an action that they can read.
    fn standing_for(key: Digest) -> Self {
        let command = api::Command {
            arguments: vec!["fatcc-cache-entry".into(), key.to_string()],
            ..Default::default()
        };
        Self::new(&command, &api::Directory::default())
    }
}

pub(crate) fn outputs(result: api::ActionResult) -> BlobList {
    result
        .output_files
        .into_iter()
        .filter_map(|file| Some((file.path, id_of(file.digest)?)))
        .collect()
}

impl Connection<'_> {
    pub async fn look_up(&self, key: Digest) -> Result<BlobList, Fault> {
        let request = api::GetActionResultRequest {
            instance_name: self.instance(),
            digest_function: SHA_256,
            action_digest: Some(Action::standing_for(key).digest),
            ..Default::default()
        };
        let answer = self.ask(async || {
            ActionCacheClient::new(self.channel.clone())
                .get_action_result(self.request(request.clone()))
                .await
        });
        match answer.await? {
            Ok(result) => Ok(outputs(result.into_inner())),
            Err(status) if status.code() == Code::NotFound => Ok(BlobList::new()),
            Err(status) => Err(self.fault(&status)),
        }
    }

    pub async fn publish(&self, key: Digest, listing: BlobList) -> Result<(), Fault> {
        let action = Action::standing_for(key);
        self.upload(&action.blobs).await?;
        let files = listing.into_iter().map(|(path, id)| api::OutputFile {
            path,
            digest: Some(digest(&id)),
            ..Default::default()
        });
        let request = api::UpdateActionResultRequest {
            instance_name: self.instance(),
            digest_function: SHA_256,
            action_digest: Some(action.digest),
            action_result: Some(api::ActionResult {
                output_files: files.collect(),
                ..Default::default()
            }),
            ..Default::default()
        };
        let answer = self.ask(async || {
            ActionCacheClient::new(self.channel.clone())
                .update_action_result(self.request(request.clone()))
                .await
        });
        answer.await?.map(drop).map_err(|status| self.fault(&status))
    }
}
