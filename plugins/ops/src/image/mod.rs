//! Resampling, colour and bounding boxes. Images are batch, height, width and channels.

mod gradient;

use tenon_abi::{Dim, Infer, Registrar, Result};

use crate::define::{define, unchanged};
use crate::dims;

const PIXEL: &str = "T: {int8, uint8, int16, uint16, int32, int64, half, bfloat16, float, double}";
const CORNERS: &str = "align_corners: bool = false";
const CENTERS: &str = "half_pixel_centers: bool = false";
const HALF_OR_SINGLE: &str = "T: {half, float} = float";
const THRESHOLD: &str = "T_threshold: {half, float} = float";
const PAD: &str = "pad_to_max_output_size: bool = false";
const WARP: &str = "dtype: {uint8, int32, int64, half, bfloat16, float, double};
    interpolation: string; fill_mode: string = 'CONSTANT'";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, gradient::of;
        ResizeArea "(images: T, size: int32) -> (resized_images: float)"
            [PIXEL, CORNERS] => |op| resized(op, 1);
        ResizeBilinear | ResizeBicubic "(images: T, size: int32) -> (resized_images: float)"
            [PIXEL, CORNERS, CENTERS] => |op| resized(op, 1);
        ResizeNearestNeighbor "(images: T, size: int32) -> (resized_images: T)"
            [PIXEL, CORNERS, CENTERS] => |op| resized(op, 1);
        ResizeBilinearGrad "(grads: float, original_image: T) -> (output: T)"
            ["T: {half, bfloat16, float, double}", CORNERS, CENTERS] => |op| op.same_shape_as(1);
        ResizeBicubicGrad "(grads: float, original_image: T) -> (output: T)"
            ["T: {float, double}", CORNERS, CENTERS] => |op| op.same_shape_as(1);
        ResizeNearestNeighborGrad "(grads: T, size: int32) -> (output: T)"
            ["T: {uint8, int8, int32, half, bfloat16, float, double}", CORNERS, CENTERS]
            => |op| resized(op, 1);
        ScaleAndTranslate
            "(images: T, size: int32, scale: float, translation: float) -> (resized_images: float)"
            [PIXEL, "kernel_type: string = 'lanczos3'; antialias: bool = true"]
            => |op| resized(op, 1);
        CropAndResize "(image: T, boxes: float, box_ind: int32, crop_size: int32) -> (crops: float)"
            ["T: {uint8, uint16, int8, int16, int32, int64, half, float, double}",
             "method: {'bilinear', 'nearest'} = 'bilinear'; extrapolation_value: float = 0"]
            => crops;
        ImageProjectiveTransformV2
            "(images: dtype, transforms: float, output_shape: int32) -> (transformed_images: dtype)"
            [WARP] => |op| resized(op, 2);
        ImageProjectiveTransformV3
            "(images: dtype, transforms: float, output_shape: int32, fill_value: float)
             -> (transformed_images: dtype)" [WARP] => |op| resized(op, 2);

        RGBToHSV | HSVToRGB "(images: T) -> (output: T)"
            ["T: {half, bfloat16, float, double} = float"] => unchanged;
        AdjustContrastv2 "(images: T, contrast_factor: float) -> (output: T)"
            [HALF_OR_SINGLE] => unchanged;
        AdjustHue "(images: T, delta: float) -> (output: T)" [HALF_OR_SINGLE] => unchanged;
        AdjustSaturation "(images: T, scale: float) -> (output: T)" [HALF_OR_SINGLE] => unchanged;

        DrawBoundingBoxes "(images: T, boxes: float) -> (output: T)" [HALF_OR_SINGLE] => unchanged;
        DrawBoundingBoxesV2 "(images: T, boxes: float, colors: float) -> (output: T)"
            [HALF_OR_SINGLE] => unchanged;
        NonMaxSuppression
            "(boxes: float, scores: float, max_output_size: int32) -> (selected_indices: int32)"
            ["iou_threshold: float = 0.5"] => selection;
        NonMaxSuppressionV2
            "(boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold)
             -> (selected_indices: int32)" [HALF_OR_SINGLE, THRESHOLD] => selection;
        NonMaxSuppressionV3
            "(boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold,
              score_threshold: T_threshold) -> (selected_indices: int32)"
            [HALF_OR_SINGLE, THRESHOLD] => selection;
        NonMaxSuppressionV4
            "(boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold,
              score_threshold: T_threshold) -> (selected_indices: int32, valid_outputs: int32)"
            [HALF_OR_SINGLE, THRESHOLD, PAD] => selection;
        NonMaxSuppressionV5
            "(boxes: T, scores: T, max_output_size: int32, iou_threshold: T, score_threshold: T,
              soft_nms_sigma: T)
             -> (selected_indices: int32, selected_scores: T, valid_outputs: int32)"
            [HALF_OR_SINGLE, PAD] => selection;
        NonMaxSuppressionWithOverlaps
            "(overlaps: float, scores: float, max_output_size: int32, overlap_threshold: float,
              score_threshold: float) -> (selected_indices: int32)" [] => selection;
        CombinedNonMaxSuppression
            "(boxes: float, scores: float, max_output_size_per_class: int32, max_total_size: int32,
              iou_threshold: float, score_threshold: float)
             -> (nmsed_boxes: float, nmsed_scores: float, nmsed_classes: float,
                 valid_detections: int32)"
            ["pad_per_class: bool = false; clip_boxes: bool = true"] => detections;
    }
}

fn height_and_width(op: &Infer, input: usize) -> [Dim; 2] {
    op.inputs[input].values().and_then(|size| size.try_into().ok()).unwrap_or([Dim::UNKNOWN; 2])
}

fn resized(op: &mut Infer, size: usize) -> Result<()> {
    let ([batch, _, _, depth], [height, width]) =
        (dims::ranked(op, 0)?, height_and_width(op, size));
    op.set_shape(0, [batch, height, width, depth])
}

fn crops(op: &mut Infer) -> Result<()> {
    let ([_, _, _, depth], [count, _]) = (dims::ranked(op, 0)?, dims::ranked(op, 1)?);
    let [height, width] = height_and_width(op, 3);
    op.set_shape(0, [count, height, width, depth])
}

/// Vectors with an item for each chosen box, and in the later versions their count.
fn selection(op: &mut Infer) -> Result<()> {
    let is_padded = op.attr("pad_to_max_output_size").unwrap_or(false);
    let length = if is_padded { dims::scalar(op, 2) } else { Dim::UNKNOWN };
    op.scalars()?;
    (0..(op.outputs.len() - 1).max(1)).try_for_each(|output| op.set_shape(output, [length]))
}

fn detections(op: &mut Infer) -> Result<()> {
    let [batch, _, _] = dims::ranked(op, 1)?;
    let count = if op.attr("pad_per_class")? { Dim::UNKNOWN } else { dims::scalar(op, 3) };
    op.set_shape(0, [batch, count, Dim::from(4_usize)])?;
    op.set_shape(1, [batch, count])?;
    op.set_shape(2, [batch, count])?;
    op.set_shape(3, [batch])
}
