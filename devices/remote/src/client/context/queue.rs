//! Ops that nobody waits for yet: a stream of them, which ends with the first that fails.

use std::sync::Arc;

use futures_util::stream;
use tenon_abi::{Dispatcher, Object, Pending, Result, Status, status};
use tokio::sync::SetOnce;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{RemoteContext, only_answer};
use crate::client::driver;
use crate::client::ticket::{Ticket, redeem, shapes};
use crate::framing::Encoded;
use crate::lock;
use crate::proto::STREAMING_ENQUEUE;

/// An op whose reply is due.
pub struct Entry {
    pub ticket: Ticket,
    pub outputs: usize,
    /// Its inputs' and outputs' handles, which must not be freed before it has run.
    pub _held: Vec<Object>,
}

pub struct Queue {
    requests: UnboundedSender<Encoded>,
    entries: UnboundedSender<Entry>,
    /// Why the stream has ended. Setting this ends it.
    failure: Arc<SetOnce<Status>>,
    last: Ticket,
}

impl Queue {
    fn open(context: &Arc<RemoteContext>) -> Result<Self> {
        let ((requests, outgoing), (entries, due)) = (unbounded_channel(), unbounded_channel());
        let failure = Arc::new(SetOnce::new());
        driver::runtime()?.spawn(serve(context.clone(), outgoing, due, failure.clone()));
        Ok(Self { requests, entries, failure, last: Ticket::default() })
    }

    /// The ticket of the latest op.
    pub fn last(&self) -> Ticket {
        self.last.clone()
    }

    /// Sends an op. If the stream has failed, a `chained` op does too, and another starts a new one.
    pub fn push(
        context: &Arc<RemoteContext>,
        request: Encoded,
        entry: Entry,
        chained: bool,
    ) -> Result<Box<dyn Pending>> {
        context.check_usable()?;
        let mut slot = lock(&context.queue);
        let queue = match slot.take() {
            Some(queue) if chained || !queue.failure.initialized() => slot.insert(queue),
            _ => slot.insert(Self::open(context)?),
        };
        let (ticket, failure) = (entry.ticket.clone(), queue.failure.clone());
        if queue.entries.send(entry).is_err() {
            return Err(failure.get().cloned().unwrap_or_else(abandoned));
        }
        // If the stream ends now, the entry is told.
        let _ = queue.requests.send(request);
        queue.last = ticket.clone();
        Ok(Box::new(Started { ticket, failure }))
    }
}

fn abandoned() -> Status {
    status!(Cancelled, "the op was cancelled")
}

async fn serve(
    context: Arc<RemoteContext>,
    mut requests: UnboundedReceiver<Encoded>,
    mut entries: UnboundedReceiver<Entry>,
    failure: Arc<SetOnce<Status>>,
) {
    let mut current = None;
    let answering = async {
        let opening = context
            .peer
            .stream(STREAMING_ENQUEUE, stream::poll_fn(move |waker| requests.poll_recv(waker)));
        let mut replies = context.watch(opening).await?;
        while let Some(entry) = entries.recv().await {
            let entry: &Entry = current.insert(entry);
            let reply = context.watch(replies.next()).await?;
            let _ = entry.ticket.set(Ok(shapes(&only_answer(reply)?, entry.outputs)?));
            current = None;
        }
        Ok(())
    };
    let outcome: Result<()> = tokio::select! {
        outcome = answering => outcome,
        error = failure.wait() => Err(error.clone()),
    };
    let Err(error) = outcome else { return };
    let _ = failure.set(error.clone());
    entries.close();
    let fail = |entry: Entry| _ = entry.ticket.set(Err(error.clone()));
    current.into_iter().for_each(fail);
    while let Some(entry) = entries.recv().await {
        fail(entry);
    }
}

/// An op in the stream. Giving it up ends the stream, which is how the task learns of that.
struct Started {
    ticket: Ticket,
    failure: Arc<SetOnce<Status>>,
}

impl Pending for Started {
    fn wait(&self, host: &dyn Dispatcher) -> Result<()> {
        redeem(&self.ticket, Some(host)).map(drop)
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if !self.ticket.initialized() {
            let _ = self.failure.set(abandoned());
        }
    }
}
