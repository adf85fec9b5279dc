//! What a failed download leaves in place of a file.

use tenon_abi::{Result, status};

/// Fails if `bytes` is empty or a Git LFS pointer, and says how to get the real file.
pub fn refuse_placeholder(bytes: &[u8]) -> Result<()> {
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(status!(
            FailedPrecondition,
            "this is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`",
        ));
    }
    if bytes.is_empty() {
        return Err(status!(DataLoss, "the file is empty; copy or download it again"));
    }
    Ok(())
}
