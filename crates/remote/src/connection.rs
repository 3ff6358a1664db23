//! The channel to a server, and what all requests have in common.

use std::error::Error;
use std::time::Duration;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use fatcc_engine::Fault;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Request, Status};

use crate::config::{Config, Tls};

/// Every request names it, since some servers have another default.
pub(crate) const SHA_256: i32 = api::digest_function::Value::Sha256 as i32;

/// The pauses before the repeats of a request that found the server unavailable.
const PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(250)];

pub(crate) struct Connection<'a> {
    pub config: &'a Config,
    pub channel: Channel,
    pub capabilities: &'a api::ServerCapabilities,
}

pub(crate) async fn open(config: &Config) -> Result<(Channel, api::ServerCapabilities), Fault> {
    let unreachable = |error: &dyn Error| {
        Fault::Unreachable(format!("cannot connect: {}", config.fit_to_print(&root_cause(error))))
    };
    let endpoint = config.endpoint.clone().http2_adaptive_window(true);
    let endpoint = match &config.tls {
        Some(tls) => secured(endpoint, tls).map_err(|error| {
            Fault::Unreachable(format!("cannot set up TLS: {}", root_cause(&*error)))
        })?,
        None => endpoint,
    };
    let channel =
        within(config.timeout, endpoint.connect()).await?.map_err(|error| unreachable(&error))?;
    let connection = Connection { config, channel, capabilities: &Default::default() };
    let capabilities = connection.ask(async || {
        let request = api::GetCapabilitiesRequest { instance_name: config.instance.clone() };
        api::capabilities_client::CapabilitiesClient::new(connection.channel.clone())
            .get_capabilities(connection.request(request))
            .await
    });
    let capabilities = capabilities
        .await?
        .map_err(|status| Fault::Unreachable(connection.describe(&status)))?
        .into_inner();
    let functions =
        capabilities.cache_capabilities.iter().flat_map(|cache| &cache.digest_functions);
    if !functions.copied().any(|function| function == SHA_256) {
        return Err(Fault::Unreachable("it has no store that takes SHA-256 digests".into()));
    }
    Ok((connection.channel, capabilities))
}

fn secured(endpoint: Endpoint, tls: &Tls) -> Result<Endpoint, Box<dyn Error>> {
    let mut settings = match &tls.authority {
        Some(path) => {
            ClientTlsConfig::new().ca_certificate(Certificate::from_pem(fs_err::read(path)?))
        }
        None => ClientTlsConfig::new().with_native_roots(),
    };
    if let Some((certificate, key)) = &tls.certificate_and_key {
        settings =
            settings.identity(Identity::from_pem(fs_err::read(certificate)?, fs_err::read(key)?));
    }
    Ok(endpoint.tls_config(settings)?)
}

/// The outer errors of a connection say only "transport error".
fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, Fault> {
    let late = |_| Fault::Unreachable(format!("no answer within {:.1} s", limit.as_secs_f64()));
    tokio::time::timeout(limit, work).await.map_err(late)
}

/// Repeats a request while the server is unavailable.
pub(crate) async fn persistently<T>(
    mut request: impl AsyncFnMut() -> Result<T, Status>,
) -> Result<T, Status> {
    for pause in PAUSES {
        match request().await {
            Err(status) if status.code() == Code::Unavailable => tokio::time::sleep(pause).await,
            answer => return answer,
        }
    }
    request().await
}

impl Connection<'_> {
    pub fn instance(&self) -> String {
        self.config.instance.clone()
    }

    pub fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        for (name, value) in &self.config.headers {
            request.metadata_mut().append(name, value.clone());
        }
        request
    }

    /// The server's answer, if one comes in time.
    pub async fn ask<T>(
        &self,
        request: impl AsyncFnMut() -> Result<T, Status>,
    ) -> Result<Result<T, Status>, Fault> {
        within(self.config.timeout, persistently(request)).await
    }

    pub fn describe(&self, status: &Status) -> String {
        let words = status.source().map_or_else(|| status.message().to_owned(), root_cause);
        format!("{:?}: {}", status.code(), self.config.fit_to_print(&words))
    }

    pub fn fault(&self, status: &Status) -> Fault {
        let why = self.describe(status);
        match status.code() {
            Code::Unavailable | Code::DeadlineExceeded => Fault::Unreachable(why),
            // An error of the connection, and not the server's answer.
            _ if status.source().is_some() => Fault::Unreachable(why),
            Code::PermissionDenied
            | Code::Unauthenticated
            | Code::Unimplemented
            | Code::ResourceExhausted => Fault::Lasting(why),
            _ => Fault::Single(why),
        }
    }
}
