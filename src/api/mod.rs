//! Every public type and call, as a thin shell over the layers below.

pub(crate) mod architecture;
mod call;
pub(crate) mod config;
pub(crate) mod error;
pub(crate) mod file_options;
pub(crate) mod kernels;
pub(crate) mod libtorch;
pub(crate) mod toolkit;
