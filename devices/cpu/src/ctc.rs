//! Decoding the scores of connectionist temporal classification into labels.

use foldhash::HashMap;
use tenon_abi::{Call, DType, Node, Registrar, Result, Tensor, ensure};
use tenon_geometry::axis;

use crate::args::{int_tensor, prepared, size, vector};
use crate::numeric::{cast, dims};

/// Labels, and their score.
type Path = (Vec<usize>, f64);

/// A search takes time in proportion to its square.
const MAX_BEAM_WIDTH: usize = 1 << 14;

pub fn register(registrar: &mut Registrar) {
    let greedy_attrs = |node: &Node| Ok((node.attr("merge_repeated")?, node.attr("blank_index")?));
    prepared(registrar, "CTCGreedyDecoder", greedy_attrs, |call, &(merges, blank)| {
        decode(call, |frames, classes| Ok(vec![greedy(frames, axis(blank, classes)?, merges)]))
    });
    let beam_attrs = |node: &Node| {
        let width = node.attr("beam_width")?;
        ensure!(width <= MAX_BEAM_WIDTH, "beam_width is over the limit of {MAX_BEAM_WIDTH}");
        Ok((node.attr::<bool>("merge_repeated")?, width))
    };
    prepared(registrar, "CTCBeamSearchDecoder", beam_attrs, |call, &(merges, width)| {
        decode(call, |frames, _| {
            let mut search = Search::new(width);
            frames.iter().for_each(|frame| search.step(frame));
            Ok(search.beam.iter().map(|&prefix| search.path(prefix, merges)).collect())
        })
    });
}

/// Asks for the best paths through each example's frames, and sets the outputs.
fn decode(call: &mut Call, best: impl Fn(&[&[f64]], usize) -> Result<Vec<Path>>) -> Result<()> {
    let [scores, lengths] = call.take_inputs()?;
    let ([time, batch, classes], count) = (dims("the inputs", &scores)?, call.output_count() / 3);
    let lengths = vector("sequence_length", &lengths)?;
    ensure!(!scores.is_empty(), "cannot decode the empty shape {:?}", scores.shape());
    ensure!(lengths.len() == batch, "sequence_length must have {batch} entries");
    let wide = cast(&**call, &scores, DType::F64)?;
    let frames = wide.as_slice::<f64>()?.chunks(classes);
    let mut examples = Vec::new();
    for (example, &len) in lengths.iter().enumerate() {
        let len = size("a length", len)?;
        ensure!(len <= time, "the length {len} is over the inputs' {time}");
        let paths =
            best(&Vec::from_iter(frames.clone().skip(example).step_by(batch).take(len)), classes)?;
        ensure!(paths.len() >= count, "there are {} paths, not {count}", paths.len());
        examples.push(paths);
    }

    for path in 0..count {
        let rows = || examples.iter().map(|paths| &paths[path].0);
        let (total, longest) =
            (rows().map(Vec::len).sum(), rows().map(Vec::len).max().unwrap_or(0));
        let places = rows().zip(0..).flat_map(|(labels, row)| {
            (0..labels.len() as i64).flat_map(move |column| [row, column])
        });
        call.set_output(path, int_tensor(call, DType::I64, &[total, 2], places)?)?;
        let labels = rows().flatten().map(|&label| label as i64);
        call.set_output(count + path, int_tensor(call, DType::I64, &[total], labels)?)?;
        call.set_output(2 * count + path, Tensor::vector(&[batch as i64, longest as i64]))?;
    }
    let totals =
        Vec::from_iter(examples.iter().flat_map(|paths| &paths[..count]).map(|path| path.1));
    call.set_output(
        3 * count,
        cast(&**call, &Tensor::from_slice(&[batch, count], &totals)?, scores.dtype())?,
    )
}

fn greedy(frames: &[&[f64]], blank: usize, merges: bool) -> Path {
    let first_best = |frame: &[f64]| {
        (0..frame.len())
            .fold(0, |best, label| if frame[label] > frame[best] { label } else { best })
    };
    let mut labels: Vec<usize> = frames.iter().map(|frame| first_best(frame)).collect();
    let total: f64 = frames.iter().zip(&labels).map(|(frame, &label)| frame[label]).sum();
    if merges {
        labels.dedup();
    }
    labels.retain(|&label| label != blank);
    (labels, -total)
}

const NEVER: f64 = f64::NEG_INFINITY;

fn log_sum(a: f64, b: f64) -> f64 {
    if a.min(b) == NEVER { a.max(b) } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

/// The log probabilities that the frames so far spell a prefix, by what the last frame is.
#[derive(Clone, Copy)]
struct Odds {
    blank: f64,
    label: f64,
    total: f64,
}

const IMPOSSIBLE: Odds = Odds { blank: NEVER, label: NEVER, total: NEVER };

/// A sequence of labels: an earlier one and one label more. The first is empty.
#[derive(Clone, Copy)]
struct Prefix {
    parent: usize,
    label: Option<usize>,
    before: Odds,
    now: Odds,
}

impl Prefix {
    /// The odds that `label` can build on: to repeat one takes a blank in between.
    fn followed_by(&self, label: usize) -> f64 {
        if self.label == Some(label) { self.before.blank } else { self.before.total }
    }
}

struct Search {
    width: usize,
    prefixes: Vec<Prefix>,
    children: HashMap<(usize, usize), usize>,
    /// The likeliest prefixes, best first. The odds of all others are impossible.
    beam: Vec<usize>,
}

impl Search {
    fn new(width: usize) -> Self {
        let now = Odds { blank: 0.0, label: NEVER, total: 0.0 };
        let prefixes = vec![Prefix { parent: 0, label: None, before: IMPOSSIBLE, now }];
        Self { width, prefixes, children: HashMap::default(), beam: vec![0] }
    }

    fn admits(&self, total: f64) -> bool {
        let worst = self.beam.get(self.width - 1);
        total > worst.map_or(NEVER, |&worst| self.prefixes[worst].now.total)
    }

    fn enter(&mut self, prefix: usize) {
        let total = |prefix: usize| self.prefixes[prefix].now.total;
        self.beam.insert(self.beam.partition_point(|&other| total(other) >= total(prefix)), prefix);
        if self.beam.len() > self.width
            && let Some(dropped) = self.beam.pop()
        {
            self.prefixes[dropped].now = IMPOSSIBLE;
        }
    }

    /// Takes in a frame of scores, whose last is the blank's.
    fn step(&mut self, frame: &[f64]) {
        let scale = frame.iter().copied().fold(NEVER, log_sum);
        let (blank, beam) = (frame.len() - 1, std::mem::take(&mut self.beam));
        beam.iter().for_each(|&prefix| self.prefixes[prefix].before = self.prefixes[prefix].now);
        for &index in &beam {
            let prefix = self.prefixes[index];
            let (parent, mut now) = (self.prefixes[prefix.parent], prefix.now);
            if let Some(label) = prefix.label {
                let grown =
                    if parent.now.total == NEVER { NEVER } else { parent.followed_by(label) };
                now.label = log_sum(now.label, grown) + frame[label] - scale;
            }
            now.blank = prefix.before.total + frame[blank] - scale;
            self.prefixes[index].now = Odds { total: log_sum(now.blank, now.label), ..now };
            self.enter(index);
        }
        for parent in beam {
            if self.admits(self.prefixes[parent].before.total) {
                (0..blank).for_each(|label| self.extend(parent, label, frame[label] - scale));
            }
        }
    }

    fn extend(&mut self, parent: usize, label: usize, score: f64) {
        let total = self.prefixes[parent].followed_by(label) + score;
        let child = self.children.get(&(parent, label)).copied();
        if child.is_some_and(|child| self.prefixes[child].now.total != NEVER) {
            return;
        }
        if !self.admits(total) {
            child.into_iter().for_each(|child| self.prefixes[child].before = IMPOSSIBLE);
            return;
        }
        let child = child.unwrap_or_else(|| {
            self.children.insert((parent, label), self.prefixes.len());
            self.prefixes.push(Prefix {
                parent,
                label: Some(label),
                before: IMPOSSIBLE,
                now: IMPOSSIBLE,
            });
            self.prefixes.len() - 1
        });
        self.prefixes[child].now = Odds { blank: NEVER, label: total, total };
        self.enter(child);
    }

    fn path(&self, prefix: usize, merges: bool) -> Path {
        let last = &self.prefixes[prefix];
        let ancestors =
            std::iter::successors(Some(last), |prefix| Some(&self.prefixes[prefix.parent]));
        let mut labels: Vec<usize> = ancestors.map_while(|prefix| prefix.label).collect();
        labels.reverse();
        if merges {
            labels.dedup();
        }
        (labels, last.now.total)
    }
}
