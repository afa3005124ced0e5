//! What a toolchain hands to the compile engine.

use std::collections::BTreeMap;
use std::ffi::OsString;

use cuda_link_compile::engine::Threading;
use cuda_link_compile::toolkit_dir;
use cuda_link_core::context::Variables;

/// The arguments for one output of a source, without the action and the names of the files.
#[derive(Clone)]
pub(crate) struct CommandLine {
    /// Which of the source's cubins this makes. Every other output holds all architectures.
    pub architecture: Option<String>,
    pub words: Vec<String>,
    pub threading: Threading,
}

/// The script's own variables, with `overrides` on top.
pub(super) fn environment(
    env: &Variables,
    overrides: &[(OsString, OsString)],
) -> BTreeMap<OsString, OsString> {
    let mut variables = toolkit_dir::for_compiler(env);
    variables.extend(overrides.iter().cloned());
    variables
}
