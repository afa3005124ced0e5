//! Writes a build.rs if there is none. For an existing script it only shows the line to add.

use itertools::Itertools;

use super::dependency::Dependency;
use super::state::State;
use super::{features, source};
use crate::project::Project;

pub(super) fn set_up(state: &mut State<'_>, dependency: &Dependency) {
    let call = configure_call(dependency);
    if let Some(script) = state.project.build_script() {
        if !is_set_up(state) {
            let mut place = script.display().to_string();
            if state.needs_libtorch() {
                place += ", in place of any linker flags for libtorch";
            }
            state.advise(format!("Add this line to `main` in {place}:\n{call}"));
        }
        return;
    }
    let path = state.new_script_path();
    if state.manifest.get("package", "build").is_some() || path.symlink_metadata().is_ok() {
        state.advise(
            "Cargo runs no build script for this package. \
             Remove `build = false` from Cargo.toml, and run this again.",
        );
    } else {
        state.report_change(format!("write {}", path.display()));
        state.new_script = Some(format!("fn main() {{\n{call}}}\n"));
    }
}

/// Returns whether a package without libtorch has a use for cuda-link itself. One that only depends
/// on other people's CUDA crates is served by the wrappers alone.
pub(super) fn is_needed_beside_wrappers(state: &State<'_>) -> bool {
    let State {
        project, options, ..
    } = state;
    state.is_new_package()
        || options.git.is_some()
        || options.path.is_some()
        || source::declared(&project.package).next().is_some()
        || !state.package.choices.cuda_libs.is_empty()
        || features::has_kernel_source(&project.dir)
}

/// Returns the call of `configure()`, under a `cfg` if the dependency is optional.
fn configure_call(dependency: &Dependency) -> String {
    let features = dependency.enabled_by.iter();
    let conditions = features
        .map(|name| format!("feature = {name:?}"))
        .join(", ");
    let attribute = match dependency.enabled_by.len() {
        0 => String::new(),
        1 => format!("    #[cfg({conditions})]\n"),
        _ => format!("    #[cfg(any({conditions}))]\n"),
    };
    format!("{attribute}    {}::configure();\n", dependency.crate_name)
}

/// Returns whether the existing script makes a call that covers what the package links.
fn is_set_up(state: &State<'_>) -> bool {
    let mut calls = vec!["configure", "try_configure"];
    // Only `configure()` links the libraries in `cuda-libs`.
    if state.package.choices.cuda_libs.is_empty() {
        if state.needs_libtorch() {
            // `Kernels::torch` links libtorch too.
            calls.push("torch");
        } else {
            calls.extend(["Kernels", "Toolkit", "Libtorch"]);
        }
    }
    state.project.build_script_mentions(&calls)
}

/// Returns whether the script compiles CUDA code under no condition. A fresh clone has no record
/// of a build, so this is judged from the script's source.
pub(super) fn always_needs_nvcc(project: &Project) -> bool {
    let conditions = ["if", "match", "cfg", "cfg_attr", "try_compile", "hip"];
    project.build_script_mentions(&["Kernels", "cc_build"])
        && !project.build_script_mentions(&conditions)
}
