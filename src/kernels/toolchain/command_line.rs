//! What a toolchain hands to the compile engine.

use std::ffi::OsString;
use std::time::Duration;

use cuda_link_compile::engine::Threading;
use cuda_link_core::context::Variables;

/// Template-heavy kernels can take an hour for one file.
pub(crate) const COMPILE_TIMEOUT: Duration = Duration::from_secs(4 * 3600);

/// The arguments for one output of a source, without the action and the names of the files.
#[derive(Clone)]
pub(crate) struct CommandLine {
    /// Which of the source's cubins this makes. Every other output holds all architectures.
    pub architecture: Option<String>,
    pub words: Vec<String>,
    pub threading: Threading,
}

/// The script's own variables, with `overrides` on top.
pub(super) fn environment<'a>(
    env: &'a Variables,
    overrides: &'a [(OsString, OsString)],
) -> impl Iterator<Item = (OsString, OsString)> {
    let inherited = env
        .all
        .iter()
        .map(|(name, value)| (name.into(), value.clone()));
    inherited.chain(overrides.iter().cloned())
}
