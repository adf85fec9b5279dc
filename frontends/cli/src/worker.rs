//! `tenon worker`, and the cluster that the environment describes.

use std::sync::Arc;
use std::{env, thread};

use clap::Args;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tenon_abi::{Attrs, Result, Server};
use tenon_runtime::{Cluster, Options, Runtime, TaskName};

use crate::limits::size;
use crate::terminal::print;

#[derive(Args)]
pub struct Worker {
    /// Where to listen; port 0 takes a free one [default: its own in TF_CONFIG, or 127.0.0.1:2222]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// This worker's certificate, for mutual TLS
    #[arg(long, value_name = "PEM", requires_all = ["tls_key", "tls_ca"])]
    tls_cert: Option<String>,
    /// The certificate's private key
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    tls_key: Option<String>,
    /// The authority that must have signed each client's certificate
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    tls_ca: Option<String>,
    /// Listen beyond loopback without TLS, and so run anything for anyone who can connect
    #[arg(long)]
    insecure: bool,
    /// Let clients' ops read this file or folder
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<String>,
    /// Let clients' ops write this file or folder
    #[arg(long, value_name = "PATH")]
    allow_write: Vec<String>,
    /// What the tensors of all clients may take together [default: 8G]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_memory: Option<usize>,
    /// The largest request [default: 1G]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_message: Option<usize>,
    /// How many clients' contexts to hold at once [default: 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_contexts: Option<u32>,
}

/// The cluster of `TF_CONFIG`, if that is set.
pub fn configured_cluster() -> Result<Option<Cluster>> {
    let text = env::var_os("TF_CONFIG").filter(|text| !text.is_empty());
    text.map(|text| Cluster::from_tf_config(&text.to_string_lossy())).transpose()
}

impl Worker {
    pub fn execute(&self, runtime: &Runtime) -> Result<()> {
        // Without the plugin there are no such settings, and making the server says what to do.
        if runtime.services().iter().any(|(name, _)| name == "worker") {
            self.settings().try_for_each(|(name, value)| runtime.set(name, &value))?;
        }
        let mut options = Options::default();
        options.allow_read = self.allow_read.clone();
        options.allow_write = self.allow_write.clone();
        options.max_memory = self.max_memory;
        let server = Arc::<dyn Server>::from(runtime.server("worker", self.config()?, &options)?);

        let (mut signals, stoppable) = (Signals::new([SIGINT, SIGTERM])?, server.clone());
        thread::spawn(move || signals.forever().try_for_each(|_| stoppable.stop()));
        server.start()?;
        print(format_args!("listening on {}", server.address()?))?;
        server.join()
    }

    /// The settings that the flags are short for.
    fn settings(&self) -> impl Iterator<Item = (&str, String)> {
        let all = [
            ("remote.tls_cert", self.tls_cert.clone()),
            ("remote.tls_key", self.tls_key.clone()),
            ("remote.tls_ca", self.tls_ca.clone()),
            ("remote.insecure", self.insecure.then(|| true.to_string())),
            ("remote.max_message", self.max_message.map(|bytes| bytes.to_string())),
            ("remote.max_contexts", self.max_contexts.map(|count| count.to_string())),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    fn config(&self) -> Result<Attrs> {
        let cluster = if self.listen.is_some() { None } else { configured_cluster()? };
        let (task, listen) = match &cluster {
            Some(cluster) => {
                let address = cluster.own_address().map_err(|error| error.context("TF_CONFIG"))?;
                (cluster.own.clone(), address)
            }
            None => {
                (TaskName::new("worker", 0)?, self.listen.as_deref().unwrap_or("127.0.0.1:2222"))
            }
        };
        let mut config = Attrs::default();
        config.set("task", task.to_string().as_str());
        config.set("listen", listen);
        Ok(config)
    }
}
