//! Recorded cases are small. These move enough elements to be shared among threads and cut into
//! tiles, and each element says where it came from.

use tenon_abi::{Node, Tensor};

use crate::tools::RUNTIME;

const SHAPE: [usize; 3] = [37, 45, 71];

fn position([a, b, c]: [usize; 3]) -> i64 {
    ((a * SHAPE[1] + b) * SHAPE[2] + c) as i64
}

fn tabulate(shape: [usize; 3], element: impl Fn([usize; 3]) -> i64) -> Tensor {
    let [_, rows, columns] = shape;
    let element = |at: usize| element([at / columns / rows, at / columns % rows, at % columns]);
    Tensor::from_slice(&shape, &Vec::from_iter((0..shape.iter().product()).map(element))).unwrap()
}

fn run(node: Node, inputs: &[Tensor]) -> Tensor {
    let inputs = [&[tabulate(SHAPE, position)], inputs].concat();
    RUNTIME.execute(&node, &inputs).unwrap().remove(0)
}

fn op(name: &str) -> Node {
    Node::new(name, &[])
}

#[test]
fn transposes() {
    for order in [[0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let from = |at: [usize; 3]| {
            [0, 1, 2].map(|axis| at[order.iter().position(|&o| o == axis).unwrap()])
        };
        let expected = tabulate(order.map(|axis| SHAPE[axis]), |at| position(from(at)));
        assert_eq!(
            run(op("Transpose"), &[Tensor::vector(&order.map(|axis| axis as i32))]),
            expected
        );
    }
}

#[test]
fn reversal_and_repetition() {
    let reversed = tabulate(SHAPE, |[a, b, c]| position([36 - a, b, 70 - c]));
    assert_eq!(run(op("ReverseV2"), &[Tensor::vector(&[0, 2])]), reversed);
    let tiled = tabulate([74, 45, 142], |[a, b, c]| position([a % 37, b, c % 71]));
    assert_eq!(run(op("Tile"), &[Tensor::vector(&[2, 1, 2])]), tiled);
}

#[test]
fn writes_to_a_strided_slice() {
    let value = tabulate([37, 23, 71], |at| -position(at));
    let [begin, end, strides] =
        [[0, 44, 70], [37, -99, -99], [1, -2, -1]].map(|bound| Tensor::vector(&bound));
    let expected = tabulate(SHAPE, |[a, b, c]| match b % 2 {
        0 => -position([a, (44 - b) / 2, 70 - c]),
        _ => position([a, b, c]),
    });
    assert_eq!(run(op("TensorStridedSliceUpdate"), &[begin, end, strides, value]), expected);
}

#[test]
fn gathers() {
    for axis in 0..3 {
        let pick = |index: usize| index * 7 % SHAPE[axis];
        let indices =
            Tensor::vector(&Vec::from_iter((0..SHAPE[axis]).map(|index| pick(index) as i32)));
        let expected = tabulate(SHAPE, |mut at| {
            at[axis] = pick(at[axis]);
            position(at)
        });
        assert_eq!(run(op("GatherV2"), &[indices, Tensor::scalar(axis as i32)]), expected);
    }
}

#[test]
fn concatenations() {
    for (axis, len) in [(0, 1), (1, 300), (2, 1), (2, 9)] {
        let resized = |len| std::array::from_fn(|own| if own == axis { len } else { SHAPE[own] });
        let expected = tabulate(resized(SHAPE[axis] + len), |mut at| {
            match at[axis].checked_sub(SHAPE[axis]) {
                None => position(at),
                Some(within) => {
                    at[axis] = within;
                    -position(at)
                }
            }
        });
        let part = tabulate(resized(len), |at| -position(at));
        assert_eq!(run(op("ConcatV2"), &[part, Tensor::scalar(axis as i32)]), expected);
    }
}
