//! Checks for a build.rs that is missing, misplaced or never calls `configure()`, or that has the
//! linker flags which tch users commonly copy.

use cuda_link_core::base::{Code, Finding, Os, Severity, Target, files};
use cuda_link_core::package::TorchSys;

use super::member::{LinkSetUp, Member};

/// A script that prints one of these has the copied linker flags.
const RECIPE: [&str; 2] = ["copy-dt-needed-entries", "rustc-link-arg=-ltorch"];
const WHY_NOT_RECIPE: &str = "it sets no rpath in a package that depends on tch alone, \
                              and lld rejects --copy-dt-needed-entries";
const WHY_CONFIGURE: &str =
    "without it, plain cargo drops the GPU backend and gives the program no rpath";

/// Adds to a `fix` that edits a program's source the way for someone who cannot.
pub(super) fn or_exec(fix: &str, target: &Target) -> String {
    if target.os != Os::Linux {
        return fix.to_owned();
    }
    format!(
        "{fix}\nif the source is not yours, run its `cargo build` or `cargo install` \
         after `cargo cuda-link exec --`"
    )
}

/// `may_be_broken` is false if the package's programs have been examined and have no fault.
pub(super) fn check(member: &Member<'_>, may_be_broken: bool) -> Option<Finding> {
    let package = &member.request.package;
    let is_unconfigured = member.link_set_up == LinkSetUp::Absent;
    // A library may leave the linking to the programs that use it.
    let severity = if is_unconfigured && package.has_program && may_be_broken {
        Severity::Fault
    } else {
        Severity::Warning
    };
    let finding = |what: String| Finding::new(severity, Code::BuildScript, what);
    let target = &member.context.machine.target;
    let script = member.project.build_script();

    if let (Some(script), Some(run)) = (&script, member.run)
        && RECIPE.iter().any(|flag| run.has_printed(flag))
    {
        let what = format!("{} holds the copied linker recipe", script.display());
        let fix = "replace those lines with `cuda_link::configure();`";
        return Some(finding(what).why(WHY_NOT_RECIPE).fix(or_exec(fix, target)));
    }
    if !is_unconfigured {
        return None;
    }

    // Without a `main`, src/build.rs is an ordinary module.
    let dir = &member.project.dir;
    let in_src = dir.join("src").join("build.rs");
    let is_module = files::read_text(&in_src).is_ok_and(|code| !code.contains("fn main"));
    if script.is_none() && in_src.is_file() && !is_module {
        let finding = finding(format!("cargo never runs {}", in_src.display()))
            .why("a build script belongs beside Cargo.toml, not in src")
            .fix(format!("move it to {}", dir.join("build.rs").display()));
        return Some(finding);
    }
    if package.torch_sys < TorchSys::Possible || package.doc_only {
        return None;
    }

    let name = member.name();
    let init = format!("`cargo cuda-link init -p {name}`");
    let (what, fix) = match script {
        Some(script) => (
            format!("{} does not call cuda_link::configure()", script.display()),
            format!("add `cuda_link::configure();` to its `main`; {init} adds the dependency"),
        ),
        None => (
            format!("{name} uses libtorch, and has no build script to call cuda_link::configure()"),
            format!("run {init}"),
        ),
    };
    Some(finding(what).why(WHY_CONFIGURE).fix(or_exec(&fix, target)))
}
