//! Reports a library that exists twice, where `LD_LIBRARY_PATH` or its equivalent has one copy.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{Code, Finding, Severity, files, text};
use cuda_link_core::binary::short_name;
use cuda_link_core::loader::{Closure, Loaded, Loader, Provider, Route, System};
use semver::Version;

/// Returns whether this is the file name of one of libtorch's libraries.
pub(super) fn is_torch_library(file: &str) -> bool {
    let name = short_name(file);
    name.starts_with("torch") || name.starts_with("c10")
}

/// `path_dirs` are the folders in the loader's variable, and `libtorch_dirs` are those of the
/// libtorch that a build would use now.
pub(super) fn check(
    closure: &Closure,
    system: &System,
    path_dirs: &[PathBuf],
    libtorch_dirs: &[PathBuf],
) -> Vec<Finding> {
    let loader = Loader::new(system);
    let mut findings = Vec::new();
    // Report each pair of folders only once.
    let mut reported = HashSet::new();
    for library in &closure.loaded {
        let comes_with_machine = matches!(library.provider, Provider::Os | Provider::Driver);
        if comes_with_machine || library.route == Route::System {
            continue;
        }
        let file = files::name(library.name.as_ref());
        let mut others = Vec::new();
        if library.route == Route::Variable {
            // Add the paths that the loader would have tried without the variable.
            if let Some(parent) = library.parent {
                let search = &loader.search;
                let mut tried = search.candidates(system, closure, parent, &library.name);
                tried.retain(|(_, route)| *route != Route::System);
                others.extend(tried.into_iter().map(|(path, _)| path));
            }
            others.extend(libtorch_dirs.iter().map(|dir| dir.join(&file)));
        }
        others.extend(path_dirs.iter().map(|dir| dir.join(&file)));

        let mut existing = others.into_iter().filter_map(|path| loader.existing(path));
        if let Some(other) = existing.find(|other| differ(other, &library.binary.path))
            && reported.insert((library.folder(), files::parent(&other).to_owned()))
        {
            findings.push(shadowed(library, &other, system, path_dirs));
        }
    }
    findings
}

fn differ(a: &Path, b: &Path) -> bool {
    !files::same(a, b) && files::stamp(a) != files::stamp(b)
}

/// Returns the finding that the loader picks `library` over `other`.
fn shadowed(library: &Loaded, other: &Path, system: &System, path_dirs: &[PathBuf]) -> Finding {
    let picked = &library.binary.path;
    let is_libtorch = is_torch_library(&library.name);
    let severity = match version(picked).zip(version(other)) {
        _ if library.route != Route::Variable => Severity::Note,
        Some((picked, other)) if is_libtorch && picked != other => Severity::Fault,
        Some((picked, other)) if picked < other => Severity::Warning,
        _ if is_libtorch => Severity::Warning,
        _ => Severity::Note,
    };
    let (winner, loser) = (describe(picked), describe(other));
    let what = format!("the loader picks {winner} over {loser}");
    let finding = Finding::new(severity, Code::ShadowedLibrary, what);
    if severity == Severity::Note {
        return finding;
    }
    let variable = system.target.library_path_variable();
    let dir = library.folder().display();
    let other_dir = files::parent(other);
    let why = format!("{dir} comes first on {variable}");
    let mut fix = format!("take {dir} off {variable}");
    if path_dirs.iter().any(|entry| entry == other_dir) {
        fix += &format!(", or move it behind {}", other_dir.display());
    }
    finding.why(why).fix(fix)
}

fn describe(path: &Path) -> String {
    match version(path) {
        Some(version) => format!("{} ({version})", path.display()),
        None => path.display().to_string(),
    }
}

/// Returns a library's version, from its real file name or from other files of its package.
fn version(path: &Path) -> Option<Version> {
    let root = files::parent(files::parent(path));
    let read = |file: &str| files::read_text(&root.join(file)).ok();
    let name = files::name(path);
    if is_torch_library(&name) {
        return match read("build-version") {
            Some(version) => text::version(&version),
            None => text::version(text::assigned(&read("version.py")?, "__version__")?),
        };
    }
    // A lone number after `.so.` is only the ABI's version.
    if let Some((_, suffix)) = files::name(&files::real(path)).split_once(".so.")
        && suffix.contains('.')
        && let Some(version) = text::version(suffix)
    {
        return Some(version);
    }
    if !short_name(&name).starts_with("cudnn") {
        return None;
    }
    let header = read("include/cudnn_version.h")?;
    let [major, minor, patch] = ["CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL"]
        .map(|part| text::defined_number(&header, part));
    Some(Version::new(major?, minor?, patch?))
}
