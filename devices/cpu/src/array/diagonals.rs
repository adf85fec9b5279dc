//! Diagonals and bands.

use tenon_abi::{Call, Context, Node, Registrar, Result, Shape, Tensor, bail, ensure};
use tenon_geometry::{Axis, View};

use crate::args::{ints, joined, plain, prepared, require_scalar, scalar_int};
use crate::cell::{Cell, for_cells, task_len};
use crate::copy::{filled, read, write};
use crate::strided::copy;

pub fn register(registrar: &mut Registrar) {
    plain(registrar, "Diag", diag);
    plain(registrar, "DiagPart", diag_part);
    plain(registrar, "MatrixBandPart", band_part);
    for version in ["", "V2", "V3"] {
        prepared(registrar, &format!("MatrixDiag{version}"), Align::of, matrix_diag);
        prepared(registrar, &format!("MatrixDiagPart{version}"), Align::of, matrix_diag_part);
        prepared(registrar, &format!("MatrixSetDiag{version}"), Align::of, matrix_set_diag);
    }
}

/// The main diagonal of a square matrix.
fn main_diagonal(len: usize) -> View {
    View { offset: 0, axes: [Axis { len, stride: len as isize + 1 }].into_iter().collect() }
}

fn diag(call: &mut Call) -> Result<()> {
    let [x] = call.take_inputs()?;
    ensure!(x.rank() > 0, "the diagonal cannot be a scalar");
    let mut y = call.zeros(x.dtype(), &joined(&[x.shape(); 2]))?;
    write(&**call, &mut y, &main_diagonal(x.len()), &x)?;
    call.set_output(0, y)
}

fn diag_part(call: &mut Call) -> Result<()> {
    let [x] = call.take_inputs()?;
    let (rows, columns) = x.shape().split_at(x.rank() / 2);
    ensure!(
        rows == columns && x.rank() > 0,
        "the halves of the shape {:?} must be equal",
        x.shape()
    );
    call.set_output(0, read(&**call, &x, &main_diagonal(rows.iter().product()), rows)?)
}

/// The batch dimensions, the rows and the columns.
fn matrices(shape: &[usize]) -> Result<(&[usize], usize, usize)> {
    let Some((batch, &[rows, columns])) = shape.split_last_chunk() else {
        bail!(InvalidArgument, "expected matrices, but the shape is {shape:?}");
    };
    Ok((batch, rows, columns))
}

fn band_part(call: &mut Call) -> Result<()> {
    let [x, lower, upper] = call.take_inputs()?;
    let (_, rows, columns) = matrices(x.shape())?;
    let reach = |what, given, limit: usize| {
        let given = scalar_int(what, given)?;
        ensure!(given <= limit as i64, "{what} must be at most {limit}, not {given}");
        Ok(usize::try_from(given).unwrap_or(limit))
    };
    let (lower, upper) = (reach("num_lower", &lower, rows)?, reach("num_upper", &upper, columns)?);
    let mut y = call.allocate(x.dtype(), x.shape())?;
    if !y.is_empty() {
        for_cells!(x.dtype(), keep_band)(&**call, &x, [lower, upper], &mut y)?;
    }
    call.set_output(0, y)
}

fn keep_band<C: Cell>(
    context: &dyn Context,
    x: &Tensor,
    [lower, upper]: [usize; 2],
    y: &mut Tensor,
) -> Result<()> {
    let ((_, rows, columns), zero) = (matrices(x.shape())?, Tensor::zeros(x.dtype(), &[])?);
    let (x, zero) = (C::of(x)?, &C::of(&zero)?[0]);
    let task = task_len::<C>().next_multiple_of(columns);
    context.parallel_chunks(C::of_mut(y)?, task, |first, y| {
        let lines = y.chunks_mut(columns).zip(x[first..].chunks(columns));
        for ((y, x), row) in lines.zip((0..rows).cycle().skip(first / columns % rows)) {
            let end = columns.min(row + upper + 1);
            let start = row.saturating_sub(lower).min(end);
            y[..start].fill(zero.clone());
            y[start..end].clone_from_slice(&x[start..end]);
            y[end..].fill(zero.clone());
        }
        Ok(())
    })
}

/// Whether diagonals that are shorter than the longest are packed to the right.
struct Align {
    above: bool,
    below: bool,
}

impl Align {
    fn of(node: &Node) -> Result<Self> {
        let align: String = node.attr("align").unwrap_or_default();
        Ok(Self { above: align.starts_with("RIGHT"), below: align.ends_with("RIGHT") })
    }
}

/// The lowest and the highest diagonal named by the input `k`, which the first versions lack.
fn extremes(k: Option<&Tensor>) -> Result<(i64, i64)> {
    let Some(k) = k else { return Ok((0, 0)) };
    ensure!(
        matches!(k.shape(), [] | [1] | [2]),
        "k must be one number or two, not {:?}",
        k.shape()
    );
    let k = ints(k)?;
    let (lower, upper) = (k[0], k[k.len() - 1]);
    ensure!(lower <= upper, "the diagonals {k:?} are out of order");
    Ok((lower, upper))
}

/// Neighbouring diagonals of a batch of matrices, and how they are packed: highest first.
struct Band {
    batch: Shape,
    rows: usize,
    columns: usize,
    lower: i64,
    upper: i64,
}

impl Band {
    fn new(shape: &[usize], (lower, upper): (i64, i64)) -> Result<Self> {
        let (batch, rows, columns) = matrices(shape)?;
        let exists = |k: i64| k == 0 || (-(rows as i64) < k && k < columns as i64);
        ensure!(exists(lower) && exists(upper), "{shape:?} has no diagonals {lower} to {upper}");
        Ok(Self { batch: batch.into(), rows, columns, lower, upper })
    }

    fn len(&self, k: i64) -> usize {
        (self.rows as i64 + k.min(0)).min(self.columns as i64 - k.max(0)).max(0) as usize
    }

    fn count(&self) -> usize {
        (self.upper - self.lower + 1) as usize
    }

    fn longest(&self) -> usize {
        self.len(0.clamp(self.lower, self.upper))
    }

    fn packed_shape(&self) -> Shape {
        let count = Some(self.count()).filter(|&count| count > 1);
        joined(&[&self.batch, count.as_slice(), &[self.longest()]])
    }

    /// Where each diagonal lies in the matrices, and where in the packed form.
    fn places(&self, align: &Align) -> impl Iterator<Item = (View, View)> {
        let (batch, longest) = (self.batch.iter().product(), self.longest());
        (self.lower..=self.upper).take(batch * longest * self.count()).map(move |k| {
            let (len, row) = (self.len(k), (-k).max(0) as usize);
            let mut inside = View::of(&[batch, self.rows, self.columns]).pick(1, row);
            inside = inside.step(1, k.max(0) as usize, len, self.columns as isize + 1);
            let right = (k <= 0 && align.below) || (k >= 0 && align.above);
            let packed =
                View::of(&[batch, self.count(), longest]).pick(1, (self.upper - k) as usize);
            (inside, packed.narrow(1, if right { longest - len } else { 0 }, len))
        })
    }
}

/// The input `padding_value`, which is zero in the first versions.
fn padding(given: Option<&Tensor>, like: &Tensor) -> Result<Tensor> {
    let Some(given) = given else { return Tensor::zeros(like.dtype(), &[]) };
    require_scalar("padding_value", given)?;
    Ok(given.clone())
}

fn matrix_diag_part(call: &mut Call, align: &Align) -> Result<()> {
    let [x] = call.take_inputs()?;
    let rest = call.take_rest();
    let band = Band::new(x.shape(), extremes(rest.first())?)?;
    let mut y = filled(&**call, &band.packed_shape(), &padding(rest.get(1), &x)?)?;
    for (inside, packed) in band.places(align) {
        copy(&**call, (&mut y, &packed), (&x, &inside))?;
    }
    call.set_output(0, y)
}

fn matrix_set_diag(call: &mut Call, align: &Align) -> Result<()> {
    let [x, diagonals] = call.take_inputs()?;
    let band = Band::new(x.shape(), extremes(call.take_rest().first())?)?;
    set_band(call, x, &band, align, &diagonals)
}

fn set_band(
    call: &mut Call,
    mut y: Tensor,
    band: &Band,
    align: &Align,
    diagonals: &Tensor,
) -> Result<()> {
    let (expected, given) = (band.packed_shape(), diagonals.shape());
    ensure!(*expected == *given, "the diagonals must have the shape {expected:?}, not {given:?}");
    for (inside, packed) in band.places(align) {
        copy(&**call, (&mut y, &inside), (diagonals, &packed))?;
    }
    call.set_output(0, y)
}

fn matrix_diag(call: &mut Call, align: &Align) -> Result<()> {
    let [diagonals] = call.take_inputs()?;
    let (rest, given) = (call.take_rest(), diagonals.shape());
    let (lower, upper) = extremes(rest.first())?;
    let Some(batch) = given.len().checked_sub(if lower < upper { 2 } else { 1 }) else {
        bail!(InvalidArgument, "the shape {given:?} cannot hold the diagonals {lower} to {upper}");
    };
    let longest = given[given.len() - 1] as i64;
    let least = [longest.saturating_sub(upper.min(0)), longest.saturating_add(lower.max(0))];
    let side = |what, input| rest.get(input).map_or(Ok(-1), |side| scalar_int(what, side));
    let sides = match [side("num_rows", 1)?, side("num_cols", 2)?] {
        [-1, -1] => [least[0].max(least[1]); 2],
        [-1, columns] => [least[0], columns],
        [rows, -1] => [rows, least[1]],
        sides => sides,
    };
    let fits = sides[0] >= least[0] && sides[1] >= least[1];
    ensure!(fits, "the diagonals need matrices of at least {least:?}, not {sides:?}");
    let shape = joined(&[&given[..batch], &sides.map(|side| side as usize)]);
    let y = filled(&**call, &shape, &padding(rest.get(3), &diagonals)?)?;
    // Diagonals that fall outside the matrices are dropped.
    let [rows, columns] = sides.map(|side| side as usize);
    let band = Band { batch: given[..batch].into(), rows, columns, lower, upper };
    set_band(call, y, &band, align, &diagonals)
}
