//! Parsing serialized `Example`s and `SequenceExample`s into tensors.
//!
//! The six ops differ only in where they take their keys from, and in what they leave out.

mod columns;
mod schema;
mod wire;

use std::ops::Range;

use tenon_abi::{Bytes, Node, Result, Tensor, ensure};

use crate::define::{Kernel, Ops, kernel};
use crate::tensors::dims;
use schema::Schema;

const TYPES: &str = "list({float, int64, string}) >= 0";
const SPLIT_TYPES: &str = "list({int32, int64}) >= 0";

pub fn define(ops: &mut Ops) {
    define_examples(ops);
    define_sequences(ops);
}

fn define_examples(ops: &mut Ops) {
    let attrs = format!("sparse_types: {TYPES}; Tdense: {TYPES}; dense_shapes: list(shape) >= 0");
    let outputs = |count| {
        format!(
            "sparse_indices: {count} * int64, sparse_values: sparse_types, \
             sparse_shapes: {count} * int64, dense_values: Tdense"
        )
    };
    let definitions = [
        format!(
            "ParseExample(serialized: string, names: string, sparse_keys: Nsparse * string, \
             dense_keys: Ndense * string, dense_defaults: Tdense) -> ({}) \
             [Nsparse: int >= 0; Ndense: int >= 0; {attrs}]",
            outputs("Nsparse")
        ),
        format!(
            "ParseExampleV2(serialized: string, names: string, sparse_keys: string, \
             dense_keys: string, ragged_keys: string, dense_defaults: Tdense) \
             -> ({}, ragged_values: ragged_value_types, ragged_row_splits: ragged_split_types) \
             [num_sparse: int >= 0; {attrs}; ragged_value_types: {TYPES}; \
             ragged_split_types: {SPLIT_TYPES}]",
            outputs("num_sparse")
        ),
        format!(
            "ParseSingleExample(serialized: string, dense_defaults: Tdense) -> ({}) \
             [num_sparse: int >= 0; sparse_keys: list(string) >= 0; dense_keys: list(string) >= 0; \
             {attrs}]",
            outputs("num_sparse")
        ),
    ];
    definitions.iter().for_each(|definition| ops.pure(definition, schema::shapes, prepare));
}

fn define_sequences(ops: &mut Ops) {
    const CONTEXT: &str = "context_sparse_indices: Ncontext_sparse * int64, \
        context_sparse_values: context_sparse_types, context_sparse_shapes: Ncontext_sparse * int64, \
        context_dense_values: Tcontext_dense";
    const LISTS: &str = "feature_list_sparse_indices: Nfeature_list_sparse * int64, \
        feature_list_sparse_values: feature_list_sparse_types, \
        feature_list_sparse_shapes: Nfeature_list_sparse * int64, \
        feature_list_dense_values: feature_list_dense_types";
    const LENGTHS: &str = "feature_list_dense_lengths: Nfeature_list_dense * int64";
    const KEYS: &str = "list(string) >= 0";
    let attrs = format!(
        "Ncontext_sparse: int >= 0 = 0; Nfeature_list_sparse: int >= 0 = 0; \
         Nfeature_list_dense: int >= 0 = 0; context_sparse_types: {TYPES} = []; \
         Tcontext_dense: {TYPES} = []; context_dense_shapes: list(shape) >= 0 = []; \
         feature_list_sparse_types: {TYPES} = []; feature_list_dense_types: {TYPES} = []; \
         feature_list_dense_shapes: list(shape) >= 0 = []"
    );
    let definitions = [
        format!(
            "ParseSequenceExample(serialized: string, debug_name: string, \
             context_dense_defaults: Tcontext_dense) -> ({CONTEXT}, {LISTS}, {LENGTHS}) \
             [feature_list_dense_missing_assumed_empty: {KEYS}; context_sparse_keys: {KEYS}; \
             context_dense_keys: {KEYS}; feature_list_sparse_keys: {KEYS}; \
             feature_list_dense_keys: {KEYS}; Ncontext_dense: int >= 0 = 0; {attrs}]"
        ),
        format!(
            "ParseSequenceExampleV2(serialized: string, debug_name: string, \
             context_sparse_keys: string, context_dense_keys: string, context_ragged_keys: string, \
             feature_list_sparse_keys: string, feature_list_dense_keys: string, \
             feature_list_ragged_keys: string, feature_list_dense_missing_assumed_empty: bool, \
             context_dense_defaults: Tcontext_dense) \
             -> ({CONTEXT}, context_ragged_values: context_ragged_value_types, \
             context_ragged_row_splits: context_ragged_split_types, {LISTS}, {LENGTHS}, \
             feature_list_ragged_values: feature_list_ragged_value_types, \
             feature_list_ragged_outer_splits: feature_list_ragged_split_types, \
             feature_list_ragged_inner_splits: feature_list_ragged_split_types) \
             [{attrs}; context_ragged_value_types: {TYPES} = []; \
             context_ragged_split_types: {SPLIT_TYPES} = []; \
             feature_list_ragged_value_types: {TYPES} = []; \
             feature_list_ragged_split_types: {SPLIT_TYPES} = []]"
        ),
        format!(
            "ParseSingleSequenceExample(serialized: string, \
             feature_list_dense_missing_assumed_empty: string, \
             context_sparse_keys: Ncontext_sparse * string, context_dense_keys: Ncontext_dense * string, \
             feature_list_sparse_keys: Nfeature_list_sparse * string, \
             feature_list_dense_keys: Nfeature_list_dense * string, \
             context_dense_defaults: Tcontext_dense, debug_name: string) -> ({CONTEXT}, {LISTS}) \
             [Ncontext_dense: int >= 0 = 0; {attrs}]"
        ),
    ];
    definitions.iter().for_each(|definition| ops.pure(definition, schema::shapes, prepare));
}

/// Where an op finds its arguments.
struct Layout {
    /// The ranks that `serialized` may have.
    ranks: Range<usize>,
    key_inputs: Range<usize>,
    key_rank: usize,
    first_default: usize,
    /// The input that names the examples, for messages.
    names_input: Option<usize>,
    /// The input that says which dense lists may be missing, by key or by a flag for each.
    optional_input: Option<usize>,
}

impl Layout {
    fn of(op: &str, keys: usize, defaults: usize) -> Self {
        let (ranks, key_inputs, optional_input) = match op {
            "ParseExample" => (1..2, 2..2 + keys, None),
            "ParseExampleV2" => (0..2, 2..5, None),
            "ParseSingleExample" => (0..1, 1..1, None),
            "ParseSequenceExample" => (1..2, 2..2, None),
            "ParseSequenceExampleV2" => (0..2, 2..8, Some(8)),
            _ => (0..1, 2..2 + keys, Some(1)),
        };
        let first_default = key_inputs.end.max(optional_input.map_or(0, |input| input + 1));
        let names_input = match op {
            "ParseSingleExample" => None,
            "ParseSingleSequenceExample" => Some(first_default + defaults),
            _ => Some(1),
        };
        let key_rank = usize::from(op.ends_with("V2"));
        Self { ranks, key_inputs, key_rank, first_default, names_input, optional_input }
    }
}

fn prepare(node: &Node) -> Result<Kernel> {
    const KEY_ATTRS: [&str; 6] = [
        "sparse_keys",
        "dense_keys",
        "context_sparse_keys",
        "context_dense_keys",
        "feature_list_sparse_keys",
        "feature_list_dense_keys",
    ];
    let strings = |name| node.attr::<Vec<Bytes>>(name).unwrap_or_default();
    let fixed_keys: Vec<Bytes> = KEY_ATTRS.into_iter().flat_map(strings).collect();
    let fixed_optional = Tensor::vector(&strings("feature_list_dense_missing_assumed_empty"));
    let schema = Schema::of(node)?;
    let layout = Layout::of(node.op(), schema.len(), schema.defaults());
    kernel(move |call| {
        let inputs = &*call.take_rest();
        let (serialized, ranks) = (&inputs[0], &layout.ranks);

        ensure!(
            ranks.contains(&serialized.rank()),
            "serialized must be {}, not {:?}",
            ["a scalar", "a vector"][ranks.clone()].join(" or "),
            serialized.shape()
        );
        let mut keys: Vec<&Bytes> = fixed_keys.iter().collect();
        for input in inputs.get(layout.key_inputs.clone()).unwrap_or_default() {
            ensure!(
                input.rank() == layout.key_rank,
                "keys cannot have the shape {:?}",
                input.shape()
            );
            keys.extend(input.as_slice::<Bytes>()?);
        }
        ensure!(
            keys.len() == schema.len(),
            "there are {} keys for {} features",
            keys.len(),
            schema.len()
        );
        let optional = layout.optional_input.map_or(&fixed_optional, |input| &inputs[input]);
        dims::<1>(optional, "feature_list_dense_missing_assumed_empty")?;
        if let Some(names) = layout.names_input.map(|input| &inputs[input]) {
            let fit =
                names.shape() == serialized.shape() || (names.shape() == [0] && ranks.contains(&1));
            ensure!(
                fit,
                "there must be no names, or one for each example, not {:?}",
                names.shape()
            );
        }
        let defaults = inputs.get(layout.first_default..).unwrap_or_default();
        schema.parse(&**call, serialized, &keys, defaults, optional)
    })
}
