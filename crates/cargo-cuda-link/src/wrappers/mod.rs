//! This command as nvcc and as the linker, which is how the scripts in a wrapped view start it.
//!
//! Other tools read what nvcc and the linker print, and often hand it on to cargo. So a wrapper
//! prints nothing of its own unless it fails.

mod linker;
mod nvcc;
mod script_run;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use cuda_link_compile::toolkit_dir::without_views;
use cuda_link_compile::toolkit_dir::wrappers::{LINKER_TAG, NVCC_TAG};
use cuda_link_core::base::files;
use cuda_link_core::context::Variables;
use cuda_link_core::discover::cuda::view_origin;

use super::{handover, show};

/// Returns `None` if these arguments do not come from a wrapper's script.
pub(super) fn run(args: &[OsString]) -> Option<ExitCode> {
    let [_, tag, script, real, words @ ..] = args else {
        return None;
    };
    let mut command = Command::new(real);
    command.args(words);
    if tag == NVCC_TAG {
        match nvcc::run(&view_of(script), real.as_ref(), words) {
            Ok(Some(status)) => return Some(handover::exit_like(status)),
            // The real one may be only a front for the next nvcc on `PATH`.
            Ok(None) => {
                let env = Variables::current();
                command.envs(env.raw("PATH").map(|path| ("PATH", without_views(path))));
            }
            Err(fault) => {
                show::findings(&[fault]);
                return Some(ExitCode::FAILURE);
            }
        }
    } else if tag == LINKER_TAG {
        command.args(linker::more_arguments(&view_of(script), words));
    } else {
        return None;
    }
    Some(handover::run_in_place(&mut command))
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
