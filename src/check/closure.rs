//! What keeps a set of libraries from loading.

use crate::base::{Code, Finding, Os, Severity, text};
use crate::loader::{Closure, Missing, Provider, System, provider};

pub(super) const REDISTRIBUTABLE: &str =
    "install the latest Microsoft Visual C++ Redistributable (vc_redist.x64.exe, or vc_redist.arm64.exe)";

type Advice<'a> = &'a dyn Fn(&Missing) -> String;

/// The missing libraries that ought to be here.
pub(crate) fn absent<'a>(closure: &'a Closure, system: &System) -> Vec<&'a Missing> {
    // Nix and Guix have no default folders: there the compiler driver supplies the system's libraries.
    let sees_system = system.visible && closure.missing.iter().all(|missing| missing.name != "libc.so.6");
    let is_expected = |missing: &&Missing| match Provider::by_name(system.target.os, &missing.name) {
        // It belongs to the machine that runs the program, and a build machine need not have one.
        Provider::Driver => false,
        Provider::Os | Provider::Distribution => sees_system,
        Provider::Install => true,
    };
    closure.missing.iter().filter(is_expected).collect()
}

/// Every library that is damaged or absent. `fix` gives the advice for one that is absent.
pub(crate) fn loadable(closure: &Closure, system: &System, severity: Severity, fix: Advice<'_>) -> Vec<Finding> {
    let mut findings: Vec<_> = closure.damaged.iter().map(|(path, error)| Finding::unreadable(path, error)).collect();
    let is_runtime = |missing: &&Missing| system.target.os == Os::Windows && provider::is_vc_runtime(&missing.name);
    let (runtime, others): (Vec<_>, Vec<_>) = absent(closure, system).into_iter().partition(is_runtime);
    if !runtime.is_empty() {
        let names: Vec<_> = runtime.iter().map(|missing| missing.name.as_str()).collect();
        let what = "the Microsoft Visual C++ Redistributable is missing or too old";
        let finding = Finding::new(severity, Code::VcRuntime, what)
            .why(format!("Windows has no {}, and blames whichever DLL asks for it", names.join(", ")))
            .fix(REDISTRIBUTABLE);
        findings.push(finding);
    }
    for missing in others {
        let mut why = format!("it is needed by {}\n", closure.chain(missing.needed_by));
        why += &match missing.sought.as_slice() {
            [] => "there is no folder to seek it in".to_owned(),
            folders => format!("sought in {}", text::join_paths(folders)),
        };
        why.extend(
            missing.foreign.iter().map(|other| format!("\n{} is built for {}", other.path.display(), other.cpu)),
        );
        let finding = Finding::new(severity, Code::MissingLibrary, format!("{} was not found", missing.name));
        findings.push(finding.why(why).fix(fix(missing)));
    }
    findings
}

/// The advice for a library that another asks for by a path, so that no search can help.
pub(crate) fn at_fixed_path(closure: &Closure, missing: &Missing) -> String {
    let asker = &closure.loaded[missing.needed_by].binary;
    let [name, file] = [&*missing.recorded, &asker.path.to_string_lossy()].map(text::shell_quote);
    let edit = match asker.os {
        Os::Apple => format!("install_name_tool -change {name} COPY {file} && codesign --force --sign - {file}"),
        _ => format!("patchelf --replace-needed {name} COPY {file}"),
    };
    format!("install it at that very path, or name your COPY of it with `{edit}`")
}
