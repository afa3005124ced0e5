//! Has cargo rebuild the crates whose kernels were compiled with another toolkit or for other
//! architectures. cudaforge, bindgen_cuda and CMake would keep those objects.
//!
//! A variable holds a digest of those settings. The nvcc wrapper marks each `OUT_DIR` that it
//! compiles for with an empty file, whose name ends in that digest.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use cuda_link_compile::toolkit_dir::{ARCHITECTURE_VARIABLES, Variable};
use cuda_link_core::base::{Finding, Result, digest, files, lock};
use cuda_link_core::discover::cuda::view_origin::REAL_NVCC;
use cuda_link_core::package::cargo_layout;

use crate::project::Project;
use crate::show;

pub(crate) const SETTINGS_VARIABLE: &str = "__CUDA_LINK_SETTINGS";
const MARK_PREFIX: &str = ".cuda-link-nvcc-";
/// How long to wait for a build that is under way.
const LOCK_TIMEOUT: Duration = Duration::from_secs(600);

/// Returns the value of [`SETTINGS_VARIABLE`].
pub(super) fn settings(view: &Path, variables: &[Variable]) -> String {
    let nvcc = files::stamp(&view.join(REAL_NVCC)).unwrap_or_default();
    let mut text = format!("{}\n{nvcc}", view.display());
    for Variable { name, value, .. } in variables {
        if ARCHITECTURE_VARIABLES.contains(name) {
            text += &format!("\n{name}={}", value.display());
        }
    }
    digest::of_text(&text)[..16].to_owned()
}

/// Notes that the running build script compiles with the present settings. Earlier marks stay,
/// since their objects may too.
#[cfg(unix)]
pub(crate) fn mark_out_dir(env: &cuda_link_core::context::Variables) {
    let [out_dir, package, settings] =
        ["OUT_DIR", "CARGO_PKG_NAME", SETTINGS_VARIABLE].map(|name| env.cargo(name));
    // Other build systems have an OUT_DIR too.
    if ![out_dir, package, settings].contains(&"") {
        let _ = File::create_new(Path::new(out_dir).join(format!("{MARK_PREFIX}{settings}")));
    }
}

/// Resets each build script of the workspace that has a mark of other `settings` in `build_dir`.
/// Unlike `cargo clean -p`, this leaves the built programs until a build replaces them.
pub(crate) fn reset(project: &Project, build_dir: &Path, settings: &str) -> Result<()> {
    let current = format!("{MARK_PREFIX}{settings}");
    for profile_dir in cargo_layout::profile_dirs(build_dir) {
        for (package, out_dir) in cargo_layout::out_dirs(&profile_dir) {
            let marks = files::matching(&out_dir, &format!("{MARK_PREFIX}*"));
            // Other workspaces may share the folder.
            if project.lockfile.has(&package) && marks.iter().any(|mark| !mark.ends_with(&current))
            {
                let reason = "whose kernels are for another toolkit or other architectures";
                show::progress("Resetting", &format!("{package}, {reason}"));
                reset_script(&profile_dir, &out_dir)
                    .map_err(|error| Finding::unwritable(&out_dir, &error))?;
            }
        }
    }
    Ok(())
}

/// Cargo reruns a script whose output is missing.
fn reset_script(profile_dir: &Path, out_dir: &Path) -> io::Result<()> {
    let locks =
        cargo_layout::lock_files(profile_dir).map(|path| lock::acquire(&path, LOCK_TIMEOUT));
    let _locks: Vec<File> = locks.collect::<io::Result<_>>()?;
    if let Some(output) = cargo_layout::script_output(out_dir) {
        fs::remove_file(output)?;
    }
    match fs::remove_dir_all(out_dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
