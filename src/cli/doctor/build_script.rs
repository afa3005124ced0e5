//! A build.rs that is missing, misplaced, or holds the recipe that people copy.

use cargo_metadata::DependencyKind;

use crate::base::{Code, Finding, Severity, files};
use crate::cli::project::Project;
use crate::package::lockfile::Lockfile;
use crate::package::{Package, TorchSys};

const RECIPE: [&str; 3] = ["copy-dt-needed-entries", "no-as-needed", "rustc-link-arg=-ltorch"];
const RECIPE_FAULTS: &str =
    "it sets no rpath in a package that depends on tch alone, and lld rejects --copy-dt-needed-entries";
const INIT: &str = "run `cargo cuda-link init`";

pub(super) fn check(project: &Project, package: &Package) -> Option<Finding> {
    let code = project.build_script_code();
    let calls_us = code.contains("cuda_link") && ["configure", "torch(true)"].iter().any(|call| code.contains(call));
    let lockfile = Lockfile::find(&project.dir, &project.package.name);
    let mut libraries = project.package.dependencies.iter().filter(|own| own.kind == DependencyKind::Normal);
    let is_served = calls_us || libraries.any(|library| lockfile.reaches(&library.name, &["cuda-link"], &|_, _| true));
    let is_needed = package.torch_sys == TorchSys::Certain && !package.doc_only;
    // A library may leave the linking to the programs that use it.
    let severity = if is_served || !package.has_program { Severity::Warning } else { Severity::Fault };
    let finding = |what: String| Finding::new(severity, Code::BuildScript, what);
    let misplaced = project.dir.join("src").join("build.rs");
    let is_module = || files::read_text(&misplaced).is_ok_and(|text| !text.contains("fn main"));

    Some(match project.build_script() {
        Some(script) if RECIPE.iter().any(|flag| code.contains(flag)) => {
            finding(format!("{} holds the copied linker recipe", script.display()))
                .why(RECIPE_FAULTS)
                .fix("replace those lines with `cuda_link::configure();`")
        }
        None if misplaced.is_file() && !is_module() && !is_served => {
            finding(format!("cargo never runs {}", misplaced.display()))
                .why("a build script belongs beside Cargo.toml, not in src")
                .fix(format!("move it to {}", project.dir.join("build.rs").display()))
        }
        _ if is_served || !is_needed => return None,
        Some(script) => finding(format!("{} does not call cuda_link::configure()", script.display()))
            .why("without it the linker drops the GPU backend, and the program has no rpath")
            .fix("add `cuda_link::configure();` to its `main`; `cargo cuda-link init` adds the dependency"),
        None => finding(format!("{} has no build script", project.package.name))
            .why("without one the linker drops the GPU backend, and the program has no rpath")
            .fix(INIT),
    })
}
