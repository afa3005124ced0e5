//! A build.rs that is missing or misplaced, that never configures, or that holds the recipe which people copy.

use cuda_link_core::base::{Code, Finding, Severity, files};
use cuda_link_core::package::TorchSys;

use super::member::{Member, Service};

const RECIPE: [&str; 2] = ["copy-dt-needed-entries", "rustc-link-arg=-ltorch"];
const RECIPE_FAULTS: &str = "it sets no rpath in a package that depends on tch alone, and lld rejects --copy-dt-needed-entries";
const WITHOUT_IT: &str =
    "without it the linker drops the GPU backend, and the program has no rpath";

/// `may_be_broken` is false once the package's programs have been examined and found whole.
pub(super) fn check(member: &Member<'_>, may_be_broken: bool) -> Option<Finding> {
    let (project, package, name) = (
        member.project,
        &member.request.package,
        &member.project.package.name,
    );
    let is_needed = package.torch_sys >= TorchSys::Possible && !package.doc_only;
    let is_unserved = member.service == Service::Absent;
    // A library may leave the linking to the programs that use it.
    let severity = if is_unserved && package.has_program && may_be_broken {
        Severity::Fault
    } else {
        Severity::Warning
    };
    let finding = |what: String| Finding::new(severity, Code::BuildScript, what);
    let has_recipe = member
        .run
        .as_ref()
        .is_some_and(|run| RECIPE.iter().any(|flag| run.has_printed(flag)));
    let misplaced = project.dir.join("src").join("build.rs");
    let is_module = || files::read_text(&misplaced).is_ok_and(|text| !text.contains("fn main"));
    let init = format!("`cargo cuda-link init -p {name}`");

    Some(match project.build_script() {
        Some(script) if has_recipe => finding(format!(
            "{} holds the copied linker recipe",
            script.display()
        ))
        .why(RECIPE_FAULTS)
        .fix("replace those lines with `cuda_link::configure();`"),
        _ if !is_unserved => return None,
        None if misplaced.is_file() && !is_module() => {
            finding(format!("cargo never runs {}", misplaced.display()))
                .why("a build script belongs beside Cargo.toml, not in src")
                .fix(format!(
                    "move it to {}",
                    project.dir.join("build.rs").display()
                ))
        }
        _ if !is_needed => return None,
        Some(script) => finding(format!(
            "{} does not call cuda_link::configure()",
            script.display()
        ))
        .why(WITHOUT_IT)
        .fix(format!(
            "add `cuda_link::configure();` to its `main`; {init} adds the dependency"
        )),
        None => finding(format!(
            "{name} uses libtorch, and has no build script to call cuda_link::configure()"
        ))
        .why(WITHOUT_IT)
        .fix(format!("run {init}")),
    })
}
