//! Rules that return findings and write nothing. The build script and doctor share them.

pub mod closure;
pub mod libtorch;
pub mod symbols;
pub mod tch;
pub mod toolkit;
pub mod wheel;
