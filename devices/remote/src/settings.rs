//! The plugin's settings, as they stand when a connection or a worker is made.

use std::time::Duration;

use tenon_abi::{FromAttr, Host, Registrar, Result, bail, ensure, status};
use tonic::transport::{Certificate, Identity};

use crate::proto::MAX_MESSAGE;

pub fn declare(registrar: &mut Registrar) {
    registrar.setting("deadline", "Seconds of silence after which a task counts as lost", 10f32);
    registrar.setting("tls_cert", "This process's certificate, a PEM file, for mutual TLS", "");
    registrar.setting("tls_key", "The certificate's private key, a PEM file", "");
    registrar.setting("tls_ca", "The authority that signs the other side's certificates", "");
    registrar.setting("insecure", "Let a worker listen beyond loopback without TLS", false);
    registrar.setting(
        "max_message",
        "The largest request that a worker takes, in bytes",
        1i64 << 30,
    );
    registrar.setting("max_contexts", "How many clients' contexts a worker holds at once", 64i64);
    // The host reads these three, and holds the worker to them.
    registrar.setting(
        "max_memory",
        "What a worker's clients may hold in all, in bytes",
        8i64 << 30,
    );
    registrar.setting("allow_read", "A file or folder that a worker's ops may read", "");
    registrar.setting("allow_write", "A file or folder that a worker's ops may write", "");
}

#[derive(Clone)]
pub struct Settings {
    pub deadline: Duration,
    pub tls: Option<Tls>,
    pub insecure: bool,
    pub max_message: usize,
    pub max_contexts: usize,
}

/// What each side of a mutually authenticated connection needs.
#[derive(Clone)]
pub struct Tls {
    pub identity: Identity,
    pub authority: Certificate,
}

impl Settings {
    pub fn read(host: &dyn Host) -> Result<Self> {
        let seconds: f32 = setting(host, "deadline")?;
        ensure!((0.01..=1e6).contains(&seconds), "remote.deadline must be from 0.01 to 1,000,000");
        Ok(Self {
            deadline: Duration::from_millis((seconds * 1e3).round() as u64),
            tls: Tls::read(host)?,
            insecure: setting(host, "insecure")?,
            max_message: MAX_MESSAGE.min(setting(host, "max_message")?),
            max_contexts: setting(host, "max_contexts")?,
        })
    }
}

impl Tls {
    fn read(host: &dyn Host) -> Result<Option<Self>> {
        let file = |key| -> Result<Option<Vec<u8>>> {
            let path = Some(setting::<String>(host, key)?).filter(|path| !path.is_empty());
            let read = |path: String| Ok(host.files()?.map(&path)?.bytes().to_vec());
            path.map(read).transpose()
        };
        match [file("tls_cert")?, file("tls_key")?, file("tls_ca")?] {
            [None, None, None] => Ok(None),
            [Some(certificate), Some(key), Some(authority)] => Ok(Some(Self {
                identity: Identity::from_pem(certificate, key),
                authority: Certificate::from_pem(authority),
            })),
            _ => bail!(
                InvalidArgument,
                "mutual TLS needs all of remote.tls_cert, remote.tls_key and remote.tls_ca"
            ),
        }
    }
}

fn setting<T: FromAttr>(host: &dyn Host, key: &str) -> Result<T> {
    let value = host.setting(&format!("remote.{key}"))?;
    value.get().ok_or_else(|| status!(InvalidArgument, "remote.{key} cannot be {value:?}"))
}
