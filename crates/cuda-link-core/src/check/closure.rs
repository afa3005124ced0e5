//! What keeps a set of libraries from loading.

use crate::base::{Code, Finding, Os, Severity, files, text};
use crate::loader::{Closure, Missing, Provider, System, provider};

pub(super) const REDISTRIBUTABLE: &str = "install the latest Microsoft Visual C++ Redistributable (vc_redist.x64.exe, or vc_redist.arm64.exe)";

type Advice<'a> = &'a mut dyn FnMut(&Missing) -> String;

/// The missing libraries that ought to be here.
pub fn absent<'a>(closure: &'a Closure, system: &System) -> Vec<&'a Missing> {
    // Nix and Guix have no default folders: there the compiler driver supplies the system's libraries.
    let sees_system = system.visible
        && closure
            .missing
            .iter()
            .all(|missing| missing.name != "libc.so.6");
    let is_expected = |missing: &&Missing| match Provider::by_name(system.target.os, &missing.name)
    {
        // It belongs to the machine that runs the program, and a build machine need not have one.
        Provider::Driver => false,
        Provider::Os | Provider::Distribution => sees_system,
        Provider::Install => true,
    };
    closure.missing.iter().filter(is_expected).collect()
}

/// Every library that is damaged or absent. `fix` gives the advice for one that is absent.
/// Those that have the same cure, as when a whole folder is gone, share a finding.
pub fn loadable(
    closure: &Closure,
    system: &System,
    severity: Severity,
    fix: Advice<'_>,
) -> Vec<Finding> {
    let damaged = closure
        .damaged
        .iter()
        .map(|(path, error)| Finding::unreadable(path, error));
    damaged
        .chain(all_present(closure, system, severity, fix))
        .collect()
}

/// The part of [`loadable`] that is about absent libraries.
pub fn all_present(
    closure: &Closure,
    system: &System,
    severity: Severity,
    fix: Advice<'_>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let is_runtime = |missing: &&Missing| {
        system.target.os == Os::Windows && provider::is_vc_runtime(&missing.name)
    };
    let (runtime, others): (Vec<_>, Vec<_>) =
        absent(closure, system).into_iter().partition(is_runtime);
    if !runtime.is_empty() {
        let names: Vec<_> = runtime
            .iter()
            .map(|missing| missing.name.as_str())
            .collect();
        let what = "the Microsoft Visual C++ Redistributable is missing or too old";
        let finding = Finding::new(severity, Code::VcRuntime, what)
            .why(format!(
                "Windows has no {}, and blames whichever DLL asks for it",
                names.join(", ")
            ))
            .fix(REDISTRIBUTABLE);
        findings.push(finding);
    }
    let mut groups: Vec<(String, Vec<&Missing>)> = Vec::new();
    for missing in others {
        let advice = fix(missing);
        match groups.iter_mut().find(|(known, _)| *known == advice) {
            Some((_, group)) => group.push(missing),
            None => groups.push((advice, vec![missing])),
        }
    }
    findings.extend(
        groups
            .into_iter()
            .map(|(advice, group)| not_found(closure, &group, severity).fix(advice)),
    );
    findings
}

fn not_found(closure: &Closure, group: &[&Missing], severity: Severity) -> Finding {
    let names = Vec::from_iter(group.iter().map(|missing| missing.name.as_str())).join(", ");
    let (what, subject) = match group {
        [_] => (format!("{names} was not found"), "it is"),
        _ => (format!("{names} were not found"), "they are"),
    };
    let chains = files::unique(
        group
            .iter()
            .map(|missing| closure.chain(missing.needed_by))
            .collect(),
    );
    let mut why = format!("{subject} needed by {}\n", chains.join(", "));
    why += &match files::unique(group.iter().flat_map(|missing| &missing.sought).collect())
        .as_slice()
    {
        [] => "there is no folder to seek it in".to_owned(),
        folders => format!("sought in {}", text::join_paths(folders)),
    };
    for other in group.iter().flat_map(|missing| &missing.foreign) {
        why += &format!("\n{} is built for {}", other.path.display(), other.cpu);
    }
    Finding::new(severity, Code::MissingLibrary, what).why(why)
}

/// The advice for a library that another asks for by a path, so that no search can help.
pub fn at_fixed_path(closure: &Closure, missing: &Missing) -> String {
    let asker = &closure.loaded[missing.needed_by].binary;
    let [name, file] = [&*missing.recorded, &asker.path.to_string_lossy()].map(text::shell_quote);
    let edit = match asker.os {
        Os::Apple => format!(
            "install_name_tool -change {name} COPY {file} && codesign --force --sign - {file}"
        ),
        _ => format!("patchelf --replace-needed {name} COPY {file}"),
    };
    format!("install it at that very path, or name your COPY of it with `{edit}`")
}
