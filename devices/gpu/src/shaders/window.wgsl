// Where the taps of a window fall on the image `x`. Coordinates are (down, across).

// The place of an output pixel's first tap. In the padding before the image, it has wrapped around.
fn window_corner(pixel: u32) -> vec2u {
    let output = vec2(pixel / p.output_width, pixel % p.output_width);
    return output * vec2(p.stride_down, p.stride_across) - vec2(p.padding_top, p.padding_left);
}

fn tap_place(corner: vec2u, tap: vec2u) -> vec2u {
    return corner + tap * vec2(p.dilation_down, p.dilation_across);
}

fn is_inside(place: vec2u) -> bool {
    return all(place < vec2(p.height, p.width));
}

fn pixel_start(image: u32, place: vec2u) -> u32 {
    return image + place.x * p.x_height + place.y * p.x_width;
}
