//! Second copies of a library, and which of them the loader picks.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{Code, Finding, Severity, files, text};
use cuda_link_core::binary::short_name;
use cuda_link_core::loader::{Closure, Loaded, Loader, Provider, Route, System};
use semver::Version;

/// A copy's version, from the files of its package or else from its real name.
fn version(path: &Path) -> Option<Version> {
    let read = |name: &str| files::read_text(&files::parent(files::parent(path)).join(name)).ok();
    let name = short_name(&files::name(path));
    if name.starts_with("torch") || name.starts_with("c10") {
        let from_module = || Some(text::assigned(&read("version.py")?, "__version__")?.to_owned());
        return text::version(&read("build-version").or_else(from_module)?);
    }
    let from_header = || {
        let header = read("include/cudnn_version.h").filter(|_| name.starts_with("cudnn"))?;
        let [major, minor, patch] = ["CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL"]
            .map(|part| text::defined_number(&header, part));
        Some(Version::new(major?, minor?, patch?))
    };
    let real_name = files::name(&files::real(path));
    let in_name = real_name
        .split_once(".so.")
        .map(|(_, rest)| rest)
        .filter(|rest| rest.contains('.'));
    in_name.and_then(text::version).or_else(from_header)
}

fn describe(path: &Path) -> String {
    version(path).map_or(path.display().to_string(), |version| {
        format!("{} ({version})", path.display())
    })
}

/// `variable` are the folders in the loader's variable, and `installed` those of the libtorch that is selected now.
pub(super) fn check(
    closure: &Closure,
    system: &System,
    variable: &[PathBuf],
    installed: &[PathBuf],
) -> Vec<Finding> {
    let loader = Loader::new(system);
    let (mut findings, mut told) = (Vec::new(), HashSet::new());
    for library in closure
        .loaded
        .iter()
        .filter(|library| library.route != Route::System)
    {
        if matches!(library.provider, Provider::Os | Provider::Driver) {
            continue;
        }
        let (picked, file) = (&library.binary.path, files::name(library.name.as_ref()));
        let mut rivals = Vec::new();
        if library.route == Route::Variable {
            // What the loader would have tried without the variable.
            let hidden = library.parent.map(|asker| {
                loader
                    .search
                    .candidates(system, closure, asker, &library.name)
            });
            let hidden = hidden
                .into_iter()
                .flatten()
                .filter(|(_, route)| *route != Route::System);
            rivals.extend(hidden.map(|(path, _)| path));
            rivals.extend(installed.iter().map(|dir| dir.join(&file)));
        }
        rivals.extend(variable.iter().map(|dir| dir.join(&file)));
        let differs = |other: &PathBuf| {
            !files::same(other, picked) && files::stamp(other) != files::stamp(picked)
        };
        if let Some(other) = rivals
            .into_iter()
            .filter_map(|path| loader.existing(path))
            .find(differs)
            && told.insert((library.folder(), files::parent(&other).to_owned()))
        {
            findings.push(shadowed(library, &other, system, variable));
        }
    }
    findings
}

fn shadowed(library: &Loaded, other: &Path, system: &System, variable: &[PathBuf]) -> Finding {
    let picked = &library.binary.path;
    let is_libtorch = ["torch", "c10"]
        .iter()
        .any(|prefix| short_name(&library.name).starts_with(prefix));
    let what = format!(
        "the loader picks {} over {}",
        describe(picked),
        describe(other)
    );
    let severity = match version(picked).zip(version(other)) {
        _ if library.route != Route::Variable => Severity::Note,
        Some((own, theirs)) if is_libtorch && own != theirs => Severity::Fault,
        Some((own, theirs)) if own < theirs => Severity::Warning,
        _ if is_libtorch => Severity::Warning,
        _ => Severity::Note,
    };
    let finding = Finding::new(severity, Code::ShadowedLibrary, what);
    if severity == Severity::Note {
        return finding;
    }
    let (name, entry, better) = (
        system.target.library_path_variable(),
        library.folder().display(),
        files::parent(other),
    );
    let or_move = variable
        .iter()
        .any(|dir| dir == better)
        .then(|| format!(", or move it behind {}", better.display()));
    finding
        .why(format!("{entry} comes first on {name}"))
        .fix(format!(
            "take {entry} off {name}{}",
            or_move.unwrap_or_default()
        ))
}
