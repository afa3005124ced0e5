//! Second copies of a library, and which of them the loader picks.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use semver::Version;

use super::Doctor;
use crate::binary::loader::{Closure, Loader, Route};
use crate::binary::short_name;
use crate::binary::system::{self, System};
use crate::check::{Code, Finding, Severity};
use crate::{files, text};

/// A copy's version, from the files of its package or else from its real name.
fn version(path: &Path) -> Option<Version> {
    let read = |name: &str| files::read_text(&files::parent(files::parent(path)).join(name)).ok();
    let name = short_name(&files::name(path));
    if name.starts_with("torch") || name.starts_with("c10") {
        return text::version(
            &read("build-version").or_else(|| Some(text::assigned(&read("version.py")?, "__version__")?.to_owned()))?,
        );
    }
    let from_header = || {
        let header = read("include/cudnn_version.h").filter(|_| name.starts_with("cudnn"))?;
        let [major, minor, patch] =
            ["CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL"].map(|part| text::defined_number(&header, part));
        Some(Version::new(major?, minor?, patch?))
    };
    let real_name = files::name(&files::real(path));
    real_name
        .split_once(".so.")
        .filter(|(_, rest)| rest.contains('.'))
        .and_then(|(_, rest)| text::version(rest))
        .or_else(from_header)
}

fn describe(path: &Path) -> String {
    version(path).map_or(path.display().to_string(), |version| format!("{} ({version})", path.display()))
}

impl Doctor<'_> {
    /// `installed` are the folders of the libtorch that is selected now.
    pub(super) fn copies(&self, closure: &Closure, system: &System, variable: &[PathBuf], installed: &[PathBuf]) {
        let loader = Loader::new(system);
        let name = system.target.library_path_variable();
        let mut told = HashSet::new();
        for library in closure.loaded.iter().filter(|library| {
            !system::is_os_library(system.target.os, &library.name) && !system::is_driver(&library.name)
        }) {
            let (picked, file) = (&library.binary.path, files::name(library.name.as_ref()));
            let by_variable = library.route == Route::Variable;
            let hidden = library
                .parent
                .filter(|_| by_variable)
                .map(|asker| loader.candidates(closure, asker, &library.name))
                .unwrap_or_default();
            let hidden = hidden.into_iter().filter(|(_, route)| *route != Route::System).map(|(path, _)| path);
            let elsewhere = installed.iter().filter(|_| by_variable).chain(variable).map(|dir| dir.join(&file));
            let mut others = hidden.chain(elsewhere).filter_map(|path| loader.existing(path));
            let Some(other) =
                others.find(|other| !files::same(other, picked) && files::stamp(other) != files::stamp(picked))
            else {
                continue;
            };
            if library.route == Route::System
                || !told.insert((files::parent(picked).to_owned(), files::parent(&other).to_owned()))
            {
                continue;
            }
            let is_libtorch = ["torch", "c10"].iter().any(|prefix| short_name(&file).starts_with(prefix));
            let versions = version(picked).zip(version(&other));
            let severity = match versions {
                _ if !by_variable => Severity::Note,
                Some((own, theirs)) if is_libtorch && own != theirs => Severity::Fault,
                Some((own, theirs)) if own < theirs => Severity::Warning,
                _ if is_libtorch => Severity::Warning,
                _ => Severity::Note,
            };
            let finding = Finding::new(
                severity,
                Code::ShadowedLibrary,
                format!("the loader picks {} over {}", describe(picked), describe(&other)),
            );
            let (entry, better) = (files::parent(picked).display(), files::parent(&other));
            let or_move =
                variable.iter().any(|dir| dir == better).then(|| format!(", or move it behind {}", better.display()));
            self.context.report(match severity {
                Severity::Note => finding,
                _ => finding
                    .why(format!("{entry} comes first on {name}"))
                    .fix(format!("take {entry} off {name}{}", or_move.unwrap_or_default())),
            });
        }
    }
}
