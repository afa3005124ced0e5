//! Writes build.rs where there is none. The user's own is never touched.

use super::dependency::Dependency;
use super::state::State;
use crate::cli::project::Project;

pub(super) fn set_up(state: &mut State<'_>, dependency: &Dependency) {
    let features = Vec::from_iter(dependency.features.iter().map(|name| format!("feature = {name:?}")));
    let gate = match features.as_slice() {
        [] => String::new(),
        [only] => format!("    #[cfg({only})]\n"),
        several => format!("    #[cfg(any({}))]\n", several.join(", ")),
    };
    let call = format!("{gate}    {}::configure();\n", dependency.crate_name);
    let path = state.project.dir.join("build.rs");
    match state.project.build_script() {
        Some(_) if state.project.build_script_code().contains(&dependency.crate_name) => {}
        Some(own) => state.outcome.advice.push(format!(
            "Add this line to `main` in {}{}:\n{call}\
             Cargo then no longer reruns it for every file of the package. If it reads any, print `rerun-if-changed` \
             for them,\nor set `watch-package = true` in [package.metadata.cuda-link].",
            own.display(),
            if state.needs_libtorch() { ", in place of any linker flags for libtorch" } else { "" },
        )),
        None if state.manifest.get("package", "build").is_some() || path.symlink_metadata().is_ok() => {
            let advice = "Cargo runs no build script for this package. Remove `build = false` from Cargo.toml";
            state.outcome.advice.push(format!("{advice}, and run this again."));
        }
        None => {
            state.outcome.changes.push(format!("write {}", path.display()));
            state.new_script = Some((path, format!("fn main() {{\n{call}}}\n")));
        }
    }
}

/// A fresh clone has no record of a build, so the script's text has to tell. Any condition in it leaves that open.
pub(super) fn always_needs_nvcc(project: &Project) -> bool {
    let code = project.build_script_code();
    let has_any = |words: &[&str]| words.iter().any(|word| code.contains(word));
    has_any(&["Kernels", "cc_build"]) && !has_any(&["if ", "match ", "cfg", "try_", "hip(true)"])
}
