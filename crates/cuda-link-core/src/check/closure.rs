//! Reports the missing and damaged libraries that would keep a closure from loading.

use crate::base::{Code, Finding, Os, Severity, files, text};
use crate::loader::{Closure, Missing, Provider, System, provider};

pub(super) const REDISTRIBUTABLE: &str = "install the latest Microsoft Visual C++ Redistributable \
    (vc_redist.x64.exe, or vc_redist.arm64.exe)";

/// Gives the fix for a missing library.
type Advice<'a> = &'a mut dyn FnMut(&Missing) -> String;

/// Returns the missing libraries that this machine ought to have.
pub fn absent<'a>(closure: &'a Closure, system: &System) -> Vec<&'a Missing> {
    // Nix and Guix have no default folders. There the compiler driver supplies the system's
    // libraries, and even libc appears to be missing.
    let is_libc = |missing: &Missing| missing.name == "libc.so.6";
    let sees_system = system.visible && !closure.missing.iter().any(is_libc);
    let os = system.target.os;
    let is_expected = |missing: &&Missing| match Provider::by_name(os, &missing.name) {
        // Only the machine that runs the program needs a driver.
        Provider::Driver => false,
        Provider::Os | Provider::Distribution => sees_system,
        Provider::Install => true,
    };
    closure.missing.iter().filter(is_expected).collect()
}

/// Reports every library that is damaged or absent.
pub fn loadable(
    closure: &Closure,
    system: &System,
    severity: Severity,
    fix: Advice<'_>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, error) in &closure.damaged {
        findings.push(Finding::unreadable(path, error));
    }
    findings.extend(all_present(closure, system, severity, fix));
    findings
}

/// Reports every library that is absent. Libraries with the same fix share one finding.
pub fn all_present(
    closure: &Closure,
    system: &System,
    severity: Severity,
    fix: Advice<'_>,
) -> Vec<Finding> {
    let mut vc_runtime = Vec::new();
    let mut groups: Vec<(String, Vec<&Missing>)> = Vec::new();
    for missing in absent(closure, system) {
        if system.target.os == Os::Windows && provider::is_vc_runtime(&missing.name) {
            vc_runtime.push(missing.name.as_str());
            continue;
        }
        let advice = fix(missing);
        match groups.iter_mut().find(|(known, _)| *known == advice) {
            Some((_, group)) => group.push(missing),
            None => groups.push((advice, vec![missing])),
        }
    }
    let mut findings = Vec::new();
    if !vc_runtime.is_empty() {
        let names = vc_runtime.join(", ");
        let what = "the Microsoft Visual C++ Redistributable is missing or too old";
        let why = format!("Windows has no {names}, and blames whichever DLL asks for it");
        let finding = Finding::new(severity, Code::VcRuntime, what);
        findings.push(finding.why(why).fix(REDISTRIBUTABLE));
    }
    for (advice, group) in groups {
        findings.push(not_found(closure, &group, severity).fix(advice));
    }
    findings
}

fn not_found(closure: &Closure, group: &[&Missing], severity: Severity) -> Finding {
    let names = Vec::from_iter(group.iter().map(|missing| missing.name.as_str())).join(", ");
    let (what, subject) = match group {
        [_] => (format!("{names} was not found"), "it is"),
        _ => (format!("{names} were not found"), "they are"),
    };
    let chains = group.iter().map(|missing| closure.chain(missing.needed_by));
    let chains = files::unique(chains.collect()).join(", ");
    let mut why = format!("{subject} needed by {chains}\n");
    let sought = files::unique(group.iter().flat_map(|missing| &missing.sought).collect());
    if sought.is_empty() {
        why += "there is no folder to seek it in";
    } else {
        why += &format!("sought in {}", text::join_paths(&sought));
    }
    for other in group.iter().flat_map(|missing| &missing.foreign) {
        why += &format!("\n{} is built for {}", other.path.display(), other.cpu);
    }
    Finding::new(severity, Code::MissingLibrary, what).why(why)
}

/// Returns the fix for a missing library that is needed by its path, so that no search can help.
pub fn at_fixed_path(closure: &Closure, missing: &Missing) -> String {
    let user = closure.binary(missing.needed_by);
    let name = text::shell_quote(&missing.recorded);
    let file = text::shell_quote(&user.path.to_string_lossy());
    let edit = match user.os {
        Os::Apple => format!(
            "install_name_tool -change {name} COPY {file} && codesign --force --sign - {file}"
        ),
        _ => format!("patchelf --replace-needed {name} COPY {file}"),
    };
    format!("install it at that very path, or name your COPY of it with `{edit}`")
}

#[cfg(test)]
mod tests;
