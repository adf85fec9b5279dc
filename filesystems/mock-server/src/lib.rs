//! A web server on loopback that misbehaves on demand, for the filesystems' tests.

mod listing;
mod message;

use std::io::{self, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub use listing::page_of;
pub use message::{Reply, Request, decode};

type Handler = dyn Fn(&Request) -> Reply + Send + Sync;
type Saboteur = dyn FnMut(&Request) -> Option<Fault> + Send;

/// What can go wrong with a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// It is not carried out, and gets this status.
    Status(u16),
    /// It is carried out, and the connection closes with no answer.
    LostAnswer,
    /// The connection closes in the middle of the answer's body.
    Reset,
    /// The answer stops in the middle of its body, until the client hangs up.
    Stall,
    /// One byte changes in the middle of the request's body, or else of the answer's.
    Corrupt,
}

/// A server that runs until the test process ends.
#[derive(Clone)]
pub struct Server {
    /// `127.0.0.1:PORT`.
    pub host: String,
    handler: Arc<Handler>,
    saboteur: Arc<Mutex<Box<Saboteur>>>,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// Answers every request with `handler`.
    pub fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port on loopback");
        let server = Self {
            host: listener.local_addr().expect("the listener's address").to_string(),
            handler: Arc::new(handler),
            saboteur: Arc::new(Mutex::new(Box::new(|_| None))),
            log: Arc::default(),
        };
        let shared = server.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = shared.clone();
                thread::spawn(move || server.converse(&stream));
            }
        });
        server
    }

    /// The address of `path` here.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host)
    }

    /// From now on, lets `saboteur` choose each request's fault.
    pub fn sabotage(&self, saboteur: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        *self.saboteur.lock().unwrap() = Box::new(saboteur);
    }

    /// Gives `faults`, in order, to the next requests that are `wanted`.
    pub fn fail(&self, wanted: fn(&Request) -> bool, faults: &[Option<Fault>]) {
        let mut faults = Vec::from(faults).into_iter();
        self.sabotage(move |request| wanted(request).then(|| faults.next()).flatten().flatten());
    }

    /// The requests since the last call. Large bodies are left out.
    pub fn take_log(&self) -> Vec<Request> {
        std::mem::take(&mut self.log.lock().unwrap())
    }

    fn converse(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut incoming = BufReader::new(stream);
        while let Some(mut request) = Request::read(&mut incoming)? {
            self.log.lock().unwrap().push(request.for_log());
            let fault = self.saboteur.lock().unwrap()(&request);
            let is_corrupt = fault == Some(Fault::Corrupt);
            let hit_request = is_corrupt && corrupt(&mut request.body);
            let mut reply = match fault {
                Some(Fault::Status(status)) => Reply::new(status, ""),
                _ => (self.handler)(&request),
            };
            if is_corrupt && !hit_request {
                corrupt(&mut reply.body);
            }
            if fault == Some(Fault::LostAnswer) {
                break;
            }
            stream.write_all(reply.head().as_bytes())?;
            let body = if request.method == "HEAD" { &[] } else { &reply.body[..] };
            let is_cut = matches!(fault, Some(Fault::Reset | Fault::Stall));
            stream.write_all(&body[..if is_cut { body.len() / 2 } else { body.len() }])?;
            if fault == Some(Fault::Stall) {
                io::copy(&mut incoming, &mut io::sink())?;
            }
            if is_cut || reply.ends_by_closing {
                break;
            }
        }
        Ok(())
    }
}

fn corrupt(bytes: &mut [u8]) -> bool {
    let middle = bytes.len() / 2;
    bytes.get_mut(middle).map(|byte| *byte ^= 0xff).is_some()
}

/// `len` bytes that depend on `seed` and do not repeat at any power of two.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut period = vec![0; 100_003];
    fastrand::Rng::with_seed(seed).fill(&mut period);
    let mut bytes = period.repeat(len / period.len() + 1);
    bytes.truncate(len);
    bytes
}
