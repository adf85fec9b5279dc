//! Clients and workers in one process, which talk over loopback.

mod clusters;
mod failures;
mod guards;
mod models;
mod ops;
mod relay;

use std::time::{Duration, Instant};

use tenon::eager::{Context, ContextOptions, Value};
use tenon::{Cluster, Code, Options, Result, Runtime, Tensor};
use tenon_abi::{Attrs, Server};
use tenon_remote as _;

const FIRST: &str = "/job:worker/replica:0/task:0/device:CPU:0";
const SECOND: &str = "/job:worker/replica:0/task:1/device:CPU:0";

fn runtime(settings: &[(&str, &str)]) -> Runtime {
    let runtime = Runtime::builder().threads(1).build().unwrap();
    settings.iter().for_each(|(name, value)| runtime.set(name, value).unwrap());
    runtime
}

struct Worker(Box<dyn Server>);

impl Worker {
    fn new() -> Self {
        Self::with(&[], &Options::default())
    }

    fn with(settings: &[(&str, &str)], options: &Options) -> Self {
        let worker = Self::unstarted("127.0.0.1:0", settings, options).unwrap();
        worker.0.start().unwrap();
        worker
    }

    fn unstarted(listen: &str, settings: &[(&str, &str)], options: &Options) -> Result<Self> {
        let mut config = Attrs::default();
        config.set("task", "/job:worker/replica:0/task:0");
        config.set("listen", listen);
        runtime(settings).server("worker", config, options).map(Self)
    }

    /// Ends this worker, and puts a new one at the address of `relay`.
    fn replace(&mut self, relay: &relay::Relay) {
        *self = Self::new();
        *relay.worker.lock().unwrap() = self.address();
    }

    fn address(&self) -> String {
        self.0.address().unwrap()
    }
}

fn cluster(addresses: &[&str]) -> Cluster {
    let mut cluster: Cluster = format!("worker={}", addresses.join(",")).parse().unwrap();
    cluster.patience = Duration::ZERO;
    cluster
}

fn connect(cluster: &Cluster, settings: &[(&str, &str)]) -> Result<Context> {
    let context = Context::new(&runtime(settings), &ContextOptions::default())?;
    context.set_cluster(cluster).map(|()| context)
}

fn client(workers: &[&Worker]) -> Context {
    let addresses = Vec::from_iter(workers.iter().map(|worker| worker.address()));
    connect(&cluster(&Vec::from_iter(addresses.iter().map(String::as_str))), &[]).unwrap()
}

fn on(device: &str, context: &Context, values: &[f32]) -> Value {
    context.constant(Tensor::vector(values)).to_device(device).unwrap()
}

fn device(value: &Value) -> String {
    value.device().unwrap().to_string()
}

fn floats(value: &Value) -> Vec<f32> {
    value.tensor().unwrap().as_slice().unwrap().to_vec()
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, code: Code, words: &[&str]) {
    let Err(error) = outcome else { panic!("expected an error with {words:?}") };
    assert!(words.iter().all(|word| error.message().contains(word)), "{words:?} not in: {error}");
    assert_eq!(error.code(), code, "{error}");
}

/// Repeats an attempt until it succeeds, which it must within half a minute.
#[track_caller]
fn eventually<T>(mut attempt: impl FnMut() -> Result<T>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(outcome) => return outcome,
            Err(error) => assert!(start.elapsed() < Duration::from_secs(30), "{error}"),
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A function that ends only if `x` is negative or it is cancelled.
fn endless(x: &[Value]) -> Result<Vec<Value>> {
    let zero = x[0].zeros_like()?;
    x[0].context().while_loop(&[&x[0]], |x| x[0].greater(&zero), |x| Ok(vec![x[0].abs()?]))
}
