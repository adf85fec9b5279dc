use std::io::Write;
use std::sync::{Arc, Mutex};

use tenon_abi::{Code, Progress, Reader};
use tenon_mock_server::{Fault, Request, noise};

use crate::connect;
use crate::fake::Fake;

const MIB: usize = 1 << 20;
const SMALL_BLOCKS: (&str, &str) = ("GCS_READ_CACHE_BLOCK_SIZE_MB", "1");

fn is_download(request: &Request) -> bool {
    request.path.starts_with("/download/")
}

/// The first byte and the length of each range that was asked for, in order of offset.
fn ranges(fake: &Fake) -> Vec<(usize, usize)> {
    let bounds = |request: Request| {
        let (first, last) = request.header("range")?["bytes=".len()..].split_once('-')?;
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        Some((first, last + 1 - first))
    };
    let mut ranges: Vec<_> = fake.server.take_log().into_iter().filter_map(bounds).collect();
    ranges.sort_unstable();
    ranges
}

fn read(reader: &dyn Reader, offset: usize, len: usize) -> tenon_abi::Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    let count = reader.read_at(offset as u64, &mut bytes)?;
    bytes.truncate(count);
    Ok(bytes)
}

fn holding(bytes: &[u8]) -> Fake {
    let fake = Fake::start();
    fake.put("key", bytes);
    fake
}

#[test]
fn a_large_object_is_mapped_in_a_few_ranges_and_reports_its_progress() {
    struct Furthest(Arc<Mutex<(u64, u64)>>);
    impl Progress for Furthest {
        fn advance(&self, _: &str, done: u64, total: u64) {
            let mut furthest = self.0.lock().unwrap();
            *furthest = (done, total).max(*furthest);
        }
    }
    let bytes = noise(1, 48 * MIB);
    let fake = holding(&bytes);
    let (files, furthest) = (connect(&fake.server, &[]), Arc::default());
    files.watch(Box::new(Furthest(Arc::clone(&furthest)))).unwrap();
    assert!(files.map("gs://bkt/key").unwrap().bytes() == bytes);
    assert_eq!(ranges(&fake), [0, 16, 32].map(|start| (start * MIB, 16 * MIB)));
    assert_eq!(*furthest.lock().unwrap(), (48 << 20, 48 << 20));
    assert_eq!(files.stat("gs://bkt/key").unwrap().modified_nanos, 1_706_933_106_789_000_000);
}

#[test]
fn a_sequential_reader_is_read_ahead_and_fetches_each_block_once() {
    let bytes = noise(2, 8 * MIB);
    let fake = holding(&bytes);
    let files = connect(&fake.server, &[SMALL_BLOCKS, ("GCS_READ_CACHE_MAX_SIZE_MB", "0")]);
    let reader = files.open("gs://bkt/key").unwrap();
    let (asked, waiting) = std::sync::mpsc::channel();
    fake.server.sabotage(move |request| {
        asked.send(request.header("range").map(str::to_owned)).ok().and(None)
    });
    read(&*reader, MIB - 1, 2).unwrap();
    let sixth = format!("bytes={}-{}", 5 * MIB, 6 * MIB - 1);
    let patience = std::time::Duration::from_secs(60);
    while waiting.recv_timeout(patience).unwrap() != Some(sixth.clone()) {}
    for offset in (MIB..bytes.len()).step_by(MIB / 4) {
        assert!(read(&*reader, offset, MIB / 4).unwrap() == bytes[offset..][..MIB / 4]);
    }
    assert_eq!(ranges(&fake), Vec::from_iter((0..8).map(|block| (block * MIB, MIB))));
}

#[test]
fn the_cache_is_shared_and_bounded() {
    let fake = holding(&noise(3, 8 * MIB));
    let files = connect(&fake.server, &[SMALL_BLOCKS, ("GCS_READ_CACHE_MAX_SIZE_MB", "2")]);
    for (block, fetches) in [(0, 1), (2, 1), (0, 0), (4, 1), (0, 0), (2, 1)] {
        read(&*files.open("gs://bkt/key").unwrap(), block * MIB + 5, 10).unwrap();
        assert_eq!(ranges(&fake).len(), fetches, "block {block}");
    }
}

#[test]
fn a_stale_block_is_fetched_again() {
    let fake = holding(b"small");
    let files = connect(&fake.server, &[("GCS_READ_CACHE_MAX_STALENESS", "1")]);
    read(&*files.open("gs://bkt/key").unwrap(), 0, 5).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(1050));
    read(&*files.open("gs://bkt/key").unwrap(), 0, 5).unwrap();
    assert_eq!(ranges(&fake), [(0, 5); 2]);
}

#[test]
fn with_no_block_size_a_read_fetches_what_it_asks_for() {
    let fake = holding(b"0123456789");
    let files = connect(&fake.server, &[("GCS_READ_CACHE_BLOCK_SIZE_MB", "0")]);
    assert_eq!(read(&*files.open("gs://bkt/key").unwrap(), 3, 4).unwrap(), b"3456");
    assert_eq!(ranges(&fake), [(3, 4)]);
}

#[test]
fn an_object_replaced_mid_read_is_an_error() {
    let fake = holding(&noise(4, 3 * MIB));
    let reader = connect(&fake.server, &[SMALL_BLOCKS]).open("gs://bkt/key").unwrap();
    read(&*reader, 0, 10).unwrap();
    fake.put("key", &noise(5, 3 * MIB));
    let error = read(&*reader, 2 * MIB, 10).unwrap_err();
    assert_eq!(error.code(), Code::Aborted);
    assert!(error.message().starts_with("gs://bkt/key: it was replaced"), "{error}");
}

#[test]
fn a_broken_download_goes_on_from_where_it_stopped() {
    let bytes = noise(6, 4000);
    let fake = holding(&bytes);
    fake.server.fail(is_download, &[Fault::Reset, Fault::Stall, Fault::LostAnswer].map(Some));
    let files = connect(&fake.server, &[("TENON_FS_TIMEOUT_SECS", "2")]);
    assert_eq!(files.map("gs://bkt/key").unwrap().bytes(), bytes);
    let mut ranges = ranges(&fake);
    ranges.dedup();
    assert_eq!(ranges, [(0, 4000), (2000, 2000), (3000, 1000)]);
}

#[test]
fn damaged_bytes_are_fetched_again() {
    let bytes = noise(7, 3 * MIB);
    let fake = holding(&bytes);
    let files = connect(&fake.server, &[SMALL_BLOCKS]);
    let faults = [Some(Fault::Corrupt), None, None, None, Some(Fault::Corrupt)];
    fake.server.fail(is_download, &faults);
    assert!(files.map("gs://bkt/key").unwrap().bytes() == bytes);
    fake.server.fail(is_download, &faults);
    files.copy("gs://bkt/key", "ram://copy").unwrap();
    assert!(files.map("ram://copy").unwrap().bytes() == bytes);
}

#[test]
fn damage_that_persists_is_an_error_and_leaves_the_target_alone() {
    let fake = holding(&noise(8, 2 * MIB));
    let files = connect(&fake.server, &[SMALL_BLOCKS]);
    files.write("ram://copy", b"old").unwrap();
    fake.server.sabotage(|request| is_download(request).then_some(Fault::Corrupt));
    assert_eq!(files.map("gs://bkt/key").err().unwrap().code(), Code::DataLoss);
    assert_eq!(files.copy("gs://bkt/key", "ram://copy").unwrap_err().code(), Code::DataLoss);
    assert_eq!(files.map("ram://copy").unwrap().bytes(), b"old");
}

#[test]
fn a_gzip_object_reads_as_what_it_unpacks_to() {
    let bytes = b"vocabulary\n".repeat(1000);
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packer.write_all(&bytes).unwrap();
    let fake = holding(&packer.finish().unwrap());
    fake.mark_as_gzip("key");
    let files = connect(&fake.server, &[]);
    assert_eq!(files.map("gs://bkt/key").unwrap().bytes(), bytes);
    let reader = files.open("gs://bkt/key").unwrap();
    assert_eq!(reader.size().unwrap(), 11_000);
    assert_eq!(read(&*reader, 10_989, 100).unwrap(), b"vocabulary\n");
}

#[test]
fn objects_can_be_read_by_someone_who_may_not_list() {
    let fake = holding(b"public");
    fake.server.sabotage(|request| request.path.ends_with("/o").then_some(Fault::Status(401)));
    let files = connect(&fake.server, &[]);
    assert_eq!(files.stat("gs://bkt/key").unwrap().size, 6);
    assert_eq!(files.map("gs://bkt/key").unwrap().bytes(), b"public");
    assert_eq!(files.map("gs://bkt/absent").err().unwrap().code(), Code::NotFound);
    let error = files.list("gs://bkt/").unwrap_err();
    assert!(error.message().contains("GOOGLE_APPLICATION_CREDENTIALS"), "{error}");
}
