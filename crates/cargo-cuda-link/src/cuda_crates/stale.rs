//! Has cargo rebuild the crates whose kernels were compiled with another toolkit or for other
//! architectures. cudaforge, bindgen_cuda and CMake would keep those objects.
//!
//! The nvcc wrapper leaves an empty file in `OUT_DIR`, whose name has a digest of the settings.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use cuda_link_compile::toolkit_dir::ARCHITECTURE_VARIABLES;
use cuda_link_core::base::{digest, files};
use cuda_link_core::discover::cuda::view_origin::REAL_NVCC;
use cuda_link_core::package::cargo_layout;

use super::Prepared;
use crate::project::Project;
use crate::show;

const PREFIX: &str = ".cuda-link-nvcc-";

/// `variable` gives the value that a build script has for a name.
fn mark_name<'a>(view: &Path, variable: impl Fn(&str) -> Option<&'a OsStr>) -> String {
    let nvcc = files::stamp(&view.join(REAL_NVCC));
    let value = |name| variable(name).unwrap_or_default();
    let settings = (view, nvcc, ARCHITECTURE_VARIABLES.map(value));
    format!("{PREFIX}{}", digest::short(&settings))
}

/// Notes that the running build script compiles with the present settings. Earlier marks stay,
/// since their objects may too.
#[cfg(unix)]
pub(crate) fn mark_out_dir(context: &cuda_link_core::context::Context, view: &Path) {
    let env = &context.env;
    // Other build systems have an OUT_DIR too.
    if let (Ok(out_dir), Some(_)) = (context.machine.out_dir(), env.raw("CARGO_PKG_NAME")) {
        let name = mark_name(view, |name| env.raw(name));
        let _ = std::fs::File::create_new(out_dir.join(name));
    }
}

/// Cleans each package of the workspace's build that has a mark of other settings.
pub(crate) fn clean(project: &Project, prepared: &Prepared) -> Result<()> {
    let current = mark_name(&prepared.view.root, |name| {
        let variable = prepared
            .variables
            .iter()
            .find(|variable| variable.name == name)?;
        Some(&variable.value)
    });
    for build_dir in [project.build_dir.clone(), project.bundle_dir()] {
        for profile_dir in cargo_layout::profile_dirs(&build_dir) {
            let mut packages = BTreeSet::new();
            for (package, out_dir) in cargo_layout::out_dirs(&profile_dir) {
                let marks = files::matching(&out_dir, &format!("{PREFIX}*"));
                // Other workspaces may share the folder.
                if project.lockfile.has(&package)
                    && marks.iter().any(|mark| !mark.ends_with(&current))
                {
                    packages.insert(package);
                }
            }
            for package in packages {
                let reason = "whose kernels are for another toolkit or other architectures";
                show::progress("Cleaning", &format!("{package}, {reason}"));
                project
                    .clean(&package, &build_dir, &profile_dir)?
                    .require_success()?;
            }
        }
    }
    Ok(())
}
