//! A context on another task: opening it, keeping it, sending it work, and noticing its loss.

mod queue;

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prost::Message;
use tenon_abi::{Attrs, Code, Dispatcher, Result, Status, status};
use tokio::sync::{Notify, SetOnce};
use tokio::time::{sleep, timeout};

pub use self::queue::{Entry, Queue};
use super::driver;
use super::opening::{self, Opened};
use crate::lock;
use crate::outcome::is_reported;
use crate::peer::Peer;
use crate::proto::queue_item::Item;
use crate::proto::*;
use crate::settings::Settings;

/// How long the release of a tensor waits for a request to travel with.
const RELEASE_DELAY: Duration = Duration::from_millis(20);
/// How long a process waits, as it drops a context, for the task to hear of that.
const FAREWELL: Duration = Duration::from_secs(1);
/// How long an op that was given up has to stop, before what it may have made is freed.
const DISCARD_DELAY: Duration = Duration::from_millis(100);

pub struct RemoteContext {
    pub peer: Peer,
    /// Their full names, as the task knows them.
    pub devices: Vec<String>,
    queue: Mutex<Option<Queue>>,
    id: u64,
    forerunner: Option<u64>,
    next_op: AtomicI64,
    /// Why the task cannot be used. An op may or may not have run then, so none may follow it.
    lost: Mutex<Option<Status>>,
    released: Mutex<Vec<QueueItem>>,
    has_released: Notify,
    closed: SetOnce<()>,
}

impl RemoteContext {
    pub async fn open(config: &Attrs, settings: &Settings) -> Result<Arc<Self>> {
        let peer = Peer::new(&config.get::<String>("address")?, settings)?;
        let Opened { id, forerunner, lease, devices } = opening::open(&peer, config).await?;
        let (queue, next_op, lost, released, has_released, closed) = Default::default();
        let context = Self {
            peer,
            devices,
            queue,
            id,
            forerunner,
            next_op,
            lost,
            released,
            has_released,
            closed,
        };
        let context = Arc::new(context);
        tokio::spawn(context.clone().tend(lease));
        Ok(context)
    }

    /// An id under which the task can keep an op's outputs.
    pub fn new_op_id(&self) -> i64 {
        self.next_op.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn check_usable(&self) -> Result<()> {
        lock(&self.lost).clone().map_or(Ok(()), Err)
    }

    pub fn request(&self, item: Item) -> EnqueueRequest {
        self.batch(vec![QueueItem { item: Some(item) }])
    }

    fn batch(&self, queue: Vec<QueueItem>) -> EnqueueRequest {
        EnqueueRequest { context_id: self.id, queue }
    }

    /// Does one thing after all that has been queued, and waits for it.
    pub fn run(&self, item: Item, host: Option<&dyn Dispatcher>) -> Result<QueueResponse> {
        host.map_or(Ok(()), Dispatcher::check_running)?;
        self.check_usable()?;
        let mut request = self.request(item);
        let last_queued = lock(&self.queue).as_ref().map(Queue::last);
        let call = async move {
            if let Some(ticket) = last_queued {
                ticket.wait().await;
                self.check_usable()?;
            }
            // A large request might be refused whole, and these with it.
            if request.encoded_len() < WINDOW as usize / 16 {
                request.queue.splice(..0, std::mem::take(&mut *lock(&self.released)));
            } else {
                self.flush_released().await;
            }
            only_answer(self.watch(self.peer.call(ENQUEUE, request)).await?)
        };
        driver::wait(call, host)
    }

    /// Waits for `work` while the task lives, and remembers if it has been lost.
    async fn watch<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let error = match self.peer.watch(work).await {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        let cause = match error.code() {
            // An op may fail so too, as one that reads from a busy store does.
            Code::Unavailable if !is_reported(&error) || self.renew().await.is_err() => error,
            // That is also what a task says when it does not know the context.
            Code::Aborted if self.renew().await.is_err() => {
                status!(Aborted, "it was restarted, or gave this client up")
            }
            _ => return Err(error),
        };
        let lost = status!(
            Unavailable,
            "the task at {} is lost ({cause}): bring it back or replace it, after which an eager \
             context must update the cluster",
            self.peer.address
        );
        Err(lock(&self.lost).get_or_insert(lost).clone())
    }

    /// Lets ops go on, if the task still has the context.
    pub async fn recover(&self) -> Result<()> {
        self.renew().await?;
        let was_lost = lock(&self.lost).take().is_some();
        // An idle stream does not notice that its connection has ended.
        lock(&self.queue).take_if(|_| was_lost);
        Ok(())
    }

    async fn renew(&self) -> Result<()> {
        let request = KeepAliveRequest { context_id: self.id };
        self.peer.ask::<KeepAliveResponse>(KEEP_ALIVE, request).await.map(drop)
    }

    /// Frees a tensor that the task is known to have.
    pub fn release(&self, handle: RemoteTensorHandle) {
        lock(&self.released).push(QueueItem { item: Some(Item::HandleToDecref(handle)) });
        self.has_released.notify_one();
    }

    /// Frees what the task may not have, in a request whose failure harms no other.
    pub fn discard_later(self: &Arc<Self>, item: Item) {
        let (context, request) = (self.clone(), self.request(item));
        let discard = async move {
            sleep(DISCARD_DELAY).await;
            if !context.closed.initialized() {
                let _ = context.peer.ask::<EnqueueResponse>(ENQUEUE, request).await;
            }
        };
        let _ = driver::runtime().map(|driver| driver.spawn(discard));
    }

    async fn flush_released(&self) {
        let released = std::mem::take(&mut *lock(&self.released));
        if !released.is_empty() {
            // The next op finds out if the task is lost.
            let _ = self.peer.ask::<EnqueueResponse>(ENQUEUE, self.batch(released)).await;
        }
    }

    /// Until the context is closed, renews its lease and frees the tensors that were dropped.
    async fn tend(self: Arc<Self>, lease: Duration) {
        let renewing = async {
            // Even a context with no lease is let go by a worker that hears nothing for long.
            let pause = if lease.is_zero() { Duration::from_secs(60) } else { lease / 3 };
            loop {
                sleep(pause).await;
                let _ = self.renew().await;
            }
        };
        let freeing = async {
            loop {
                self.has_released.notified().await;
                sleep(RELEASE_DELAY).await;
                self.flush_released().await;
            }
        };
        tokio::select! {
            () = renewing => {}
            () = freeing => {}
            () = self.closed.wait() => {}
        }
    }

    pub fn close(&self) {
        let _ = self.closed.set(());
        drop(lock(&self.queue).take());
        let Ok(driver) = driver::runtime() else { return };
        let (peer, ids) = (self.peer.clone(), [Some(self.id), self.forerunner]);
        let closing = driver.spawn(async move {
            for context_id in ids.into_iter().flatten() {
                let request = CloseContextRequest { context_id, context_view_id: 0 };
                let _ = peer.ask::<Empty>(CLOSE_CONTEXT, request).await;
            }
        });
        // The process may be about to end.
        if self.check_usable().is_ok() {
            let _ = driver::wait(async { Ok(timeout(FAREWELL, closing).await.is_ok()) }, None);
        }
    }
}

/// The answer to the last thing that a request asked.
fn only_answer(mut reply: EnqueueResponse) -> Result<QueueResponse> {
    reply.queue_response.pop().ok_or_else(|| status!(Internal, "the task's reply is empty"))
}
