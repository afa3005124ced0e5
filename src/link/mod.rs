//! From a package's request to a plan: select the libraries, choose their anchors, and lay out each platform's link.

mod anchors;
mod apple_stubs;
pub(crate) mod archives;
mod configure;
mod constructors;
pub(crate) mod cuda_libraries;
pub(crate) mod deployment;
pub(crate) mod driver_stub;
mod fallbacks;
pub(crate) mod locate;
pub(crate) mod platform;
mod request;
pub(crate) mod runtime;
pub(crate) mod selection;
pub(crate) mod shared;
pub(crate) mod skipped;
pub(crate) mod torch_sys;
mod wheel;

pub(crate) use configure::configure;
pub(crate) use request::Request;
pub(crate) use selection::Selection;
