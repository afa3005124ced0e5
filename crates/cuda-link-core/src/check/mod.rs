//! Checks that return findings and write nothing. Build scripts and `cargo cuda-link doctor` share
//! them.

pub mod closure;
pub mod libtorch;
pub mod symbols;
pub mod tch;
pub mod toolkit;
pub mod wheel;
