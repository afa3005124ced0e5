//! This command as nvcc, as torch-sys's C++ compiler and as the linker, which is how the wrappers'
//! scripts start it.
//!
//! Other tools read what those programs print, and often hand it on to cargo. So a wrapper prints
//! no message of its own unless it fails.

mod cached;
mod cxx;
mod linker;
mod nvcc;
mod script_run;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use cuda_link_compile::toolkit_dir::without_views;
use cuda_link_compile::toolkit_dir::wrappers::{CXX_TAG, LINKER_TAG, NVCC_TAG};
use cuda_link_core::base::{Faults, Finding, files};
use cuda_link_core::context::Variables;
use cuda_link_core::discover::cuda::view_origin;

use super::{handover, show};

/// Returns `None` if these arguments do not come from a wrapper's script.
pub(super) fn run(args: &[OsString]) -> Option<ExitCode> {
    let [_, tag, script, real, words @ ..] = args else {
        return None;
    };
    let result = match tag.to_str()? {
        NVCC_TAG => as_compiler(
            nvcc::run(&view_of(script), real.as_ref(), words),
            real,
            words,
        ),
        CXX_TAG => as_compiler(cxx::run(real, words), real, words),
        LINKER_TAG => linker::arguments(&view_of(script), words)
            .map(|arguments| handover::run_in_place(Command::new(real).args(arguments))),
        _ => return None,
    };
    Some(result.unwrap_or_else(|Faults(faults)| {
        show::findings(&faults);
        ExitCode::FAILURE
    }))
}

/// Ends as the engine's compile did, or becomes the `real` compiler if there was none.
fn as_compiler(
    compiled: Result<Option<ExitStatus>, Finding>,
    real: &OsString,
    words: &[OsString],
) -> Result<ExitCode, Faults> {
    if let Some(status) = compiled? {
        return Ok(handover::exit_like(status));
    }
    let mut command = Command::new(real);
    // A real nvcc may be only a front for the next one on `PATH`.
    let env = Variables::current();
    command.envs(env.raw("PATH").map(|path| ("PATH", without_views(path))));
    Ok(handover::run_in_place(command.args(words)))
}

/// The script may have been started through a symlink.
fn view_of(script: &OsString) -> PathBuf {
    let script = Path::new(script);
    let script = match view_origin::view_of(script) {
        Some(_) => script.to_owned(),
        None => files::real(script),
    };
    view_origin::view_of(&script).unwrap_or(&script).to_owned()
}
