//! The worker: a server that runs the ops and functions that clients send it.

mod clients;
mod component;
mod context;
mod functions;
mod peers;
mod rendezvous;
mod routes;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tenon_abi::{Attrs, Engine, Host, Result, Server, Status, bail, ensure, status};
use tokio::sync::SetOnce;
use tonic::transport::ServerTlsConfig;
use tonic::transport::server::TcpIncoming;

use self::clients::Worker;
pub use self::component::define_ops;
use crate::framing::free_spare_memory;
use crate::lock;
use crate::outcome::root_cause;
use crate::proto::{FRAME, WINDOW};
use crate::settings::Settings;

/// How many requests one connection may have open.
const MAX_STREAMS: u32 = 1024;
/// How long a stopping worker waits for kernels that are running.
const GRACE: Duration = Duration::from_secs(5);
/// After how long a silent connection is probed, so that one that was cut off ends.
const PROBE: Duration = Duration::from_secs(30);
/// As much as a main thread has, for graphs whose calls nest deeply.
const STACK: usize = 8 << 20;

pub fn create(
    config: &Attrs,
    engine: Box<dyn Engine>,
    host: Arc<dyn Host>,
) -> Result<Box<dyn Server>> {
    let (settings, listen) = (Settings::read(&*host)?, config.get::<String>("listen")?);
    let at_address = |error: Status| error.context(format_args!("cannot listen on {listen}"));
    let listener = bind(&listen, &settings).map_err(at_address)?;
    let name = listen.rsplit_once(':').map_or("", |(name, _)| name);
    let address = format!("{name}:{}", listener.local_addr()?.port());
    let transport = transport(&settings)?;
    let worker = Arc::new(Worker::new(config.get("task")?, engine, host, settings)?);
    let unstarted = Mutex::new(Some(Parts { listener, transport, worker }));
    Ok(Box::new(WorkerServer { address, unstarted, signals: Arc::default() }))
}

fn bind(listen: &str, settings: &Settings) -> Result<TcpListener> {
    ensure!(listen.contains(':'), "write it as HOST:PORT, such as 127.0.0.1:2222");
    let addresses: Vec<SocketAddr> = listen.to_socket_addrs()?.collect();
    let is_private = addresses.iter().all(|address| address.ip().is_loopback());
    if !is_private && settings.tls.is_none() && !settings.insecure {
        bail!(
            PermissionDenied,
            "a worker runs whatever it is sent, so beyond loopback it needs mutual TLS (--tls-cert, \
             --tls-key and --tls-ca) or --insecure, which set remote.tls_cert and the like"
        );
    }
    let listener = TcpListener::bind(&addresses[..])?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

fn transport(settings: &Settings) -> Result<tonic::transport::Server> {
    let server = tonic::transport::Server::builder()
        .initial_stream_window_size(WINDOW)
        .initial_connection_window_size(WINDOW)
        .max_frame_size(FRAME)
        .max_concurrent_streams(MAX_STREAMS);
    let Some(tls) = settings.tls.clone() else { return Ok(server) };
    let config = ServerTlsConfig::new().identity(tls.identity).client_ca_root(tls.authority);
    server.tls_config(config.timeout(settings.deadline)).map_err(|error| {
        status!(InvalidArgument, "cannot use the TLS certificates: {}", root_cause(&error))
    })
}

struct WorkerServer {
    address: String,
    unstarted: Mutex<Option<Parts>>,
    signals: Arc<Signals>,
}

struct Parts {
    listener: TcpListener,
    transport: tonic::transport::Server,
    worker: Arc<Worker>,
}

#[derive(Default)]
struct Signals {
    stop: SetOnce<()>,
    ended: OnceLock<Result<()>>,
}

impl Parts {
    fn serve(self, stop: &SetOnce<()>) -> Result<()> {
        let Self { listener, transport, worker } = self;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_stack_size(STACK)
            .enable_all()
            .build()?;
        let outcome = runtime.block_on(async {
            let incoming = TcpIncoming::from(tokio::net::TcpListener::from_std(listener)?)
                .with_nodelay(Some(true))
                .with_keepalive(Some(PROBE))
                .with_keepalive_interval(Some(PROBE / 6));
            let served = worker.clone();
            let service = tower::service_fn(move |request| routes::answer(served.clone(), request));
            tokio::select! {
                outcome = transport.serve_with_incoming(service, incoming) => {
                    outcome.map_err(|error| status!(Unavailable, "{}", root_cause(&error)))
                }
                () = worker.expire_leases() => Ok(()),
                () = free_spare_memory() => Ok(()),
                () = stop.wait() => Ok(()),
            }
        });
        // This drops each open request, which cancels its op.
        runtime.shutdown_timeout(GRACE);
        outcome
    }
}

impl Server for WorkerServer {
    fn address(&self) -> Result<String> {
        Ok(self.address.clone())
    }

    fn start(&self) -> Result<()> {
        let mut unstarted = lock(&self.unstarted);
        if self.signals.stop.initialized() {
            bail!(FailedPrecondition, "the worker has stopped: make a new one");
        }
        let Some(parts) = unstarted.take() else { return Ok(()) };
        let signals = self.signals.clone();
        let serve = move || _ = signals.ended.set(parts.serve(&signals.stop));
        let thread = std::thread::Builder::new().name("tenon-worker".into()).spawn(serve);
        let end = |error: &Status| _ = self.signals.ended.set(Err(error.clone()));
        thread.map(drop).map_err(Status::from).inspect_err(end)
    }

    fn stop(&self) -> Result<()> {
        let mut unstarted = lock(&self.unstarted);
        let _ = self.signals.stop.set(());
        if unstarted.take().is_some() {
            let _ = self.signals.ended.set(Ok(()));
        }
        Ok(())
    }

    fn join(&self) -> Result<()> {
        if lock(&self.unstarted).is_some() {
            self.stop()?;
        }
        self.signals.ended.wait().clone()
    }
}

impl Drop for WorkerServer {
    fn drop(&mut self) {
        let _ = self.stop().and_then(|()| self.join());
    }
}
