//! The way to another process. No call is ever repeated, so none takes effect twice.

use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use prost::Message;
use tenon_abi::{Result, Status, status};
use tokio::time::{sleep, timeout};
use tonic::codegen::http::header::{CONTENT_TYPE, TE};
use tonic::codegen::http::{Request, Uri};
use tonic::metadata::GRPC_CONTENT_TYPE;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tower::ServiceExt;

use crate::framing::{self, Encoded, Incoming};
use crate::outcome::{root_cause, status_from_headers};
use crate::proto::{Empty, FRAME, GET_STATUS, MAX_MESSAGE, WINDOW};
use crate::settings::Settings;

#[derive(Clone)]
pub struct Peer {
    channel: Channel,
    pub address: String,
    pub deadline: Duration,
}

impl Peer {
    /// Connects on first use, and again after the connection breaks. It needs a Tokio runtime.
    pub fn new(address: &str, settings: &Settings) -> Result<Self> {
        let invalid = |error: tonic::transport::Error| {
            status!(InvalidArgument, "cannot connect to {address}: {}", root_cause(&error))
        };
        let scheme = if settings.tls.is_some() { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))
            .map_err(invalid)?
            .connect_timeout(settings.deadline)
            .max_frame_size(FRAME)
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW);
        if let Some(tls) = settings.tls.clone() {
            let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']);
            let config = ClientTlsConfig::new().domain_name(host).timeout(settings.deadline);
            let config = config.identity(tls.identity).ca_certificate(tls.authority);
            endpoint = endpoint.tls_config(config).map_err(invalid)?;
        }
        let channel = endpoint.connect_lazy();
        Ok(Self { channel, address: address.to_owned(), deadline: settings.deadline })
    }

    /// A call that may take as long as its work does.
    pub async fn call<A: Message + Default>(
        &self,
        method: &'static str,
        request: impl Message,
    ) -> Result<A> {
        let mut replies = self.stream(method, stream::iter([Encoded::of(&request)?])).await?;
        let reply = replies.next().await?;
        while replies.try_next::<Empty>().await?.is_some() {}
        Ok(reply)
    }

    /// A call that does next to nothing, and so must be answered in time.
    pub async fn ask<A: Message + Default>(
        &self,
        method: &'static str,
        request: impl Message,
    ) -> Result<A> {
        timeout(self.deadline, self.call(method, request)).await.map_err(|_| self.silence())?
    }

    pub async fn stream(
        &self,
        method: &'static str,
        requests: impl Stream<Item = Encoded> + Send + 'static,
    ) -> Result<Replies> {
        let request = Request::post(Uri::from_static(method))
            .header(CONTENT_TYPE, GRPC_CONTENT_TYPE)
            .header(TE, "trailers")
            .body(framing::body(requests.map(Encoded::frames)))
            .map_err(|error| status!(Internal, "{error}"))?;
        let response = self.channel.clone().oneshot(request).await;
        let response = response.map_err(|error| status!(Unavailable, "{}", root_cause(&error)))?;
        // A call that fails at once may have no body, and its status in the headers.
        status_from_headers(response.headers()).transpose()?;
        if !response.status().is_success() {
            return Err(status!(Unavailable, "it is no worker, and says {}", response.status()));
        }
        Ok(Replies(Incoming::new(response.into_body(), MAX_MESSAGE)))
    }

    /// Waits for `work`, for as long as the process shows meanwhile that it lives.
    pub async fn watch<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let pause = self.deadline / 4;
        // TensorFlow hangs up on those who send many of HTTP/2's own pings.
        let falls_silent = async {
            loop {
                sleep(pause).await;
                let beat = self.call::<Empty>(GET_STATUS, Empty {});
                match timeout(self.deadline - pause, beat).await {
                    Ok(Ok(_)) => {}
                    Ok(Err(error)) => return error,
                    Err(_) => return self.silence(),
                }
            }
        };
        tokio::select! {
            biased;
            outcome = work => outcome,
            error = falls_silent => Err(error),
        }
    }

    fn silence(&self) -> Status {
        status!(Unavailable, "no answer in {:?} (remote.deadline)", self.deadline)
    }
}

pub struct Replies(Incoming);

impl Replies {
    /// A reply that is due.
    pub async fn next<A: Message + Default>(&mut self) -> Result<A> {
        self.try_next().await?.ok_or_else(|| status!(Unavailable, "the call ended with no reply"))
    }

    async fn try_next<A: Message + Default>(&mut self) -> Result<Option<A>> {
        if let Some(reply) = self.0.next().await? {
            return Ok(Some(reply));
        }
        let outcome = self.0.trailers.as_ref().and_then(status_from_headers);
        outcome.ok_or_else(|| status!(Unavailable, "the call ended with no status"))?.map(|()| None)
    }
}
