//! Runs one job on a worker, and watches it to its end.

use std::fs::File;
use std::io::Seek;
use std::time::{Duration, Instant};

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::longrunning::operations_client::OperationsClient;
use bazel_remote_apis::google::longrunning::{CancelOperationRequest, Operation, operation};
use fatcc_engine::{BlobId, Fault, RemoteJob};
use prost::Message;
use tonic::{Code, Status};

use self::api::execution_client::ExecutionClient;
use self::api::execution_stage::Value as Stage;
use crate::actions::{Action, outputs};
use crate::blobs::{digest, local, named};
use crate::connection::{Connection, SHA_256, within};

/// Shorter than the time that a signal leaves.
const TIME_TO_CANCEL: Duration = Duration::from_millis(400);
/// How often a broken stream of news about a job is taken up again.
const RESUMPTIONS: usize = 3;

/// What is known of a job that the server has.
#[derive(Default)]
struct Progress {
    operation: Option<String>,
    started: Option<Instant>,
}

impl Connection<'_> {
    pub async fn execute(
        &self,
        job: &RemoteJob,
        output: &mut File,
        is_unwanted: fn() -> bool,
    ) -> Result<i32, Fault> {
        if !self
            .capabilities
            .execution_capabilities
            .as_ref()
            .is_some_and(|execution| execution.exec_enabled)
        {
            return Err(Fault::Lasting("it runs no jobs; set FATCC_REMOTE_MODE=write".into()));
        }
        let mut progress = Progress::default();
        let unwanted = async {
            while !is_unwanted() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let result = tokio::select! {
            result = self.run(job, output, &mut progress) => result,
            () = unwanted => Err(Fault::Single("the job was cancelled".into())),
        };
        if let Some(name) = progress.operation {
            let mut client = OperationsClient::new(self.channel.clone());
            let _ = within(
                TIME_TO_CANCEL,
                client.cancel_operation(self.request(CancelOperationRequest { name })),
            )
            .await;
        }
        result
    }

    async fn run(
        &self,
        job: &RemoteJob,
        output: &mut File,
        progress: &mut Progress,
    ) -> Result<i32, Fault> {
        let mut blobs =
            job.inputs.iter().map(|(_, blob)| named(blob)).collect::<Result<Vec<_>, _>>()?;
        let action = self.action(job, blobs.iter().map(|(id, _)| id));
        blobs.extend(action.blobs);
        self.upload(&blobs).await?;
        let mut request = api::ExecuteRequest {
            instance_name: self.instance(),
            digest_function: SHA_256,
            action_digest: Some(action.digest),
            ..Default::default()
        };
        loop {
            let response = self.watch(&request, job.weight, progress).await?;
            let is_old = response.cached_result;
            match self.collect(response, job, output).await {
                // Servers go on offering a result whose output is missing.
                Err(Fault::Single(_)) if is_old && !request.skip_cache_lookup => {
                    request.skip_cache_lookup = true
                }
                result => return result,
            }
            output.set_len(0).and_then(|()| output.rewind()).map_err(local)?;
        }
    }

    #[allow(deprecated, reason = "servers before version 2.2 of the API read these fields")]
    fn action<'a>(&self, job: &RemoteJob, inputs: impl Iterator<Item = &'a BlobId>) -> Action {
        let file = |((name, _), id): (&(String, _), _)| api::FileNode {
            name: name.clone(),
            digest: Some(digest(id)),
            is_executable: job.args[0].strip_prefix("./") == Some(name),
            node_properties: None,
        };
        let mut files: Vec<_> = job.inputs.iter().zip(inputs).map(file).collect();
        files.sort_by(|a, b| a.name.cmp(&b.name));
        let mut variables = job.environment.clone();
        variables.sort();
        let properties = self
            .config
            .platform
            .iter()
            .cloned()
            .map(|(name, value)| api::platform::Property { name, value });
        let command = api::Command {
            arguments: job.args.clone(),
            environment_variables: variables
                .into_iter()
                .map(|(name, value)| api::command::EnvironmentVariable { name, value })
                .collect(),
            output_files: vec![job.output.clone()],
            output_paths: vec![job.output.clone()],
            platform: Some(api::Platform { properties: properties.collect() }),
            ..Default::default()
        };
        Action::new(&command, &api::Directory { files, ..Default::default() })
    }

    async fn watch(
        &self,
        request: &api::ExecuteRequest,
        weight: u64,
        progress: &mut Progress,
    ) -> Result<api::ExecuteResponse, Fault> {
        let patience = self.config.patience;
        let (sent, time_to_run) = (Instant::now(), patience.mul_f64(1.0 + weight as f64 / 1e6));
        let client = || ExecutionClient::new(self.channel.clone());
        let mut last_error = Status::unavailable("it stopped reporting on a job");
        for _ in 0..=RESUMPTIONS {
            let mut news = None;
            last_error = loop {
                let next = async {
                    let stream = match (&mut news, progress.operation.clone()) {
                        (Some(stream), _) => stream,
                        (news, Some(name)) => news.insert(
                            client()
                                .wait_execution(self.request(api::WaitExecutionRequest { name }))
                                .await?
                                .into_inner(),
                        ),
                        (news, None) => news.insert(
                            client().execute(self.request(request.clone())).await?.into_inner(),
                        ),
                    };
                    stream.message().await
                };
                let (deadline, late) = match progress.started {
                    None => (
                        sent + patience,
                        Fault::Queued(format!(
                            "no worker took a job within {:.0} s",
                            patience.as_secs_f64()
                        )),
                    ),
                    Some(start) => (
                        start + time_to_run,
                        Fault::Lasting(format!(
                            "a worker did not finish a job within {:.0} s",
                            time_to_run.as_secs_f64()
                        )),
                    ),
                };
                match tokio::time::timeout_at(deadline.into(), next).await.map_err(|_| late)? {
                    Ok(Some(operation)) if operation.done => {
                        *progress = Progress::default();
                        return self.response(operation);
                    }
                    Ok(Some(operation)) => progress.note(operation),
                    Ok(None) => break last_error,
                    Err(status) => break status,
                }
            };
            match last_error.code() {
                // The server has forgotten the job.
                Code::NotFound => progress.operation = None,
                Code::Unavailable | Code::Unknown | Code::Internal => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                _ => break,
            }
        }
        Err(self.fault(&last_error))
    }

    fn response(&self, operation: Operation) -> Result<api::ExecuteResponse, Fault> {
        let failure = match operation.result {
            Some(operation::Result::Response(any)) => {
                match api::ExecuteResponse::decode(&any.value[..]) {
                    Ok(response)
                        if response.status.as_ref().is_none_or(|status| status.code == 0) =>
                    {
                        return Ok(response);
                    }
                    response => response.ok().and_then(|response| response.status),
                }
            }
            Some(operation::Result::Error(status)) => Some(status),
            None => None,
        };
        let status = failure.map_or_else(
            || Status::unknown("no result"),
            |status| Status::new(status.code.into(), status.message),
        );
        let why = format!("a job was lost: {}", self.describe(&status));
        // A worker's end says nothing of the others.
        Err(if let Fault::Lasting(_) = self.fault(&status) {
            Fault::Lasting(why)
        } else {
            Fault::Single(why)
        })
    }

    async fn collect(
        &self,
        response: api::ExecuteResponse,
        job: &RemoteJob,
        output: &mut File,
    ) -> Result<i32, Fault> {
        let result = response.result.unwrap_or_default();
        if result.exit_code != 0 {
            return Ok(result.exit_code);
        }
        match outputs(result).into_iter().find(|(name, _)| *name == job.output) {
            Some((_, id)) => self.download(&id, output).await.map(|()| 0),
            None => Err(Fault::Single("a job ended well but has no output".into())),
        }
    }
}

impl Progress {
    fn note(&mut self, operation: Operation) {
        let metadata = operation
            .metadata
            .and_then(|any| api::ExecuteOperationMetadata::decode(&any.value[..]).ok());
        if !metadata
            .is_some_and(|metadata| matches!(metadata.stage(), Stage::CacheCheck | Stage::Queued))
        {
            self.started.get_or_insert_with(Instant::now);
        }
        self.operation = Some(operation.name);
    }
}
