//! The compile engine: a compiler's command line goes in, and a cached result comes out.
//!
//! [`parse`] turns a command line into a [`Compile`]. An [`Engine`] looks that up in the cache, or
//! else runs the compiler within the machine's memory budget and stores the result. Nothing here
//! knows about cargo.

mod arguments;
pub mod cache;
mod compile;
mod compiler;
mod compiler_info;
mod depfile;
pub mod flags;
mod job;
mod launcher;
pub mod long_command;
mod outcome;
mod path_limits;
mod path_map;
mod policy;
pub mod quoting;
mod run;
pub mod schedule;
pub mod scratch;
#[cfg(test)]
#[cfg(unix)]
mod tests;

pub use arguments::Arguments;
pub use compile::{Compile, Parsed, Threading, parse};
pub use compiler::{Action, Compiler, Dialect};
pub use outcome::{Cost, Error, Origin, Outcome};
pub use policy::{COMPILE_TIMEOUT, PathsInResults, Policy};
pub use run::{Engine, Lookup, Request};
