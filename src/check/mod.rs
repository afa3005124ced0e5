//! Rules that return findings and write nothing. The build script and doctor share them.

pub(crate) mod closure;
pub(crate) mod libtorch;
pub(crate) mod symbols;
pub(crate) mod tch;
pub(crate) mod toolkit;
pub(crate) mod wheel;
