// Elementary functions and activations. WGSL leaves its own undefined outside their domains.

const ZERO = vec4(0.0);
const ONE = vec4(1.0);

fn nan() -> vec4f {
    return from_bits(0x7fc00000);
}

fn either_nan(a: vec4f, b: vec4f) -> vec4<bool> {
    return is_nan(a) | is_nan(b);
}

fn with_sign_of(x: vec4f, magnitude: vec4f) -> vec4f {
    return bitcast<vec4f>(bitcast<vec4u>(magnitude) ^ (bitcast<vec4u>(x) & vec4(0x80000000u)));
}

fn exponential(x: vec4f) -> vec4f {
    return keep_nan(x, select(exp(max(x, vec4(-104.0))), infinity(), x > vec4(88.72284)));
}

fn logarithm(x: vec4f) -> vec4f {
    // Near 1 the built-in is only exact to within a fixed amount, so use 2 atanh((x-1) / (x+1)).
    let s = (x - 1) / (x + 1);
    let near_one = 2 * s * (1 + s * s * (1.0 / 3 + s * s * (1.0 / 5 + s * s * (1.0 / 7))));
    let finite = select(log(x), near_one, abs(x - 1) < vec4(0.25));
    let positive = select(finite, x, x == infinity());
    return keep_nan(x, select(select(positive, -infinity(), x == ZERO), nan(), x < ZERO));
}

fn square_root(x: vec4f) -> vec4f {
    return select(sqrt(x), nan(), x < ZERO);
}

fn power(base: vec4f, exponent: vec4f) -> vec4f {
    let is_whole = floor(exponent) == exponent;
    let is_odd = is_whole & (floor(exponent / 2) * 2 != exponent);
    let size = select(exponential(exponent * logarithm(abs(base))), ONE, abs(base) == ONE);
    let signed = keep_nan(exponent, select(size, with_sign_of(base, size), is_odd));
    let result = select(signed, nan(), (base < ZERO) & (base > -infinity()) & !is_whole);
    return select(result, ONE, (exponent == ZERO) | (base == ONE));
}

fn hyperbolic_tangent(x: vec4f) -> vec4f {
    let s = x * x;
    let near_zero = x * (1 + s * (-1.0 / 3 + s * (2.0 / 15 + s * (-17.0 / 315 + s * (62.0 / 2835)))));
    let decay = exponential(-2 * abs(x));
    return select(with_sign_of(x, (1 - decay) / (1 + decay)), near_zero, abs(x) < vec4(0.25));
}

// The Chebyshev fit of Press et al., whose relative error is below 1.2e-7.
fn erfc(x: vec4f) -> vec4f {
    let t = 1 / (1 + 0.5 * abs(x));
    let high = 0.27886807 + t * (-1.13520398 + t * (1.48851587 + t * (-0.82215223 + t * 0.17087277)));
    let low = 1.00002368 + t * (0.37409196 + t * (0.09678418 + t * (-0.18628806 + t * high)));
    let tail = t * exponential(t * low - 1.26551223 - x * x);
    return select(tail, 2 - tail, x < ZERO);
}

fn erf(x: vec4f) -> vec4f {
    let s = x * x;
    let series = 1 + s * (-1.0 / 3 + s * (1.0 / 10 + s * (-1.0 / 42 + s * (1.0 / 216 - s / 1320))));
    return select(with_sign_of(x, 1 - erfc(abs(x))), 1.1283791671 * x * series, abs(x) < vec4(0.5));
}

fn relu(x: vec4f) -> vec4f {
    return keep_nan(x, max(x, ZERO));
}

fn relu6(x: vec4f) -> vec4f {
    return keep_nan(x, clamp(x, ZERO, vec4(6.0)));
}

fn leaky_relu(x: vec4f, alpha: f32) -> vec4f {
    return select(x * alpha, x, x > ZERO);
}

fn sigmoid(x: vec4f) -> vec4f {
    let decay = exponential(-abs(x));
    return select(ONE, decay, x < ZERO) / (1 + decay);
}

fn silu(x: vec4f) -> vec4f {
    return x * sigmoid(x);
}

fn hard_swish(x: vec4f) -> vec4f {
    return x * (relu6(x + 3) / 6);
}

fn gelu(x: vec4f) -> vec4f {
    return 0.5 * x * erfc(-0.7071067812 * x);
}

fn gelu_tanh(x: vec4f) -> vec4f {
    return x * sigmoid(1.5957691216 * (x + 0.044715 * x * x * x));
}
