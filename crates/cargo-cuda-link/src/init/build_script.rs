//! Writes build.rs where there is none. The user's own is never touched.

use super::dependency::Dependency;
use super::state::State;
use crate::project::Project;

pub(super) fn set_up(state: &mut State<'_>, dependency: &Dependency) {
    let features = Vec::from_iter(
        dependency
            .features
            .iter()
            .map(|name| format!("feature = {name:?}")),
    );
    let gate = match features.as_slice() {
        [] => String::new(),
        [only] => format!("    #[cfg({only})]\n"),
        several => format!("    #[cfg(any({}))]\n", several.join(", ")),
    };
    let call = format!("{gate}    {}::configure();\n", dependency.crate_name);
    let path = state.project.dir.join("build.rs");
    match state.project.build_script() {
        Some(_) if state.project.build_script_mentions(sufficient_calls(state)) => {}
        Some(own) => state.outcome.advice.push(format!(
            "Add this line to `main` in {}{}:\n{call}",
            own.display(),
            if state.needs_libtorch() {
                ", in place of any linker flags for libtorch"
            } else {
                ""
            },
        )),
        None if state.manifest.get("package", "build").is_some()
            || path.symlink_metadata().is_ok() =>
        {
            let advice = "Cargo runs no build script for this package. Remove `build = false` from Cargo.toml";
            state
                .outcome
                .advice
                .push(format!("{advice}, and run this again."));
        }
        None => {
            state
                .outcome
                .changes
                .push(format!("write {}", path.display()));
            state.new_script = Some((path, format!("fn main() {{\n{call}}}\n")));
        }
    }
}

/// A script that has one of these needs no further line.
fn sufficient_calls(state: &State<'_>) -> &'static [&'static str] {
    match (
        state.package.choices.cuda_libs.is_empty(),
        state.needs_libtorch(),
    ) {
        (false, _) => &["configure", "try_configure"],
        // `Kernels::torch` links libtorch too.
        (true, true) => &["configure", "try_configure", "torch"],
        (true, false) => &[
            "configure",
            "try_configure",
            "Kernels",
            "Toolkit",
            "Libtorch",
        ],
    }
}

/// A fresh clone has no record of a build, so the script's text has to tell. Any condition in it leaves that open.
pub(super) fn always_needs_nvcc(project: &Project) -> bool {
    project.build_script_mentions(&["Kernels", "cc_build"])
        && !project.build_script_mentions(&["if", "match", "cfg", "cfg_attr", "try_compile", "hip"])
}
