//! What nvcc says about itself, and the flags that it takes from variables.

use std::path::Path;

use cuda_link_core::base::{Code, Finding, Result, text};
use cuda_link_core::context::{Tools, Variables};

/// What nvcc prints for an option that every release has.
pub fn ask(tools: &Tools, nvcc: &Path, option: &str) -> Result<String> {
    tools.ask(nvcc, &[option]).map_err(|error| {
        Finding::fault(
            Code::NoAnswer,
            format!("`{} {option}` gave no answer", nvcc.display()),
        )
        .why(error.to_string())
        .fix("install that toolkit again, or set CUDA_HOME to another")
    })
}

pub const PREPEND_FLAGS: &str = "NVCC_PREPEND_FLAGS";
pub const APPEND_FLAGS: &str = "NVCC_APPEND_FLAGS";

/// A variable whose words nvcc adds to its command line.
pub struct FlagVariable {
    pub name: &'static str,
    /// As they are spelled there, with their quotes.
    pub words: Vec<String>,
}

impl FlagVariable {
    /// The one that goes before the arguments, and the one that goes after them.
    pub fn read_both(env: &Variables) -> [FlagVariable; 2] {
        [PREPEND_FLAGS, APPEND_FLAGS].map(|name| {
            let value = env.raw(name).unwrap_or_default();
            FlagVariable {
                name,
                words: text::spelled_words(&value.to_string_lossy()),
            }
        })
    }
}
