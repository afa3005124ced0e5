//! Finds what is installed. Layouts are data, and each search leaves a trail in the context.

pub(crate) mod gpu;
pub(crate) mod libraries;
pub(crate) mod libtorch;
pub(crate) mod libtorch_layout;
pub(crate) mod libtorch_search;
pub(crate) mod nvcc;
mod pkg_config;
pub(crate) mod python;
pub(crate) mod rocm;
pub(crate) mod toolkit;
pub(crate) mod toolkit_layout;
pub(crate) mod toolkit_search;
