//! Devices: allocation, copies, ordering and running out of memory.

use std::thread;

use tenon_abi::{Code, Device, Object, Result, bail, ensure, status};
use tenon_runtime::PlatformEntry;

use crate::Report;

type Probe = fn(&dyn Device) -> Result<()>;

const SIZES: [usize; 7] = [0, 1, 3, 64, 1001, 4096, (1 << 20) + 7];

/// Checks the first device of a platform, and copies to it from the second.
pub fn check(platform: &PlatformEntry, report: &mut Report) {
    let subject = &format!("device {}", platform.device_type);
    let first = || match platform.devices()?.first() {
        Some(&device) => Ok(device),
        None => bail!(Unimplemented, "the plugin finds none on this machine"),
    };
    report.check(subject, "opens, and describes itself in one line", || {
        let text = first()?.description()?;
        ensure!(text.lines().count() == 1, "the description is {text:?}");
        Ok(())
    });
    report.check(subject, "synchronizes when idle", || first()?.synchronize());

    let with_memory = || match first()? {
        device if device.uses_host_memory()? => bail!(Unimplemented, "it uses host memory"),
        device => Ok(device),
    };
    let required: [(&str, Probe); 6] = [
        ("allocations of any size keep their own bytes", keeps_bytes),
        ("a short copy touches only the start", short_copies),
        ("uploads take effect in order", ordered_uploads),
        ("several threads copy at once", concurrent_copies),
        ("running out of memory is ResourceExhausted", runs_out),
        ("dropped memory can be allocated again", frees),
    ];
    for (check, body) in required {
        // A device that lacks one of these methods has failed: it is not merely unsupported.
        let run = || body(with_memory()?).map_err(|error| status!(Internal, "{error}"));
        report.check(subject, check, run);
    }
    report.check(subject, "copies between buffers take effect in order", || {
        copies(with_memory()?, with_memory()?)
    });
    report.check(subject, "copies from another device", || match platform.devices()?.get(1) {
        Some(&second) => copies(second, with_memory()?),
        None => bail!(Unimplemented, "there is no second one"),
    });
}

/// Bytes that differ from one `mark` to the next, and along their length.
fn pattern(mark: usize, len: usize) -> Vec<u8> {
    (0..len).map(|index| (index % 251 + 17 * mark + 1) as u8).collect()
}

fn filled(device: &dyn Device, mark: usize, len: usize) -> Result<Object> {
    let memory = device.allocate(len)?;
    let mut bytes = pattern(mark, len);
    device.upload(&bytes, &memory)?;
    // The bytes were only lent, so a queued upload must not read them now.
    bytes.fill(0);
    std::hint::black_box(bytes);
    Ok(memory)
}

fn expect(device: &dyn Device, memory: &Object, want: &[u8]) -> Result<()> {
    let mut got = vec![0; want.len()];
    device.download(memory, &mut got)?;
    match got.iter().zip(want).position(|(got, want)| got != want) {
        Some(at) => bail!(DataLoss, "byte {at} of {} is {}, not {}", got.len(), got[at], want[at]),
        None => Ok(()),
    }
}

fn keeps_bytes(device: &dyn Device) -> Result<()> {
    let memories = SIZES.iter().enumerate().map(|(mark, &len)| filled(device, mark, len));
    for (mark, memory) in memories.collect::<Result<Vec<_>>>()?.iter().enumerate() {
        expect(device, memory, &pattern(mark, SIZES[mark]))?;
    }
    Ok(())
}

fn short_copies(device: &dyn Device) -> Result<()> {
    let memory = filled(device, 0, 100)?;
    device.upload(&pattern(1, 13), &memory)?;
    expect(device, &memory, &pattern(1, 7))?;
    expect(device, &memory, &[&pattern(1, 13), &pattern(0, 100)[13..]].concat())
}

/// A small upload after a large one must not overtake it, nor a download either.
fn ordered_uploads(device: &dyn Device) -> Result<()> {
    const LARGE: usize = 1 << 16;
    let memory = device.allocate(LARGE)?;
    for round in 0..16 {
        let (large, small) = (pattern(round, LARGE), pattern(round + 1, 8));
        device.upload(&large, &memory)?;
        device.upload(&small, &memory)?;
        expect(device, &memory, &[&small, &large[8..]].concat())?;
    }
    device.synchronize()
}

fn concurrent_copies(device: &dyn Device) -> Result<()> {
    let round_trips = |thread: usize| {
        (4 * thread..4 * thread + 16)
            .try_for_each(|mark| expect(device, &filled(device, mark, 999)?, &pattern(mark, 999)))
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..4).map(|index| scope.spawn(move || round_trips(index))).collect();
        let join = |thread: thread::ScopedJoinHandle<_>| thread.join().ok();
        threads.into_iter().try_for_each(|thread| {
            join(thread).unwrap_or_else(|| bail!(Internal, "a thread panicked"))
        })
    })
}

fn runs_out(device: &dyn Device) -> Result<()> {
    for size in [1 << (usize::BITS - 2), usize::MAX] {
        match device.allocate(size) {
            Ok(_) => bail!(Internal, "it claims to have allocated {size} bytes"),
            Err(error) if error.code() == Code::ResourceExhausted => {}
            Err(error) => bail!(Internal, "{size} bytes gave {:?}: {error}", error.code()),
        }
    }
    expect(device, &filled(device, 0, 64)?, &pattern(0, 64))
}

/// A gigabyte passes through, a megabyte at a time, each dropped with an upload still queued.
fn frees(device: &dyn Device) -> Result<()> {
    for _ in 0..1024 {
        device.upload(&[1], &device.allocate(1 << 20)?)?;
    }
    device.synchronize()
}

fn copies(from: &dyn Device, to: &dyn Device) -> Result<()> {
    for (mark, len) in SIZES.into_iter().enumerate() {
        let (source, target) = (filled(from, mark, len)?, filled(to, 9, len + 5)?);
        // Queues are ordered only within a device, so the host waits for the source's.
        if !std::ptr::addr_eq(from, to) {
            from.synchronize()?;
        }
        to.copy(&source, &target, len)?;
        if std::ptr::addr_eq(from, to) {
            from.upload(&pattern(10, len), &source)?;
        }
        drop(source);
        expect(to, &target, &[&pattern(mark, len), &pattern(9, len + 5)[len..]].concat())?;
    }
    Ok(())
}
