//! Non-maximum suppression: choosing the best boxes that do not overlap better ones.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tenon_abi::{DType, Prepare, Registrar, Result, Tensor, ensure};

use crate::numeric::{Compute, Cx, Ordered, by_rows, compute, dims, integer, kernels, scalar};

pub fn register(registrar: &mut Registrar) {
    let ops = "NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4
        NonMaxSuppressionV5 NonMaxSuppressionWithOverlaps";
    kernels(registrar, ops, single);
    kernels(registrar, "CombinedNonMaxSuppression", |node| {
        let (pads_per_class, clips) = (node.attr("pad_per_class")?, node.attr("clip_boxes")?);
        compute(move |cx, inputs| combined(cx, inputs, pads_per_class, clips))
    });
}

/// The area that two boxes share, over the area that they cover. Corners may come in any order.
fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let ordered = |low: f32, high: f32| if high < low { (high, low) } else { (low, high) };
    let sides = |edges: [f32; 4]| [ordered(edges[0], edges[2]), ordered(edges[1], edges[3])];
    let (a, b) = (sides(a), sides(b));
    let area = |[down, across]: [(f32, f32); 2]| (down.1 - down.0) * (across.1 - across.0);
    let shared =
        |axis: usize| (a[axis].1.smaller(b[axis].1) - a[axis].0.larger(b[axis].0)).larger(0.0);
    let both = shared(0) * shared(1);
    if area(a) <= 0.0 || area(b) <= 0.0 { 0.0 } else { both / (area(a) + area(b) - both) }
}

#[derive(Clone, Copy)]
struct Rule {
    limit: usize,
    max_overlap: f32,
    min_score: f32,
    /// If positive, overlaps lower a score by a Gaussian of this width, and rule nothing out.
    sigma: f32,
}

impl Rule {
    /// The chosen indices with their scores, the best first.
    fn choose(
        self,
        scores: impl Iterator<Item = f32>,
        overlap: impl Fn(usize, usize) -> f32,
    ) -> Vec<(usize, f32)> {
        // Each candidate also has its score's bits, and how many of the chosen have lowered it.
        let candidate = |index, score: f32, seen: usize| {
            (score.sort_key(), Reverse(index), score.to_bits(), seen)
        };
        let eligible = scores.enumerate().filter(|&(_, score)| score > self.min_score);
        let mut queue: BinaryHeap<_> =
            eligible.map(|(index, score)| candidate(index, score, 0)).collect();
        let mut chosen: Vec<(usize, f32)> = Vec::new();
        while let Some((_, Reverse(index), bits, seen)) =
            queue.pop().filter(|_| chosen.len() < self.limit)
        {
            let mut overlaps = chosen[seen..].iter().rev().map(|&(other, _)| overlap(index, other));
            let before = f32::from_bits(bits);
            let score = match self.sigma > 0.0 {
                true => overlaps.fold(before, |score, x| score * (-0.5 / self.sigma * x * x).exp()),
                false if overlaps.any(|overlap| overlap > self.max_overlap) => continue,
                false => before,
            };
            if score == before {
                chosen.push((index, score));
            } else if score > self.min_score {
                queue.push(candidate(index, score, chosen.len()));
            }
        }
        chosen
    }
}

/// An input that only some versions of the op have.
fn optional(what: &str, input: &Tensor, default: f32) -> Result<f32> {
    if input.dtype() == DType::INVALID { Ok(default) } else { Ok(scalar(what, input)? as f32) }
}

fn single(node: &Prepare) -> Result<Compute> {
    let (threshold, is_padded) = (
        node.attr("iou_threshold").unwrap_or(0.0),
        node.attr("pad_to_max_output_size").unwrap_or(false),
    );
    let (has_overlaps, has_scores) =
        (node.node.op().ends_with("Overlaps"), node.outputs.len() == 3);
    compute(move |cx, [boxes, scores, limit, max_overlap, min_score, sigma]| {
        let rule = Rule {
            limit: integer("max_output_size", &limit)?,
            max_overlap: optional("iou_threshold", &max_overlap, threshold)?,
            min_score: optional("score_threshold", &min_score, f32::MIN)?,
            sigma: optional("soft_nms_sigma", &sigma, 0.0)?,
        };
        ensure!(
            has_overlaps || (0.0..=1.0).contains(&rule.max_overlap),
            "iou_threshold must be from 0 to 1"
        );
        ensure!(rule.sigma >= 0.0, "soft_nms_sigma must not be negative");
        let [count] = dims("scores", &scores)?;
        let expected = [count, if has_overlaps { count } else { 4 }];
        ensure!(
            boxes.shape() == expected,
            "{count} scores need boxes of shape {expected:?}, not {:?}",
            boxes.shape()
        );
        let (values, scores) =
            (boxes.as_slice::<f32>()?, scores.as_slice::<f32>()?.iter().copied());
        let chosen = match has_overlaps {
            true => rule.choose(scores, |a, b| values[a * count + b]),
            false => rule
                .choose(scores, |a, b| overlap(values.as_chunks().0[a], values.as_chunks().0[b])),
        };
        let shape = [if is_padded { rule.limit } else { chosen.len() }];
        let (mut indices, mut scores) =
            (cx.zeros(DType::I32, &shape)?, cx.zeros(DType::F32, &shape)?);
        for ((index, score), &pair) in
            indices.as_mut_slice()?.iter_mut().zip(scores.as_mut_slice()?).zip(&chosen)
        {
            (*index, *score) = (pair.0 as i32, pair.1);
        }
        let valid = Tensor::scalar(chosen.len() as i32);
        Ok(if has_scores { [indices, scores, valid] } else { [indices, valid, scores] })
    })
}

fn combined(
    cx: &Cx,
    inputs: [Tensor; 6],
    pads_per_class: bool,
    clips: bool,
) -> Result<[Tensor; 4]> {
    let [boxes, scores, limit, total, max_overlap, min_score] = inputs;
    let rule = Rule {
        limit: integer("max_output_size_per_class", &limit)?,
        max_overlap: scalar("iou_threshold", &max_overlap)? as f32,
        min_score: scalar("score_threshold", &min_score)? as f32,
        sigma: 0.0,
    };
    let total = integer("max_total_size", &total)?;
    ensure!(
        rule.limit > 0 && total > 0,
        "max_output_size_per_class and max_total_size must be positive"
    );
    ensure!((0.0..=1.0).contains(&rule.max_overlap), "iou_threshold must be from 0 to 1");
    let ([batch, count, classes], [_, _, variants, _]) =
        (dims("scores", &scores)?, dims("boxes", &boxes)?);
    let fits =
        boxes.shape() == [batch, count, variants, 4] && (variants == 1 || variants == classes);
    ensure!(fits, "the boxes {:?} do not fit the scores {:?}", boxes.shape(), scores.shape());

    let total = if pads_per_class { total.min(rule.limit.saturating_mul(classes)) } else { total };
    let zeros = |shape: &[usize]| cx.zeros(DType::F32, shape);
    let mut outputs = [
        zeros(&[batch, total, 4])?,
        zeros(&[batch, total])?,
        zeros(&[batch, total])?,
        cx.zeros(DType::I32, &[batch])?,
    ];
    if scores.is_empty() {
        return Ok(outputs);
    }
    let (boxes, scores) = (boxes.as_slice::<f32>()?.as_chunks().0, scores.as_slice::<f32>()?);
    let edges = |image: usize, class: usize, index: usize| {
        boxes[(image * count + index) * variants + class % variants]
    };
    let mut chosen = vec![Vec::new(); batch * classes];
    by_rows(cx, &mut chosen, 1, 32 * count, |task, chosen| {
        let (image, class) = (task / classes, task % classes);
        let scores = scores[image * count * classes + class..].iter().step_by(classes).take(count);
        chosen[0] = rule.choose(scores.copied(), |a, b| {
            overlap(edges(image, class, a), edges(image, class, b))
        });
    })?;
    let [all_boxes, all_scores, all_classes, valid] = &mut outputs;
    for (image, chosen) in chosen.chunks(classes).enumerate() {
        let each = chosen
            .iter()
            .enumerate()
            .flat_map(|(class, chosen)| chosen.iter().map(move |&pair| (class, pair)));
        let mut detections: Vec<_> = each.collect();
        detections.sort_by_key(|&(_, (_, score))| Reverse(score.sort_key()));
        detections.truncate(total);
        valid.as_mut_slice()?[image] = detections.len() as i32;
        for ((class, (index, score)), slot) in detections.into_iter().zip(image * total..) {
            let edges = edges(image, class, index)
                .map(|edge| if clips { edge.clamp(0.0, 1.0) } else { edge });
            all_boxes.as_mut_slice()?.as_chunks_mut().0[slot] = edges;
            (all_scores.as_mut_slice()?[slot], all_classes.as_mut_slice()?[slot]) =
                (score, class as f32);
        }
    }
    Ok(outputs)
}
