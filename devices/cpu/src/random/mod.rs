//! Random numbers: the very ones that TensorFlow draws from the same seeds.

mod distribution;
mod philox;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};

use tenon_abi::{
    CPU, Call, DType, KernelDef, Node, Object, Prepare, Registrar, Result, Tensor, bail, ensure,
};
use tenon_geometry::View;

use self::distribution::Distribution;
use self::philox::Philox;
use crate::args;
use crate::cell::{Cell, for_cells};
use crate::numeric::{cast, compute, dims, filled, integer, kernels};

/// TensorFlow sets aside so many blocks of a stream for each number that it draws.
const RESERVED: u64 = 256;
/// Whole blocks of four.
const DRAWS_PER_TASK: usize = 1 << 14;
/// Its numbers for the algorithms `PHILOX` and `AUTO_SELECT`.
const ALGORITHMS: [i64; 2] = [1, 3];

pub fn register(registrar: &mut Registrar) {
    let families = [
        (Distribution::Uniform, "RandomUniform StatelessRandomUniform StatelessRandomUniformV2"),
        (
            Distribution::Normal,
            "RandomStandardNormal StatelessRandomNormal StatelessRandomNormalV2",
        ),
        (
            Distribution::Truncated,
            "TruncatedNormal StatelessTruncatedNormal StatelessTruncatedNormalV2",
        ),
        (
            Distribution::Between,
            "RandomUniformInt StatelessRandomUniformInt StatelessRandomUniformIntV2",
        ),
        (Distribution::Bits, "StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2"),
    ];
    for (distribution, ops) in families {
        drawing(registrar, ops, move |call, source, dtype| {
            let [shape] = call.take_inputs()?;
            dims::<1>("the shape", &shape)?;
            let shape = args::shape_of(&shape)?;
            let philox = source
                .reserve(call, (shape.iter().product::<usize>() as u64).wrapping_mul(RESERVED))?;
            let bounds = call.take_rest();
            distribution.draw(&**call, philox, dtype, &shape, bounds)
        });
    }
    drawing(registrar, "RandomShuffle StatelessShuffle", shuffle);
    drawing(registrar, "Multinomial StatelessMultinomial", multinomial);
    kernels(registrar, "StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg", |_| {
        compute(|_, [seed]| {
            let Philox { key, counter } = Philox::scrambled(pair("the seed", &seed)?);
            let counter = [counter as u64, (counter >> 64) as u64];
            Ok([Tensor::vector(&[key]), Tensor::vector(&counter), Tensor::scalar(ALGORITHMS[0])])
        })
    });
    kernels(registrar, "StatelessRandomGetAlg", |_| {
        compute(|_, []| Ok([Tensor::scalar(ALGORITHMS[0])]))
    });
    args::plain(registrar, "RngReadAndSkip", read_and_skip);
}

/// Registers ops with one output, which `draw` makes given its type.
fn drawing(
    registrar: &mut Registrar,
    ops: &str,
    draw: impl Fn(&mut Call, &Source, DType) -> Result<Tensor> + Copy + Send + Sync + 'static,
) {
    for op in ops.split_whitespace() {
        registrar.kernel(KernelDef::new(op, CPU), move |node| {
            let (source, dtype) = (Source::of(node)?, node.outputs[0].dtype);
            Ok(move |call: &mut Call| {
                let drawn = draw(call, &source, dtype)?;
                call.set_output(0, cast(&**call, &drawn, dtype)?)
            })
        });
    }
}

/// Where an op's generator comes from.
enum Source {
    /// The node's own, with an `AtomicU64` of how many blocks earlier runs have taken.
    Stream(Philox, Object),
    /// An input of two integers.
    Seed,
    /// The inputs `key`, `counter` and `alg`.
    Key,
}

impl Source {
    fn of(prepare: &Prepare) -> Result<Self> {
        let node = prepare.node;
        if node.op().starts_with("Stateless") {
            return Ok(if node.attrs.find("Tseed").is_some() { Self::Seed } else { Self::Key });
        }
        // A node that the host has named for the session draws from one stream in all its plans.
        let taken = match (node.attr::<String>("_stream"), Object::new(AtomicU64::new(0))) {
            (Ok(name), fresh) => prepare.resource(&format!("stream:{name}"), fresh),
            (_, fresh) => fresh,
        };
        Ok(Self::Stream(seeded(node)?, taken))
    }

    /// A generator with so many blocks to itself. This takes the inputs that it needs.
    fn reserve(&self, call: &mut Call, blocks: u64) -> Result<Philox> {
        match self {
            Self::Stream(first, taken) => {
                Ok(first.skipped(taken.get::<AtomicU64>()?.fetch_add(blocks, Ordering::Relaxed)))
            }
            Self::Seed => Ok(Philox::scrambled(pair("the seed", &call.take_inputs::<1>()?[0])?)),
            Self::Key => {
                let [key, counter, algorithm] = call.take_inputs()?;
                require_philox(&algorithm)?;
                dims::<1>("the key", &key).and(dims::<1>("the counter", &counter))?;
                let (&[key], &[low, high, ..]) =
                    (key.as_slice::<u64>()?, counter.as_slice::<u64>()?)
                else {
                    bail!(InvalidArgument, "the key must be one number, and the counter two");
                };
                Ok(Philox { key, counter: u128::from(high) << 64 | u128::from(low) })
            }
        }
    }
}

/// The generator of a node's `seed` and `seed2`, or a random one if both are zero.
fn seeded(node: &Node) -> Result<Philox> {
    let [key, stream] = match [node.attr::<i64>("seed")?, node.attr("seed2")?] {
        [0, 0] => [0, 1].map(|index| RandomState::new().hash_one(index)),
        seeds => seeds.map(|seed| seed as u64),
    };
    Ok(Philox { key, counter: u128::from(stream) << 64 })
}

/// The words of a node's generator, one at a time.
pub fn seeded_words(node: &Node) -> Result<impl Iterator<Item = u32> + Send + use<>> {
    seeded(node).map(|philox| (0..).flat_map(move |block| philox.skipped(block).block()))
}

fn require_philox(algorithm: &Tensor) -> Result<()> {
    let algorithm = args::scalar_int("alg", algorithm)?;
    ensure!(
        ALGORITHMS.contains(&algorithm),
        "the algorithm {algorithm} is not supported; use 1, Philox"
    );
    Ok(())
}

/// The bits of each of some integers, with their signs extended.
fn words(integers: &Tensor) -> Result<Vec<u64>> {
    match integers.dtype() {
        DType::U64 => Ok(integers.as_slice()?.to_vec()),
        _ => Ok(integers.to_i64s()?.into_iter().map(|value| value as u64).collect()),
    }
}

fn pair(what: &str, integers: &Tensor) -> Result<[u64; 2]> {
    ensure!(integers.shape() == [2], "{what} must have the shape [2], not {:?}", integers.shape());
    words(integers).map(|words| [words[0], words[1]])
}

fn shuffle(call: &mut Call, source: &Source, _: DType) -> Result<Tensor> {
    let [x] = call.take_inputs()?;
    let count = if x.len() > 1 { x.shape()[0] } else { 1 };
    let philox = source.reserve(call, (count as u64 - 1).div_ceil(4))?;
    if count == 1 {
        return Ok(x);
    }
    // Drawn beforehand, so that the swaps' cache misses overlap.
    let steps = filled(&**call, &[count - 1], |steps: &mut [u32]| {
        call.parallel_chunks(steps, DRAWS_PER_TASK, |start, steps| {
            for (steps, first) in steps.chunks_mut(4).zip((start..).step_by(4)) {
                let words = philox.skipped(first as u64 / 4).block();
                for ((step, word), index) in steps.iter_mut().zip(words).zip(first..) {
                    *step = u32::try_from(count - index).map_or(word, |left| word % left);
                }
            }
            Ok(())
        })
    })?;
    if x.len() == count {
        let mut y = call.allocate(x.dtype(), x.shape())?;
        crate::copy::write(&**call, &mut y, &View::of(x.shape()), &x)?;
        for_cells!(y.dtype(), swap_cells)(&mut y, steps.as_slice()?)?;
        return Ok(y);
    }
    let mut order: Vec<usize> = (0..count).collect();
    swap_ahead(&mut order, steps.as_slice()?);
    crate::array::gather::take(&**call, &x, 0, &order)
}

fn swap_cells<C: Cell>(x: &mut Tensor, steps: &[u32]) -> Result<()> {
    C::of_mut(x).map(|cells| swap_ahead(cells, steps))
}

/// Swaps each item in turn with the one that is so many steps ahead.
fn swap_ahead<T>(items: &mut [T], steps: &[u32]) {
    steps.iter().enumerate().for_each(|(index, &step)| items.swap(index, index + step as usize));
}

fn multinomial(call: &mut Call, source: &Source, _: DType) -> Result<Tensor> {
    let [logits, samples] = call.take_inputs()?;
    let ([batch, classes], samples) =
        (dims("the logits", &logits)?, integer("num_samples", &samples)?);
    ensure!(classes > 0, "there must be at least one class");
    let numbers = (batch as u64).wrapping_mul(2 * samples.next_multiple_of(4) as u64);
    let philox = source.reserve(call, numbers.wrapping_mul(RESERVED))?;
    distribution::classes(&**call, philox, &cast(&**call, &logits, DType::F64)?, samples)
}

/// Gives a generator variable's state, and moves it past `delta` numbers.
fn read_and_skip(call: &mut Call) -> Result<()> {
    let [handle, algorithm, delta] = call.take_inputs()?;
    require_philox(&algorithm).and(dims::<0>("delta", &delta))?;
    let (blocks, mut old) = (delta.item::<u64>()?.wrapping_mul(RESERVED), [0; 3]);
    call.update_variable(&handle, |state| {
        let is_state = state.dtype() == DType::I64 && state.rank() == 1 && state.len() >= 3;
        ensure!(is_state, "a generator's state must be an initialised vector of three int64");
        let state = state.as_mut_slice::<i64>()?;
        old.copy_from_slice(&state[..3]);
        let (low, carry) = (state[0] as u64).overflowing_add(blocks);
        (state[0], state[1]) = (low as i64, state[1].wrapping_add(carry.into()));
        Ok(())
    })?;
    call.set_output(0, Tensor::vector(&old))
}
