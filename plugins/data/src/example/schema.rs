//! The features that a node asks for, and how their columns become its outputs.

use tenon_abi::{
    Bytes, Context, DType, Dim, Infer, Node, PartialShape, Result, Shape, Tensor, bail, ensure,
};

use super::columns::{self, Column, Source, about};
use crate::moves::{self, Mover};
use crate::partition::{longest, positions_in_rows};
use crate::shapes::ANY;
use crate::tensors::{collect, index_vector, quoted, rows};

pub struct Schema {
    features: Group,
    source: Source,
    lists: Group,
    /// Whether the lengths of dense lists are among the outputs.
    has_lengths: bool,
}

/// Features in the order of their keys: sparse, dense, ragged.
struct Group {
    sparse: Vec<DType>,
    dense: Vec<Dense>,
    /// The types of the values and of the splits.
    ragged: Vec<(DType, DType)>,
}

struct Dense {
    dtype: DType,
    /// Whether an example holds any number of items, as against one.
    repeats: bool,
    item: Shape,
}

impl Dense {
    fn new(dtype: DType, shape: &PartialShape) -> Result<Self> {
        let repeats = shape.dims().and_then(<[Dim]>::first).is_some_and(|dim| dim.size().is_none());
        let item = shape
            .dims()
            .and_then(|dims| dims[usize::from(repeats)..].iter().map(|d| d.size()).collect());
        let Some(item): Option<Shape> = item else {
            bail!(
                InvalidArgument,
                "only a dense feature's first dimension may be unknown, not {shape:?}"
            );
        };
        Shape::count(&item).map(|_| Self { dtype, repeats, item })
    }

    fn item_len(&self) -> usize {
        self.item.iter().product()
    }
}

impl Group {
    fn of(node: &Node, prefix: &str, dense_types: &str, sparse_counts: &[&str]) -> Result<Self> {
        let types =
            |name: &str| node.attr::<Vec<DType>>(&format!("{prefix}{name}")).unwrap_or_default();
        let (sparse, values, splits) =
            (types("sparse_types"), types("ragged_value_types"), types("ragged_split_types"));
        let dtypes: Vec<DType> = node.attr(dense_types).unwrap_or_default();
        let shapes: Vec<PartialShape> =
            node.attr(&format!("{prefix}dense_shapes")).unwrap_or_default();
        let count = sparse_counts.iter().find_map(|name| node.attr(name).ok()).unwrap_or(0_usize);
        let agree =
            count == sparse.len() && dtypes.len() == shapes.len() && values.len() == splits.len();
        ensure!(agree, "the attributes disagree on how many {prefix}features there are");
        let dense = dtypes.into_iter().zip(&shapes).map(|(dtype, shape)| Dense::new(dtype, shape));
        Ok(Self {
            sparse,
            dense: dense.collect::<Result<_>>()?,
            ragged: values.into_iter().zip(splits).collect(),
        })
    }

    fn dtypes(&self) -> impl Iterator<Item = DType> {
        let (dense, ragged) = (self.dense.iter().map(|d| d.dtype), self.ragged.iter().map(|r| r.0));
        self.sparse.iter().copied().chain(dense).chain(ragged)
    }
}

impl Schema {
    pub fn of(node: &Node) -> Result<Self> {
        let source =
            if node.op().contains("Sequence") { Source::Context } else { Source::Features };
        let features = if source == Source::Context {
            Group::of(node, "context_", "Tcontext_dense", &["Ncontext_sparse"])?
        } else {
            Group::of(node, "", "Tdense", &["Nsparse", "num_sparse"])?
        };
        let lists = Group::of(
            node,
            "feature_list_",
            "feature_list_dense_types",
            &["Nfeature_list_sparse"],
        )?;
        for (name, group) in
            [("Ndense", &features), ("Ncontext_dense", &features), ("Nfeature_list_dense", &lists)]
        {
            let len = group.dense.len();
            ensure!(
                node.attr(name).unwrap_or(len) == len,
                "{name} must be {len}, as many as the types"
            );
        }
        ensure!(
            lists.dense.iter().all(|dense| !dense.repeats),
            "a dense list's shape must be known"
        );
        Ok(Self { features, source, lists, has_lengths: !node.op().contains("Single") })
    }

    pub fn len(&self) -> usize {
        self.features.dtypes().chain(self.lists.dtypes()).count()
    }

    pub fn defaults(&self) -> usize {
        self.features.dense.len()
    }

    /// `optional` holds the keys of the dense lists that may be missing, or a flag for each.
    pub fn parse(
        &self,
        context: &dyn Context,
        serialized: &Tensor,
        keys: &[&Bytes],
        defaults: &[Tensor],
        optional: &Tensor,
    ) -> Result<Vec<Tensor>> {
        let kinds = self
            .features
            .dtypes()
            .map(|t| (t, self.source))
            .chain(self.lists.dtypes().map(|t| (t, Source::Lists)));
        let mut columns: Vec<_> =
            kinds.zip(keys).map(|((t, source), key)| Column::new(key, t, source)).collect();
        columns::fill(&mut columns, serialized.as_slice()?)?;
        let (batch, mut outputs) = (serialized.shape(), Vec::new());
        let mut columns = columns.into_iter();

        outputs.extend(sparse(
            context,
            columns.by_ref().take(self.features.sparse.len()),
            batch,
            false,
        )?);

        for ((dense, default), column) in self.features.dense.iter().zip(defaults).zip(&mut columns)
        {
            outputs.push(dense_feature(context, column, dense, default, batch)?);
        }
        outputs.extend(ragged(context, &self.features.ragged, &mut columns, false)?);

        outputs.extend(sparse(
            context,
            columns.by_ref().take(self.lists.sparse.len()),
            batch,
            true,
        )?);
        let mut lengths = Vec::new();
        for ((index, dense), column) in self.lists.dense.iter().enumerate().zip(&mut columns) {
            let may_be_missing = match optional.as_slice::<bool>() {
                Ok(flags) => flags.get(index) == Some(&true),
                Err(_) => optional.as_slice()?.contains(column.key),
            };
            lengths.push(collect(batch, rows(&column.examples).map(|steps| steps.len() as i64))?);
            outputs.push(dense_list(context, column, dense, may_be_missing, batch)?);
        }
        outputs.extend(lengths.into_iter().filter(|_| self.has_lengths));
        outputs.extend(ragged(context, &self.lists.ragged, &mut columns, true)?);
        Ok(outputs)
    }
}

/// The shapes of the outputs, in the order that [`Schema::parse`] gives them.
pub fn shapes(op: &mut Infer) -> Result<()> {
    let (schema, Some(batch)) = (Schema::of(op.node)?, op.dims(0)) else { return Ok(()) };
    let mut shapes: Vec<Vec<Dim>> = Vec::new();
    for (group, steps) in [(&schema.features, 0), (&schema.lists, 1)] {
        let rank = Dim::from(batch.len() + steps + 1);
        for shape in [vec![ANY, rank], vec![ANY], vec![rank]] {
            shapes.extend(vec![shape; group.sparse.len()]);
        }
        for dense in &group.dense {
            let outer = batch.iter().copied().chain((dense.repeats || steps == 1).then_some(ANY));
            shapes.push(outer.chain(dense.item.iter().map(|&dim| dim.into())).collect());
        }
        shapes.extend(vec![
            batch.to_vec();
            steps * usize::from(schema.has_lengths) * group.dense.len()
        ]);
        shapes.extend(vec![vec![ANY]; (2 + steps) * group.ragged.len()]);
    }
    op.outputs
        .iter_mut()
        .zip(shapes)
        .for_each(|(output, dims)| output.shape = dims.into_iter().collect());
    Ok(())
}

/// All the indices, then all the values, then all the shapes.
fn sparse<'a>(
    context: &dyn Context,
    columns: impl Iterator<Item = Column<'a>>,
    batch: &[usize],
    are_lists: bool,
) -> Result<Vec<Tensor>> {
    let mut outputs: [Vec<Tensor>; 3] = Default::default();
    for column in columns {
        let nested = [&column.examples[..], &column.rows];
        let (mut indices, mut shape) =
            positions_in_rows(context, &nested[usize::from(!are_lists)..])?;
        if batch.is_empty() {
            // A single example's tensors have no batch dimension.
            let rank = shape.len() - 1;
            let inner =
                indices.as_slice::<i64>()?.chunks_exact(rank + 1).flat_map(|entry| &entry[1..]);
            (indices, shape) =
                (collect(&[indices.shape()[0], rank], inner.copied())?, shape.view(1, &[rank])?);
        }
        outputs
            .iter_mut()
            .zip([indices, column.values(context)?, shape])
            .for_each(|(all, one)| all.push(one));
    }
    Ok(outputs.concat())
}

/// All the values, then all the outer splits, then for lists all the inner splits.
fn ragged<'a>(
    context: &dyn Context,
    types: &[(DType, DType)],
    columns: impl Iterator<Item = Column<'a>>,
    are_lists: bool,
) -> Result<Vec<Tensor>> {
    let [mut values, mut outer, mut inner]: [Vec<Tensor>; 3] = Default::default();
    for (&(_, splits_type), column) in types.iter().zip(columns) {
        values.push(column.values(context)?);
        if are_lists {
            outer.push(index_vector(splits_type, &column.examples)?);
        }
        inner.push(index_vector(splits_type, &column.rows)?);
    }
    Ok([values, outer, inner].concat())
}

fn dense_feature(
    context: &dyn Context,
    column: Column,
    dense: &Dense,
    default: &Tensor,
    batch: &[usize],
) -> Result<Tensor> {
    let (key, len) = (column.key, dense.item_len());
    let fits = if dense.repeats {
        default.len() == 1
    } else {
        default.is_empty() || *default.shape() == *dense.item
    };
    ensure!(fits, "the default of {} cannot have the shape {:?}", quoted(key), default.shape());
    for (example, (row, &present)) in rows(&column.rows).zip(&column.present).enumerate() {
        let (count, item) = (row.len(), &dense.item);
        if dense.repeats || present {
            let fits = if dense.repeats { count.is_multiple_of(len) } else { count == len };
            ensure!(
                fits,
                "{} has {count} values, which do not fit the shape {item:?}",
                about(key, example)
            );
        } else {
            ensure!(!default.is_empty(), "{} is missing, and has no default", about(key, example));
        }
    }
    let items = dense.repeats.then(|| longest(&column.rows) / len.max(1));
    let shape = [batch, items.as_slice(), &dense.item].concat();
    padded(context, &column.values(context)?, &column.rows, default, &shape)
}

fn dense_list(
    context: &dyn Context,
    column: Column,
    dense: &Dense,
    may_be_missing: bool,
    batch: &[usize],
) -> Result<Tensor> {
    for (example, (steps, &present)) in rows(&column.examples).zip(&column.present).enumerate() {
        let which = || about(column.key, example);
        ensure!(
            present || may_be_missing,
            "{} is missing; give it, if only as an empty list",
            which()
        );
        let fit =
            rows(&column.rows[steps.start..=steps.end]).all(|step| step.len() == dense.item_len());
        ensure!(fit, "{} has a step that does not fit the shape {:?}", which(), dense.item);
    }
    let splits: Vec<usize> = column.examples.iter().map(|&step| column.rows[step]).collect();
    let shape = [batch, &[longest(&column.examples)], &dense.item].concat();
    padded(context, &column.values(context)?, &splits, &Tensor::zeros(dense.dtype, &[])?, &shape)
}

/// Each example's values at the start of its row, over a background of `default`.
fn padded(
    context: &dyn Context,
    values: &Tensor,
    splits: &[usize],
    default: &Tensor,
    shape: &[usize],
) -> Result<Tensor> {
    if values.len() == Shape::count(shape)? {
        return values.clone().reshaped(shape);
    }
    let mut tensor = moves::repeated(context, default, shape)?;
    let width = tensor.len() / (splits.len() - 1);
    let mut mover = Mover::new(values, &mut tensor)?;
    rows(splits)
        .enumerate()
        .for_each(|(example, row)| mover.copy(row.start, example * width, row.len()));
    Ok(tensor)
}
