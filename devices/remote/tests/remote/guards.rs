use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;
use tenon::{Bytes, DType, Node};

use crate::*;

const MEGABYTE: usize = 1 << 20;

fn megabytes(context: &Context, count: usize) -> Result<Value> {
    context.constant(Tensor::zeros(DType::U8, &[count * MEGABYTE])?).to_device(FIRST)
}

#[test]
fn a_worker_listens_beyond_loopback_only_when_told_how() {
    let outcome = Worker::unstarted("0.0.0.0:0", &[], &Options::default());
    assert_refused(outcome, Code::PermissionDenied, &["0.0.0.0:0", "mutual TLS", "--insecure"]);
    let bare = Worker::unstarted("2222", &[], &Options::default());
    assert_refused(bare, Code::InvalidArgument, &["HOST:PORT"]);
    let half =
        Worker::unstarted("127.0.0.1:0", &[("remote.tls_ca", "Cargo.toml")], &Options::default());
    assert_refused(half, Code::InvalidArgument, &["remote.tls_key"]);
}

#[test]
fn a_stopped_worker_stays_so() -> Result<()> {
    let worker = Worker::unstarted("localhost:0", &[], &Options::default())?;
    assert!(worker.address().starts_with("localhost:") && worker.address() != "localhost:0");
    worker.0.join()?;
    assert_refused(worker.0.start(), Code::FailedPrecondition, &["stopped"]);
    Ok(())
}

#[test]
fn files_are_out_of_reach_unless_allowed() -> Result<()> {
    let folder = TempDir::new()?;
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    ["open", "closed"].iter().try_for_each(|name| std::fs::write(path(name), name))?;
    let mut options = Options::default();
    options.allow_read = vec![path("open")];
    let worker = Worker::with(&[], &options);
    let context = client(&[&worker]);
    let name = |name| context.constant(Tensor::scalar(Bytes::from(path(name)))).to_device(FIRST);
    assert_eq!(name("open")?.apply("ReadFile", &[])?.item::<Bytes>()?, "open".into());
    assert_refused(
        name("closed")?.apply("ReadFile", &[]),
        Code::PermissionDenied,
        &["--allow-read"],
    );
    let write = context.execute(&Node::new("WriteFile", &[]), &[&name("open")?, &name("open")?]);
    assert_refused(write, Code::PermissionDenied, &["--allow-write"]);
    Ok(())
}

#[test]
fn a_message_past_the_limit_is_refused() -> Result<()> {
    let worker = Worker::with(&[("remote.max_message", "2000000")], &Options::default());
    let context = client(&[&worker]);
    for count in [2, 40] {
        assert_refused(
            megabytes(&context, count),
            Code::ResourceExhausted,
            &[FIRST, "--max-message"],
        );
    }
    megabytes(&context, 1).map(drop)
}

#[test]
fn clients_share_one_limit_on_memory_and_what_they_drop_is_freed() -> Result<()> {
    let mut options = Options::default();
    options.max_memory = Some(12 * MEGABYTE);
    let worker = Worker::with(&[], &options);
    let (first, second) = (client(&[&worker]), client(&[&worker]));
    (0..10).try_for_each(|_| megabytes(&first, 8).map(drop))?;
    let held = megabytes(&first, 8)?;
    assert_refused(megabytes(&second, 8), Code::ResourceExhausted, &["--max-memory"]);
    assert_refused(held.cast(DType::F32), Code::ResourceExhausted, &["--max-memory"]);
    drop(held);
    eventually(|| megabytes(&second, 8));

    let constant = Node::constant(Tensor::zeros(DType::U8, &[8 * MEGABYTE])?).with_device(FIRST);
    let kept = eventually(|| second.op(&constant, &[]));
    assert_refused(second.op(&constant, &[]), Code::ResourceExhausted, &["--max-memory"]);
    drop(kept);
    Ok(())
}

#[test]
fn a_tensor_that_outlives_its_client_still_counts() -> Result<()> {
    let worker = Worker::with(&[("remote.max_memory", "12000000")], &Options::default());
    let (maker, other) = (client(&[&worker]), client(&[&worker]));
    let size = maker.constant(Tensor::vector(&[2 * MEGABYTE as i32]));
    let named = |context: &Context| {
        let node = Node::new("VarHandleOp", &[]).with_device(FIRST).with_attr("shared_name", "v");
        let node = node.with_attr("shape", tenon::PartialShape::default());
        context.op(&node.with_attr("dtype", DType::F32), &[])
    };
    let filled = size.apply("Fill", &[&on(FIRST, &maker, &[1.0]).sum(&[0])?])?;
    maker.execute(&Node::new("AssignVariableOp", &[]), &[&named(&maker)?, &filled])?;
    drop((maker, size, filled));
    assert_refused(megabytes(&other, 8), Code::ResourceExhausted, &["--max-memory"]);
    Ok(())
}

/// A folder with an authority's certificate, and one that it has signed for this machine.
fn credentials() -> TempDir {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority);
    let folder = TempDir::new().unwrap();
    let files = [
        ("ca", authority.pem()),
        ("cert", certificate.unwrap().pem()),
        ("key", key.serialize_pem()),
    ];
    files.iter().for_each(|(name, pem)| std::fs::write(folder.path().join(name), pem).unwrap());
    folder
}

#[test]
fn with_tls_each_side_must_prove_itself() -> Result<()> {
    let (ours, theirs) = (credentials(), credentials());
    let files = |own: &TempDir, trusted: &TempDir| {
        [own.path().join("cert"), own.path().join("key"), trusted.path().join("ca")]
            .map(|path| path.to_str().unwrap().to_owned())
    };
    fn settings([cert, key, ca]: &[String; 3]) -> [(&str, &str); 3] {
        [("remote.tls_cert", cert), ("remote.tls_key", key), ("remote.tls_ca", ca)]
    }
    let worker = Worker::with(&settings(&files(&ours, &ours)), &Options::default());
    let cluster = cluster(&[&worker.address()]);
    let context = connect(&cluster, &settings(&files(&ours, &ours)))?;
    assert_eq!(floats(&on(FIRST, &context, &[2.0]).square()?), [4.0]);
    assert_refused(connect(&cluster, &[]), Code::Unavailable, &["cannot reach"]);
    for (own, trusted) in [(&theirs, &ours), (&ours, &theirs)] {
        let outcome = connect(&cluster, &settings(&files(own, trusted)));
        assert_refused(outcome, Code::Unavailable, &["cannot reach"]);
    }
    Ok(())
}
