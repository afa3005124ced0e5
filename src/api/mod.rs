//! Every public type and call, as a thin shell over the layers below.

#[cfg(feature = "kernels")]
pub(crate) mod architecture;
mod call;
pub(crate) mod config;
pub(crate) mod error;
#[cfg(feature = "kernels")]
pub(crate) mod file_options;
#[cfg(feature = "kernels")]
pub(crate) mod kernels;
pub(crate) mod libtorch;
pub(crate) mod toolkit;
#[cfg(feature = "kernels")]
mod toolkit_builds;
