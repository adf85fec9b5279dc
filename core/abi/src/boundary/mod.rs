//! How calls travel between separately compiled libraries. Plugin authors never see this.

#[macro_use]
pub mod cross;
#[macro_use]
pub mod interface;
pub mod guard;
pub mod header;
