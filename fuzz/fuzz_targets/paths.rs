//! See `src/paths.rs`.
#![no_main]

libfuzzer_sys::fuzz_target!(init: tenon_fuzz::start(), |data: &[u8]| tenon_fuzz::paths(data));
