//! Turns a package's request into a plan: selects the libraries, resolves their dependencies, and
//! works out each platform's link. [`configure`] is the entry point.

mod apple_stubs;
pub mod archives;
mod configure;
mod constructors;
pub mod cuda_libraries;
mod deployment;
pub mod driver_stub;
mod fallbacks;
mod keep_symbols;
mod libraries;
pub mod locate;
pub mod platform;
mod request;
mod run_dirs;
pub mod runtime;
pub mod selection;
pub mod shared;
pub mod skipped;
pub mod torch_sys;
pub mod unconfigured;
mod wheel;

pub use configure::configure;
pub use deployment::Deployment;
pub use request::Request;
pub use selection::Selection;
