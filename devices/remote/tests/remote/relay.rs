//! A stretch of network that can be made to fail.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

pub struct Relay {
    pub address: String,
    pub faults: Arc<Faults>,
    /// Where new connections lead.
    pub worker: Arc<Mutex<String>>,
}

#[derive(Default)]
pub struct Faults {
    /// Nothing passes, and nothing is closed.
    pub frozen: AtomicBool,
    /// What the worker says is lost, and the connection with it.
    pub loses_replies: AtomicBool,
    /// The bytes that the worker has been sent.
    pub sent: AtomicUsize,
}

impl Relay {
    pub fn to(worker: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, faults) =
            (listener.local_addr().unwrap().to_string(), Arc::<Faults>::default());
        let worker = Arc::new(Mutex::new(worker));
        let (shared, target) = (faults.clone(), worker.clone());
        thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                let Ok(server) = TcpStream::connect(&*target.lock().unwrap()) else { continue };
                for (from, to, is_reply) in [(&client, &server, false), (&server, &client, true)] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let faults = shared.clone();
                    thread::spawn(move || faults.carry(from, to, is_reply));
                }
            }
        });
        Self { address, faults, worker }
    }
}

impl Faults {
    fn carry(&self, mut from: TcpStream, mut to: TcpStream, is_reply: bool) {
        let mut buffer = [0; 1 << 16];
        to.set_nodelay(true).unwrap();
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            while self.frozen.load(SeqCst) {
                thread::sleep(Duration::from_millis(10));
            }
            self.sent.fetch_add(if is_reply { 0 } else { count }, SeqCst);
            if (is_reply && self.loses_replies.load(SeqCst))
                || to.write_all(&buffer[..count]).is_err()
            {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    }
}
