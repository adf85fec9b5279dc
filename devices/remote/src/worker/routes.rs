//! Which method does what, and on which thread.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream;
use http_body::Frame;
use prost::Message;
use tenon_abi::{Dispatcher, Result, status};
use tokio::task::block_in_place;
use tonic::body::Body;
use tonic::codegen::http::header::CONTENT_TYPE;
use tonic::codegen::http::{Request, Response};
use tonic::metadata::GRPC_CONTENT_TYPE;

use super::clients::Worker;
use super::context::ClientContext;
use crate::framing::{self, Encoded, Incoming};
use crate::outcome::status_to_headers;
use crate::proto::*;

pub async fn answer(
    worker: Arc<Worker>,
    request: Request<Body>,
) -> Result<Response<Body>, Infallible> {
    let (head, body) = request.into_parts();
    let requests = Incoming::new(body, worker.settings.max_message);
    let body = match head.uri.path() {
        STREAMING_ENQUEUE => answer_stream(worker, requests),
        method => {
            let frames = match answer_once(&worker, method, requests).await {
                Ok(reply) => reply.frames().into_iter().chain([ending(Ok(()))]).collect(),
                Err(error) => vec![ending(Err(error))],
            };
            framing::body(stream::iter([frames]))
        }
    };
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    Ok(response)
}

fn ending(outcome: Result<()>) -> Frame<Bytes> {
    Frame::trailers(status_to_headers(outcome))
}

async fn answer_once(worker: &Worker, method: &str, mut requests: Incoming) -> Result<Encoded> {
    async fn read<Q: Message + Default>(requests: &mut Incoming) -> Result<Q> {
        requests.next().await?.ok_or_else(|| status!(InvalidArgument, "the request is missing"))
    }
    let requests = &mut requests;
    match method {
        ENQUEUE => enqueue(worker, read(requests).await?).await,
        RUN_COMPONENT_FUNCTION => {
            let request: RunComponentFunctionRequest = read(requests).await?;
            let context = worker.context(request.context_id)?;
            compute(context, |context, host| Encoded::of(&context.run_component(request, host)?))
                .await
        }
        RECV_TENSOR => {
            let request: RecvTensorRequest = read(requests).await?;
            let tensor =
                worker.rendezvous.receive(request.step_id, &request.rendezvous_key).await?;
            Encoded::of(&RecvTensorResponse { tensor: Some(tensor), is_dead: false })
        }
        GET_STATUS => read::<Empty>(requests).await.and_then(|_| Encoded::of(&worker.status())),
        CREATE_CONTEXT => Encoded::of(&worker.create(read(requests).await?)?),
        UPDATE_CONTEXT => Encoded::of(&worker.update(read(requests).await?)?),
        CLOSE_CONTEXT => Encoded::of(&worker.close(&read(requests).await?)?),
        KEEP_ALIVE => {
            let context = worker.context(read::<KeepAliveRequest>(requests).await?.context_id)?;
            Encoded::of(&KeepAliveResponse { context_view_id: context.peers.view() })
        }
        // A request is answered only once it has been done, so nothing is ever queued.
        WAIT_QUEUE_DONE => {
            worker.context(read::<KeepAliveRequest>(requests).await?.context_id)?;
            Encoded::of(&Empty {})
        }
        _ => Err(status!(Unimplemented, "a Tenon worker serves eager execution, and not {method}")),
    }
}

/// Requests are answered in order, and the first to fail ends the stream.
fn answer_stream(worker: Arc<Worker>, requests: Incoming) -> Body {
    framing::body(stream::unfold(Some((worker, requests)), async |open| {
        let (worker, mut requests) = open?;
        let reply = match requests.next().await.transpose() {
            None => return Some((vec![ending(Ok(()))], None)),
            Some(Ok(request)) => enqueue(&worker, request).await,
            Some(Err(error)) => Err(error),
        };
        Some(match reply {
            Ok(reply) => (reply.frames(), Some((worker, requests))),
            Err(error) => (vec![ending(Err(error))], None),
        })
    }))
}

async fn enqueue(worker: &Worker, request: EnqueueRequest) -> Result<Encoded> {
    let context = worker.context(request.context_id)?;
    compute(context, |context, host| Encoded::of(&context.enqueue(request.queue, host)?)).await
}

/// Cancels its ops when it is dropped, as it is when the client hangs up.
struct Interest(Arc<dyn Dispatcher>);

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Works on this thread, so that a short op costs no wake-up, while another takes over the event
/// loop, so that during a long one clients hear that the worker lives and can hang up.
async fn compute(
    context: Arc<ClientContext>,
    work: impl FnOnce(&ClientContext, &dyn Dispatcher) -> Result<Encoded> + Send + 'static,
) -> Result<Encoded> {
    let interest = Interest(context.dispatcher.group().into());
    let host = interest.0.clone();
    let outcome = tokio::spawn(async move { block_in_place(|| work(&context, &*host)) }).await;
    outcome.map_err(|error| status!(Internal, "{error}"))?
}
