//! An internal part of `cuda-link`, with no stable API.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod kernels;
#[cfg(test)]
mod tests;
pub mod view;
