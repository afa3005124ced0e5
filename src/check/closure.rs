//! What keeps a set of libraries from loading.

use super::{Code, Finding, Severity};
use crate::binary::loader::{Closure, Missing};
use crate::binary::system::{self, System};
use crate::lean::Gather;
use crate::target::Os;
use crate::text;

pub(crate) const REDISTRIBUTABLE: &str =
    "install the latest Microsoft Visual C++ Redistributable (vc_redist.x64.exe, or vc_redist.arm64.exe)";

/// Every library that is damaged or absent. `fix` gives the advice for one that is absent.
pub(crate) fn loadable(
    closure: &Closure,
    system: &System,
    severity: Severity,
    fix: &dyn Fn(&Missing) -> String,
) -> Vec<Finding> {
    let mut findings = closure.damaged.iter().map(|(path, error)| Finding::unreadable(path, error)).gather();
    let os = system.target.os;
    // A wheel may count on these being part of the system.
    let comes_with_target = |name: &str| {
        system::is_os_library(os, name)
            || system::is_compiler_runtime(name)
            || system::is_vc_runtime(name)
            || name == "libz.so.1"
    };
    // The driver belongs to the machine that runs the program, and a build machine need not have one.
    let absent = closure.missing.iter().filter(|missing| !system::is_driver(&missing.name));
    // Nix and Guix have no default folders: there the compiler driver supplies the system's libraries.
    let sees_system = system.visible && closure.missing.iter().all(|missing| missing.name != "libc.so.6");
    let absent = absent.filter(|missing| sees_system || !comes_with_target(&missing.name));
    let (runtime, others): (Vec<_>, Vec<_>) =
        absent.partition(|missing| os == Os::Windows && system::is_vc_runtime(&missing.name));
    if !runtime.is_empty() {
        let names = runtime.iter().map(|missing| missing.name.as_str()).gather();
        findings.push(
            Finding::new(severity, Code::VcRuntime, "the Microsoft Visual C++ Redistributable is missing or too old")
                .why(format!("Windows has no {}, and blames whichever DLL asks for it", names.join(", ")))
                .fix(REDISTRIBUTABLE),
        );
    }
    for missing in others {
        let sought = match missing.sought.as_slice() {
            [] => "there is no folder to seek it in".to_owned(),
            folders => format!("sought in {}", text::join_paths(folders)),
        };
        let foreign: String = missing
            .foreign
            .iter()
            .map(|other| format!("\n{} is built for {}", other.path.display(), other.cpu))
            .collect();
        findings.push(
            Finding::new(severity, Code::MissingLibrary, format!("{} was not found", missing.name))
                .why(format!("it is needed by {}\n{sought}{foreign}", closure.chain(missing.needed_by)))
                .fix(fix(missing)),
        );
    }
    findings
}
