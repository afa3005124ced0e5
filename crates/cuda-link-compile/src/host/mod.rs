//! The C++ compiler that nvcc runs for host code.

mod find;
pub mod glibc;
mod limit;
pub mod msvc;

pub use find::{Family, HostCompiler, is_launcher, launcher_in_nvcc, named_launcher};
pub use limit::{accepted_host, refuses_default};
