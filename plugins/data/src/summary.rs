//! Serialized `Summary` messages, for TensorBoard.

use std::collections::HashSet;

use tenon_abi::{Bytes, Call, Result, Tensor, ensure, status};
use tenon_formats::proto::summary::{Value, value};
use tenon_formats::proto::{Message, Summary, SummaryMetadata};

use crate::define::{Ops, kernel};
use crate::numeric::{Number, with_real_type};
use crate::shapes::scalars;
use crate::tensors::{scalar, string, utf8};
use crate::text::binary::serializable;

pub fn define(ops: &mut Ops) {
    ops.pure(
        "TensorSummary(tensor: T) -> (summary: string) [T: type; description: string = ''; \
         labels: list(string) = []; display_name: string = '']",
        scalars,
        |node| {
            let node_name = node.name().to_owned();
            kernel(move |call| {
                let [tensor] = call.take_inputs()?;
                Ok(summary(vec![Value { node_name: node_name.clone(), ..of_tensor(&tensor)? }]))
            })
        },
    );
    ops.pure(
        "TensorSummaryV2(tag: string, tensor: T, serialized_summary_metadata: string) \
         -> (summary: string) [T: type]",
        scalars,
        |_| kernel(tagged_tensor),
    );
    ops.pure(
        "ScalarSummary(tags: string, values: T) -> (summary: string) [T: realnumbertype]",
        scalars,
        |_| kernel(numbers),
    );
    ops.pure(
        "MergeSummary(inputs: N * string) -> (summary: string) [N: int >= 1]",
        scalars,
        |_| kernel(merge),
    );
}

fn summary(value: Vec<Value>) -> Vec<Tensor> {
    vec![string(Summary { value }.encode_to_vec())]
}

fn of_tensor(tensor: &Tensor) -> Result<Value> {
    Ok(Value { value: Some(value::Value::Tensor(serializable(tensor)?)), ..Value::default() })
}

fn tagged_tensor(call: &mut Call) -> Result<Vec<Tensor>> {
    let [tag, tensor, metadata] = call.take_inputs()?;
    let tag = utf8(scalar::<Bytes>(&tag, "tag")?)?.to_owned();
    let metadata = SummaryMetadata::decode(&**scalar::<Bytes>(&metadata, "the metadata")?);
    Ok(summary(vec![Value {
        tag,
        metadata: Some(metadata.unwrap_or_default()),
        ..of_tensor(&tensor)?
    }]))
}

fn numbers(call: &mut Call) -> Result<Vec<Tensor>> {
    let [tags, values] = call.take_inputs()?;
    ensure!(
        tags.shape() == values.shape(),
        "tags is {:?}, but values is {:?}",
        tags.shape(),
        values.shape()
    );
    let numbers: Vec<f64> = with_real_type!(values.dtype(), T => values.as_slice::<T>()?.iter().map(|x| x.to_f64()).collect());
    let values = tags.as_slice::<Bytes>()?.iter().zip(numbers).map(|(tag, number)| {
        let value = Some(value::Value::SimpleValue(number as f32));
        Ok(Value { tag: utf8(tag)?.to_owned(), value, ..Value::default() })
    });
    values.collect::<Result<_>>().map(summary)
}

fn merge(call: &mut Call) -> Result<Vec<Tensor>> {
    let (mut values, mut tags) = (Vec::new(), HashSet::new());
    for input in call.take_rest() {
        for encoded in input.as_slice::<Bytes>()? {
            let decoded = Summary::decode(&**encoded);
            for value in
                decoded.map_err(|e| status!(InvalidArgument, "this is no Summary: {e}"))?.value
            {
                let is_new = value.tag.is_empty() || tags.insert(value.tag.clone());
                ensure!(is_new, "two summaries have the tag {:?}", value.tag);
                values.push(value);
            }
        }
    }
    Ok(summary(values))
}
