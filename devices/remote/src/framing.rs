//! gRPC's messages as the bodies of HTTP/2: each a flag, a length and a protocol buffer.
//!
//! tonic's own codec copies every message into fresh memory on both sides, and faulting those pages
//! in takes longer than a large tensor takes to cross loopback.

use std::convert::Infallible;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytes::buf::UninitSlice;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::{Stream, StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use prost::Message;
use tenon_abi::{Result, bail, status};
use tonic::body::Body;
use tonic::codegen::http::HeaderMap;

use crate::lock;
use crate::outcome::root_cause;
use crate::proto::MAX_MESSAGE;

/// From this size on, bytes are sent from where they lie, and received into a buffer that is kept.
pub const LARGE: usize = 64 << 10;
/// A message ends at a multiple of this, so that a tensor at its end can be used where it lies.
const ALIGNMENT: usize = 64;
/// How long that buffer waits for another message.
const SPARE_LIFE: Duration = Duration::from_secs(2);

/// A message as it travels.
#[derive(Default)]
pub struct Encoded {
    chunks: Vec<Bytes>,
    tail: BytesMut,
}

impl Encoded {
    pub fn of(message: &impl Message) -> Result<Self> {
        let (size, mut encoded) = (message.encoded_len(), Self::default());
        if size > MAX_MESSAGE {
            bail!(ResourceExhausted, "{size} bytes pass the protocol's limit of 2 GiB: split it");
        }
        encoded.tail.reserve(size.min(LARGE) + 5);
        encoded.put_u8(0);
        encoded.put_u32(size as u32);
        message.encode(&mut encoded).map_err(|error| status!(Internal, "{error}"))?;
        Ok(encoded)
    }

    pub fn frames(self) -> Vec<Frame<Bytes>> {
        let chunks = self.chunks.into_iter().chain([self.tail.freeze()]);
        chunks.filter(|chunk| !chunk.is_empty()).map(Frame::data).collect()
    }
}

// SAFETY: the three methods that the contract is about are those of `tail`.
unsafe impl BufMut for Encoded {
    fn remaining_mut(&self) -> usize {
        self.tail.remaining_mut()
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        // SAFETY: the caller has filled that much of `chunk_mut`, which is `tail`'s.
        unsafe { self.tail.advance_mut(count) }
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.tail.chunk_mut()
    }

    fn put<T: Buf>(&mut self, mut source: T) {
        match source.remaining() {
            size @ LARGE.. => {
                self.chunks.extend([self.tail.split().freeze(), source.copy_to_bytes(size)])
            }
            _ => self.tail.put(source),
        }
    }
}

/// A body that sends each batch of frames as it comes.
pub fn body(batches: impl Stream<Item = Vec<Frame<Bytes>>> + Send + 'static) -> Body {
    Body::new(StreamBody::new(batches.flat_map(stream::iter).map(Ok::<_, Infallible>)))
}

/// Reads the messages of a body.
pub struct Incoming {
    body: Body,
    unread: Bytes,
    limit: usize,
    /// What came after the last message.
    pub trailers: Option<HeaderMap>,
}

impl Incoming {
    pub fn new(body: Body, limit: usize) -> Self {
        Self { body, unread: Bytes::new(), limit, trailers: None }
    }

    pub async fn next<M: Message + Default>(&mut self) -> Result<Option<M>> {
        if !self.has_more().await? {
            return Ok(None);
        }
        let mut head = self.take(5).await?;
        let (is_compressed, size, limit) =
            (head.get_u8() != 0, head.get_u32() as usize, self.limit);
        if is_compressed {
            bail!(Unimplemented, "the message is compressed: turn gRPC's compression off");
        }
        if size > limit {
            bail!(ResourceExhausted, "{size} bytes pass the limit of {limit} (--max-message)");
        }
        let message = M::decode(self.take(size).await?);
        message
            .map(Some)
            .map_err(|error| status!(InvalidArgument, "the message is corrupt: {error}"))
    }

    async fn take(&mut self, size: usize) -> Result<Bytes> {
        if size <= self.unread.len() {
            return Ok(self.unread.split_to(size));
        }
        let mut buffer = Recycled::with_room_for(size)?;
        let start = buffer.0.len();
        while buffer.0.len() < start + size {
            if !self.has_more().await? {
                bail!(Unavailable, "a message is cut short");
            }
            let count = self.unread.len().min(start + size - buffer.0.len());
            buffer.0.extend_from_slice(&self.unread.split_to(count));
        }
        Ok(Bytes::from_owner(buffer).slice(start..))
    }

    async fn has_more(&mut self) -> Result<bool> {
        while self.unread.is_empty() {
            let Some(frame) = self.body.frame().await else { return Ok(false) };
            match frame.map_err(|error| status!(Unavailable, "{}", root_cause(&error)))?.into_data()
            {
                Ok(data) => self.unread = data,
                Err(frame) => self.trailers = frame.into_trailers().ok(),
            }
        }
        Ok(true)
    }
}

/// The buffer of a recent large message, and when that was done with.
static SPARE: Mutex<Option<(Vec<u8>, Instant)>> = Mutex::new(None);

struct Recycled(Vec<u8>);

impl Recycled {
    /// It starts with the padding that aligns the end.
    fn with_room_for(size: usize) -> Result<Self> {
        // A tensor may keep the buffer, and should not keep a far larger one.
        let suits = |(spare, _): &mut (Vec<u8>, _)| size >= LARGE && spare.capacity() / 2 <= size;
        let spare = lock(&SPARE).take_if(suits);
        let mut buffer = spare.map(|(buffer, _)| buffer).unwrap_or_default();
        buffer.clear();
        let refusal = |_| status!(ResourceExhausted, "{size} bytes are too large to allocate");
        buffer.try_reserve_exact(size + ALIGNMENT).map_err(refusal)?;
        buffer.resize((buffer.as_ptr().addr() + size).wrapping_neg() % ALIGNMENT, 0);
        Ok(Self(buffer))
    }
}

impl AsRef<[u8]> for Recycled {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Recycled {
    fn drop(&mut self) {
        if self.0.capacity() >= LARGE {
            *lock(&SPARE) = Some((std::mem::take(&mut self.0), Instant::now()));
        }
    }
}

/// For ever, frees the spare buffer once no message has needed it for a while.
pub async fn free_spare_memory() {
    loop {
        tokio::time::sleep(SPARE_LIFE).await;
        lock(&SPARE).take_if(|(_, since)| since.elapsed() >= SPARE_LIFE);
    }
}
