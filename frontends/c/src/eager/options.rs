//! What a context is made from.

use std::ffi::c_int;

use tenon_c_types::{StatusOut, guard, slice};
use tenon_runtime::eager::Policy;

use crate::graph::Config;

#[derive(Default)]
pub struct TFE_ContextOptions {
    pub config: Config,
    pub asynchronous: bool,
    pub policy: Policy,
}

/// A `TFE_ContextDevicePlacementPolicy`.
#[repr(transparent)]
pub struct PolicyNumber(c_int);

impl PolicyNumber {
    const POLICIES: [Policy; 4] =
        [Policy::Explicit, Policy::Warn, Policy::Silent, Policy::SilentForInt32];

    pub fn of(policy: Policy) -> Self {
        Self(Self::POLICIES.iter().take_while(|&&other| other != policy).count() as c_int)
    }

    pub fn policy(self) -> Policy {
        Self::POLICIES.get(self.0 as usize).copied().unwrap_or_default()
    }
}

#[unsafe(no_mangle)]
extern "C" fn TFE_NewContextOptions() -> Box<TFE_ContextOptions> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn TFE_DeleteContextOptions(_options: Option<Box<TFE_ContextOptions>>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_ContextOptionsSetConfig(
    options: &mut TFE_ContextOptions,
    proto: *const u8,
    len: usize,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        options.config = Config::parse(unsafe { slice(proto, len) })?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextOptionsSetAsync(options: &mut TFE_ContextOptions, enable: u8) {
    options.asynchronous = enable != 0;
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextOptionsSetDevicePlacementPolicy(
    options: &mut TFE_ContextOptions,
    policy: PolicyNumber,
) {
    options.policy = policy.policy();
}
