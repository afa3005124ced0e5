//! From a package's request to a plan: select the libraries, choose their anchors, and lay out each platform's link.

mod anchors;
mod apple_stubs;
pub mod archives;
mod configure;
mod constructors;
pub mod cuda_libraries;
pub mod deployment;
pub mod driver_stub;
mod fallbacks;
pub mod locate;
pub mod platform;
mod request;
pub mod runtime;
pub mod selection;
pub mod shared;
pub mod skipped;
pub mod torch_sys;
mod wheel;

pub use configure::configure;
pub use request::Request;
pub use selection::Selection;
