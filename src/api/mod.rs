//! Every public type and call, as a thin shell over the layers below.

mod call;
pub(crate) mod config;
pub(crate) mod error;
pub(crate) mod kernels;
pub(crate) mod libtorch;
pub(crate) mod toolkit;
