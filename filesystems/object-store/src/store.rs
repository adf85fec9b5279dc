use tenon_abi::{Buffer, Progress, Reader, Result, Status, status};

/// The size of each piece of an [`Upload`] but the last.
pub const CHUNK_SIZE: usize = 32 << 20;

/// Where an object is. The key is taken as written: nothing in it is folded or decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    /// The bucket; empty in a store that has none.
    pub bucket: &'a str,
    /// The name in the bucket.
    pub key: &'a str,
}

/// A kind of checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crc {
    /// CRC32C.
    Castagnoli,
    /// CRC32, as in gzip.
    Ieee,
}

/// One version of an object.
#[derive(Clone, Debug, Default)]
pub struct Object {
    /// Its name in the bucket.
    pub key: String,
    /// How many bytes are stored.
    pub size: u64,
    /// When it was written, in nanoseconds since 1970.
    pub modified_nanos: i64,
    /// What tells this version from all others: a generation or an entity tag.
    pub version: String,
    /// The checksum of the stored bytes, if the store has one.
    pub checksum: Option<(Crc, u32)>,
    /// Whether the stored bytes are the file's, compressed by gzip.
    pub gzip: bool,
}

/// How much of what lies under a prefix to list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// Every object.
    All,
    /// Objects with no further `/`, and the prefixes of the others up to that `/`.
    OneLevel,
    /// As [`Listing::OneLevel`], in pages of two: enough to tell a marker from a child.
    Glance,
}

/// Part of a listing. It may be empty and still have a successor.
#[derive(Debug, Default)]
pub struct Page {
    /// The objects.
    pub objects: Vec<Object>,
    /// The prefixes, each whole and ending in `/`.
    pub prefixes: Vec<String>,
    /// The token for the next page, if there is one.
    pub next: Option<String>,
}

/// What a write must find in its place, or else be `Aborted`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expect {
    /// Anything, or nothing.
    Anything,
    /// No object.
    Nothing,
    /// The object with this [`Object::version`].
    Version(String),
}

/// The error of a write that did not find what it expected.
pub fn overtaken() -> Status {
    status!(Aborted, "someone else wrote it meanwhile; nothing was changed")
}

/// A store of whole objects. Its errors leave out the URI, which [`Flat`](crate::Flat) adds.
pub trait Store: Send + Sync + 'static {
    /// Whether a URI's first name is a bucket.
    const HAS_BUCKETS: bool = true;

    /// The current version of an object, or `NotFound`.
    fn head(&self, at: Location) -> Result<Object>;

    /// One page of the keys that start with the key of `prefix`.
    fn list(&self, prefix: Location, listing: Listing, token: Option<&str>) -> Result<Page>;

    /// That version of `object` and no other. A reader of it names `uri` in its errors.
    fn content(&self, uri: &str, at: Location, object: Object) -> Result<Box<dyn Content>>;

    /// Writes an object of at most [`CHUNK_SIZE`] bytes.
    fn put(&self, at: Location, bytes: &[u8], expect: &Expect) -> Result<()>;

    /// Starts writing a larger object.
    fn start_upload(&self, at: Location, expect: &Expect) -> Result<Box<dyn Upload>>;

    /// Copies `source`, which is in `bucket`, without its bytes leaving the store.
    fn copy(&self, bucket: &str, source: &Object, to: Location) -> Result<()>;

    /// Deletes `object`, sparing any later version if the store can tell. If it is gone already,
    /// the result may be `NotFound`.
    fn delete(&self, bucket: &str, object: &Object) -> Result<()>;
}

/// A file's bytes, to be had in one of two ways.
pub trait Content {
    /// Any part, when it is needed.
    fn open(self: Box<Self>) -> Result<Box<dyn Reader>>;

    /// All at once.
    fn map(self: Box<Self>, progress: Option<&dyn Progress>) -> Result<Buffer>;
}

/// A large object on its way. Nothing is visible until it is finished.
pub trait Upload: Send {
    /// Sends the next [`CHUNK_SIZE`] bytes.
    fn send(&mut self, chunk: &[u8]) -> Result<()>;

    /// Sends the rest, which is not empty, and publishes the object.
    fn finish(&mut self, rest: &[u8]) -> Result<()>;

    /// Tries once to make the store forget what it was sent.
    fn abandon(&mut self);
}
