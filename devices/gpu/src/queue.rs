//! Records work in the order of the calls, submits it in batches, and moves bytes in and out.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::Duration;

use tenon_abi::{Result, bail, status};
use wgpu::{Buffer, BufferBinding, BufferSize, BufferUsages, SubmissionIndex};

use crate::driver::{Driver, Event};
use crate::launch::Pipeline;
use crate::lock;
use crate::memory::{Memory, Pool};

/// The GPU starts on a batch of this many commands while the host records the next.
const BATCH_COMMANDS: usize = 128;
/// Room for the parameters of one batch's dispatches.
const PARAMETER_BYTES: usize = 1 << 16;
/// Uploads wait in host memory; past this much, the host lets the GPU catch up.
const STAGED_BYTES: usize = 128 << 20;
/// Buffers are copied in words.
const WORD: usize = 4;

/// The four words in which a shader says whether its inputs were valid.
pub type Verdict = [u32; 4];

/// A verdict on its way to the host, and the code that understands it.
struct Check {
    verdict: Memory,
    judge: Box<dyn FnOnce(Verdict) -> Result<()> + Send>,
}

enum Command {
    Dispatch { pipeline: wgpu::ComputePipeline, bindings: wgpu::BindGroup, groups: [u32; 2] },
    Copy { from: Buffer, start: u64, to: Buffer, size: u64 },
}

#[derive(Default)]
struct Batch {
    commands: Vec<Command>,
    parameters: Vec<u8>,
    /// Whether there are uploads, which go ahead of the commands.
    has_uploads: bool,
    /// The bytes uploaded since the last wait.
    staged: usize,
    submissions: u64,
    /// The last submission, unless it is known to have run.
    running: Option<SubmissionIndex>,
}

pub struct Queue {
    driver: Arc<Driver>,
    parameters: Buffer,
    downloads: Arc<Pool>,
    batch: Mutex<Batch>,
    /// A run stays on one thread, and must not hear of another run's bad input.
    checks: Mutex<HashMap<ThreadId, Vec<Check>>>,
}

impl Queue {
    pub fn new(driver: &Arc<Driver>) -> Result<Self> {
        let usage = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
        Ok(Self {
            driver: driver.clone(),
            parameters: driver.buffer(PARAMETER_BYTES as u64, usage)?,
            downloads: Pool::for_downloads(driver),
            batch: Mutex::default(),
            checks: Mutex::default(),
        })
    }

    pub fn dispatch(
        &self,
        pipeline: &Pipeline,
        parameters: &[u32],
        operands: Vec<BufferBinding>,
        groups: [u32; 2],
    ) -> Result<()> {
        let alignment = self.driver.limits.min_uniform_buffer_offset_alignment as usize;
        let size = size_of_val(parameters).next_multiple_of(alignment);
        let mut batch = lock(&self.batch);
        if batch.parameters.len() + size > PARAMETER_BYTES {
            self.submit(&mut batch)?;
        }
        let offset = batch.parameters.len();
        batch.parameters.extend_from_slice(bytemuck::cast_slice(parameters));
        batch.parameters.resize(offset + size, 0);

        let (offset, size) = (offset as u64, BufferSize::new(size as u64));
        let all = [BufferBinding { buffer: &self.parameters, offset, size }].into_iter();
        let entry = |(buffer, binding)| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(buffer),
        };
        let entries: Vec<_> = all.chain(operands).zip(0..).map(entry).collect();
        let request =
            wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries: &entries };
        let bindings = self.driver.attempt(|device| device.create_bind_group(&request))?;
        self.driver.tally.count(Event::Dispatch);
        let pipeline = pipeline.compiled.clone();
        self.record(&mut batch, Command::Dispatch { pipeline, bindings, groups })
    }

    /// Has `judge` look at a shader's verdict before this thread gets any further result.
    pub fn check_later(
        &self,
        verdict: &Memory,
        judge: impl FnOnce(Verdict) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let verdict = self.fetch(verdict, 0, size_of::<Verdict>())?;
        let check = Check { verdict, judge: Box::new(judge) };
        lock(&self.checks).entry(thread::current().id()).or_default().push(check);
        Ok(())
    }

    pub fn upload(&self, from: &[u8], to: &Memory) -> Result<()> {
        self.driver.tally.count(Event::Upload);
        let (words, rest) = from.split_at(from.len() / WORD * WORD);
        for (index, chunk) in words.chunks(STAGED_BYTES).enumerate() {
            self.write(chunk, to, index * STAGED_BYTES)?;
        }
        self.write_part_of_word(rest, to, words.len())
    }

    pub fn download(&self, from: &Memory, to: &mut [u8]) -> Result<()> {
        self.driver.tally.count(Event::Download);
        let prefetched = lock(&from.prefetched).take();
        match prefetched.filter(|copy| copy.len() >= to.len()) {
            Some(copy) => self.read_fetched(&copy, to)?,
            None => self.read(from, 0, to)?,
        }
        self.judge()
    }

    pub fn prefetch(&self, from: &Memory, size: usize) -> Result<()> {
        if size > 0 {
            *lock(&from.prefetched) = Some(Box::new(self.fetch(from, 0, size)?));
        }
        Ok(())
    }

    pub fn copy(&self, from: &Memory, to: &Memory, size: usize) -> Result<()> {
        if from.buffer == to.buffer {
            return Ok(());
        }
        let words = if size == to.len() { size.next_multiple_of(WORD) } else { size / WORD * WORD };
        self.copy_words(from, 0, to, words)?;
        let rest = &mut [0; WORD][..size.saturating_sub(words)];
        self.read(from, words, rest)?;
        self.write_part_of_word(rest, to, words)
    }

    /// Ends this thread's run.
    pub fn finish(&self) -> Result<()> {
        self.downloads.end_run();
        self.drain().and(self.judge())
    }

    /// Submits all that is recorded, and waits for it.
    pub fn drain(&self) -> Result<()> {
        let mut batch = lock(&self.batch);
        self.submit(&mut batch)?;
        let (Some(running), submissions) = (batch.running.clone(), batch.submissions) else {
            return Ok(());
        };
        batch.staged = 0;
        // Other threads go on recording meanwhile.
        drop(batch);
        self.driver.tally.count(Event::Wait);
        self.driver.wait(Some(running))?;
        let mut batch = lock(&self.batch);
        if batch.submissions == submissions {
            batch.running = None;
        }
        Ok(())
    }

    fn record(&self, batch: &mut Batch, command: Command) -> Result<()> {
        batch.commands.push(command);
        if batch.commands.len() < BATCH_COMMANDS { Ok(()) } else { self.submit(batch) }
    }

    fn submit(&self, batch: &mut Batch) -> Result<()> {
        if batch.commands.is_empty() && !batch.has_uploads {
            return self.driver.check();
        }
        self.driver.queue.write_buffer(&self.parameters, 0, &batch.parameters);
        let mut encoder = self.driver.device.create_command_encoder(&Default::default());
        let mut pass = None;
        for command in batch.commands.drain(..) {
            match command {
                Command::Dispatch { pipeline, bindings, groups: [x, y] } => {
                    let pass = pass.get_or_insert_with(|| {
                        encoder.begin_compute_pass(&Default::default()).forget_lifetime()
                    });
                    pass.set_pipeline(&pipeline);
                    pass.set_bind_group(0, &bindings, &[]);
                    pass.dispatch_workgroups(x, y, 1);
                }
                Command::Copy { from, start, to, size } => {
                    pass = None;
                    encoder.copy_buffer_to_buffer(&from, start, &to, 0, size);
                }
            }
        }
        drop(pass);
        batch.running = self.driver.queue.submit([encoder.finish()]);
        batch.parameters.clear();
        batch.has_uploads = false;
        batch.submissions += 1;
        self.driver.tally.count(Event::Submission);
        if batch.running.is_none() {
            self.driver.wait(None)?;
            bail!(Internal, "the GPU's driver refused a batch of work");
        }
        self.driver.check()
    }

    fn write(&self, words: &[u8], to: &Memory, start: usize) -> Result<()> {
        if lock(&self.batch).staged + words.len() > STAGED_BYTES {
            self.drain()?;
        }
        let mut batch = lock(&self.batch);
        // The write would overtake these, which may use the buffer as its last holder left it.
        if !batch.commands.is_empty() {
            self.submit(&mut batch)?;
        }
        batch.has_uploads = true;
        batch.staged += words.len();
        self.driver.attempt(|_| self.driver.queue.write_buffer(&to.buffer, start as u64, words))
    }

    /// The rest of the word is kept if it is in use, which it is not when whole tensors move.
    fn write_part_of_word(&self, bytes: &[u8], to: &Memory, start: usize) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let mut word = [0; WORD];
        if start + bytes.len() < to.len() {
            self.read(to, start, &mut word)?;
        }
        word[..bytes.len()].copy_from_slice(bytes);
        self.write(&word, to, start)
    }

    fn copy_words(&self, from: &Memory, start: usize, to: &Memory, size: usize) -> Result<()> {
        let (from, to) = (from.buffer.clone(), to.buffer.clone());
        let command = Command::Copy { from, start: start as u64, to, size: size as u64 };
        self.record(&mut lock(&self.batch), command)
    }

    /// Queues a copy into memory that the host can read.
    fn fetch(&self, from: &Memory, start: usize, size: usize) -> Result<Memory> {
        let copy = self.downloads.take(size.next_multiple_of(WORD))?;
        self.copy_words(from, start, &copy, copy.len())?;
        Ok(copy)
    }

    fn read(&self, from: &Memory, start: usize, to: &mut [u8]) -> Result<()> {
        if to.is_empty() {
            return Ok(());
        }
        self.read_fetched(&self.fetch(from, start, to.len())?, to)
    }

    fn read_fetched(&self, copy: &Memory, to: &mut [u8]) -> Result<()> {
        self.drain()?;
        let (sender, mapping) = mpsc::channel();
        let range = ..copy.len() as u64;
        copy.buffer.map_async(wgpu::MapMode::Read, range, move |done| _ = sender.send(done));
        let is_mapped = loop {
            self.driver.poll(wgpu::PollType::Poll)?;
            // Another thread's poll may have taken the callback, and not called it yet.
            match mapping.recv_timeout(Duration::from_millis(1)) {
                Err(RecvTimeoutError::Timeout) => {}
                outcome => break matches!(outcome, Ok(Ok(()))),
            }
        };
        let view = is_mapped.then(|| copy.buffer.get_mapped_range(range).ok()).flatten();
        let view = view.ok_or_else(|| status!(Unavailable, "cannot read the GPU's memory"))?;
        to.copy_from_slice(&view[..to.len()]);
        drop(view);
        copy.buffer.unmap();
        Ok(())
    }

    /// Reports the first of this thread's verdicts that is bad.
    fn judge(&self) -> Result<()> {
        let Some(checks) = lock(&self.checks).remove(&thread::current().id()) else {
            return Ok(());
        };
        checks.into_iter().try_for_each(|Check { verdict, judge }| {
            let mut words = Verdict::default();
            self.read_fetched(&verdict, bytemuck::bytes_of_mut(&mut words))?;
            judge(words)
        })
    }
}
