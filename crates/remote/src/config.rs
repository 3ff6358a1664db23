//! The `FATCC_REMOTE*` settings. No error here quotes a value that may be secret.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fatcc_engine::{RemoteMode, SharedFolder};
use tonic::metadata::{AsciiMetadataKey, AsciiMetadataValue};
use tonic::transport::Endpoint;

pub(crate) struct Config {
    /// The address and the instance.
    pub(crate) name: String,
    pub(crate) endpoint: Endpoint,
    pub(crate) tls: Option<Tls>,
    pub(crate) mode: RemoteMode,
    pub(crate) instance: String,
    /// Sorted, as the API wants them.
    pub(crate) platform: Vec<(String, String)>,
    pub(crate) headers: Vec<(AsciiMetadataKey, AsciiMetadataValue)>,
    /// For the answer to one request.
    pub(crate) timeout: Duration,
    /// For a worker to take a job, and then for each megabyte of it.
    pub(crate) patience: Duration,
}

pub(crate) struct Tls {
    /// Without one, the system's authorities are trusted.
    pub authority: Option<PathBuf>,
    pub certificate_and_key: Option<(PathBuf, PathBuf)>,
}

/// A setting that cannot be used.
#[derive(Debug)]
pub struct Invalid {
    pub setting: &'static str,
    pub expected: &'static str,
}

impl Config {
    /// `None` if there is no address.
    pub fn read(setting: impl Fn(&str) -> Option<OsString>) -> Result<Option<Self>, Invalid> {
        let reader = Reader(&setting);
        let address = "grpc://HOST:PORT, grpcs://HOST:PORT, unix:PATH or file:FOLDER, with any password in FATCC_REMOTE_HEADERS";
        let Some((mut name, endpoint)) =
            reader.get("FATCC_REMOTE", address, |text| Some((text.to_owned(), endpoint(text)?)))?
        else {
            return Ok(None);
        };
        let [authority, certificate, key] =
            ["FATCC_REMOTE_CA", "FATCC_REMOTE_CERT", "FATCC_REMOTE_KEY"]
                .map(|name| setting(name).map(PathBuf::from));
        if certificate.is_some() != key.is_some() {
            let setting = if key.is_some() { "FATCC_REMOTE_CERT" } else { "FATCC_REMOTE_KEY" };
            return Err(Invalid {
                setting,
                expected: "a PEM file: a client's certificate and its key go together",
            });
        }
        let is_secure = name.starts_with("grpcs:");
        if !is_secure && (authority.is_some() || key.is_some()) {
            return Err(Invalid {
                setting: "FATCC_REMOTE",
                expected: "a grpcs:// address, since certificates are given",
            });
        }
        let instance = reader
            .get("FATCC_REMOTE_INSTANCE", "a name", |text| Some(text.to_owned()))?
            .unwrap_or_default();
        if !instance.is_empty() {
            name += &format!(" ({instance})");
        }
        let list = "NAME=VALUE pairs, with commas between them";
        let mut platform = reader.get("FATCC_REMOTE_PLATFORM", list, pairs)?.unwrap_or_default();
        platform.sort();
        Ok(Some(Self {
            name,
            endpoint,
            tls: is_secure.then_some(Tls { authority, certificate_and_key: certificate.zip(key) }),
            mode: reader.mode()?,
            instance,
            platform,
            headers: reader.get("FATCC_REMOTE_HEADERS", list, headers)?.unwrap_or_default(),
            timeout: reader.timeout()?,
            patience: reader.time("FATCC_REMOTE_PATIENCE", 60)?,
        }))
    }

    /// A server's words as one line, without the secrets that it may have repeated.
    pub(crate) fn fit_to_print(&self, text: &str) -> String {
        let values = self.headers.iter().filter_map(|(_, value)| value.to_str().ok());
        let secrets = values.filter_map(|value| value.split_whitespace().next_back());
        let hidden = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "…"));
        hidden.chars().map(|char| if char.is_control() { ' ' } else { char }).take(300).collect()
    }
}

/// `None` unless the address is that of a folder.
pub(crate) fn shared_folder(
    setting: impl Fn(&str) -> Option<OsString>,
    limit: u64,
) -> Result<Option<SharedFolder>, Invalid> {
    let (address, reader) = (setting("FATCC_REMOTE").unwrap_or_default(), Reader(&setting));
    let Some(folder) = address.as_bytes().trim_ascii().strip_prefix(b"file:") else {
        return Ok(None);
    };
    let folder = Path::new(OsStr::from_bytes(folder.strip_prefix(b"//").unwrap_or(folder)));
    match reader.mode()? {
        _ if folder.is_relative() => Err(Invalid {
            setting: "FATCC_REMOTE",
            expected: "file: and a whole path, since compilers run in many folders",
        }),
        RemoteMode::Execute => Err(Invalid {
            setting: "FATCC_REMOTE_MODE",
            expected: "read or write, since a folder runs no jobs",
        }),
        mode => Ok(Some(SharedFolder::new(folder, mode, limit, reader.timeout()?))),
    }
}

struct Reader<'a>(&'a dyn Fn(&str) -> Option<OsString>);

impl Reader<'_> {
    fn mode(&self) -> Result<RemoteMode, Invalid> {
        Ok(self
            .get("FATCC_REMOTE_MODE", "read, write or execute", mode)?
            .unwrap_or(RemoteMode::Read))
    }

    fn timeout(&self) -> Result<Duration, Invalid> {
        self.time("FATCC_REMOTE_TIMEOUT", 5)
    }

    fn time(&self, setting: &'static str, default: u64) -> Result<Duration, Invalid> {
        Ok(self
            .get(setting, "a number of seconds, up to a day's", seconds)?
            .unwrap_or(Duration::from_secs(default)))
    }

    fn get<T>(
        &self,
        setting: &'static str,
        expected: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, Invalid> {
        let parse = |value: OsString| {
            value
                .to_str()
                .and_then(|text| parse(text.trim_matches([' ', '\t', '\r'])))
                .ok_or(Invalid { setting, expected })
        };
        self.0(setting).map(parse).transpose()
    }
}

fn endpoint(address: &str) -> Option<Endpoint> {
    let (scheme, place) = address.split_once(':')?;
    let host = || {
        Some(place.strip_prefix("//")?.trim_end_matches('/'))
            .filter(|host| !host.is_empty() && !host.contains(['@', '/', '?', '#']))
    };
    let uri = match scheme {
        "grpc" => format!("http://{}", host()?),
        "grpcs" => format!("https://{}", host()?),
        "unix" if !place.is_empty() => address.to_owned(),
        _ => return None,
    };
    uri.parse().ok()
}

fn mode(text: &str) -> Option<RemoteMode> {
    match text.to_ascii_lowercase().as_str() {
        "read" => Some(RemoteMode::Read),
        "write" => Some(RemoteMode::Write),
        "execute" => Some(RemoteMode::Execute),
        _ => None,
    }
}

fn seconds(text: &str) -> Option<Duration> {
    let seconds = text.trim_end_matches('s').trim().parse().ok()?;
    (0.001..=86_400.0).contains(&seconds).then(|| Duration::from_secs_f64(seconds))
}

/// With line breaks between the pairs, their values may hold commas.
fn pairs(text: &str) -> Option<Vec<(String, String)>> {
    let items = text
        .split(if text.contains('\n') { '\n' } else { ',' })
        .filter(|item| !item.trim().is_empty());
    let pair = |item: &str| {
        let (name, value) = item.split_once('=').filter(|(name, _)| !name.trim().is_empty())?;
        Some((name.trim().to_owned(), value.trim().to_owned()))
    };
    items.map(pair).collect()
}

fn headers(text: &str) -> Option<Vec<(AsciiMetadataKey, AsciiMetadataValue)>> {
    let header = |(name, value): (String, String)| {
        let mut value: AsciiMetadataValue = value.is_ascii().then(|| value.parse().ok())??;
        value.set_sensitive(true);
        Some((name.parse().ok()?, value))
    };
    pairs(text)?.into_iter().map(header).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn pairs_read_the_same_however_they_are_spaced(
            list in vec(("[a-z-]{1,5}", "[a-z=/]{0,5}"), 0..4), space in " {0,2}", between in ",|\n|\r\n|\n\n",
        ) {
            let text: String = list.iter().map(|(name, value)| format!("{space}{name}{space}={space}{value}{between}")).collect();
            prop_assert_eq!(pairs(&text), Some(list));
        }

        #[test]
        fn no_accepted_address_holds_a_password(address in "(grpcs?|http):/{0,2}[a:@/1\\[\\]]{0,8}") {
            prop_assert!(endpoint(&address).is_none() || !address.contains('@'));
        }
    }

    #[test]
    fn a_secret_that_the_server_repeats_is_not_printed() {
        let settings = [
            ("FATCC_REMOTE", "grpc://farm:1"),
            ("FATCC_REMOTE_HEADERS", "Authorization=Bearer abc123"),
        ];
        let config = Config::read(|name| {
            settings.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into())
        });
        assert_eq!(config.unwrap().unwrap().fit_to_print("bad\ntoken abc123"), "bad token …");
    }
}
