//! The C++ compiler that nvcc runs for host code.

mod find;
mod limit;
pub mod msvc;

pub use find::{Family, HostCompiler, launcher_in_nvcc, named_launcher};
pub use limit::{accepted_host, refuses_default};
