//! Works out the inputs of a compile.
//!
//! A compiler reports the headers that it read, but not where it looked in vain. A new file in such
//! a place would change the result, so the `#include` lines are read too.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use cuda_link_core::base::files;

use super::includes::{self, Form, Mention};
use super::manifest::{Input, Manifest};
use super::scope::Scope;
use super::snapshot::FileSnapshot;
use crate::engine::policy::PathsInResults;

/// The inputs that decide which file a header's name leads to, when `file` asks for it.
fn inputs_for(scope: &Scope, mention: &Mention, file: &Path, source: &Path) -> Vec<Input> {
    let name = &mention.name;
    let on_path = || Input::Header(name.clone());
    let beside = |file: &Path| beside(scope, file, name.as_ref());
    match (mention.form, Path::new(name).has_root()) {
        (Form::Label, _) => Vec::new(),
        // A full path in a macro may as well be a log or a device.
        (Form::InMacro, true) => Vec::new(),
        // This is the same file in every checkout, so its path must not be made portable.
        (_, true) => vec![Input::File(name.clone())],
        (Form::Angled, false) => vec![on_path()],
        (Form::Quoted, false) => vec![on_path(), beside(file)],
        (Form::Forced, false) => vec![
            on_path(),
            Input::Beside(scope.paths.to_portable(name.as_ref())),
        ],
        (Form::InMacro, false) => vec![on_path(), beside(file), beside(source)],
    }
}

fn beside(scope: &Scope, file: &Path, name: &Path) -> Input {
    Input::Beside(scope.paths.to_portable(&file.with_file_name(name)))
}

/// Every file that a header's name may lead to, when `file` asks for it.
fn candidates(snapshot: &mut FileSnapshot<'_>, mention: &Mention, file: &Path) -> Vec<PathBuf> {
    let Mention { form, name } = mention;
    if *form == Form::Label || (*form == Form::InMacro && Path::new(name).has_root()) {
        return Vec::new();
    }
    let dirs = &snapshot.scope.include_dirs;
    let mut found = Vec::from_iter(
        snapshot
            .dirs_with(name)
            .into_iter()
            .map(|position| dirs[position].join(name)),
    );
    match form {
        Form::Quoted | Form::InMacro => found.push(file.with_file_name(name)),
        Form::Forced => found.push(name.into()),
        Form::Angled | Form::Label => {}
    }
    found
}

/// Before a compile, looks at all of the user's files that it may read, and returns them.
///
/// A later snapshot can then tell without a clock whether one has changed under the compiler.
pub(super) fn prescan_includes(snapshot: &mut FileSnapshot<'_>, source: &Path) -> Vec<PathBuf> {
    let scope = snapshot.scope;
    let mut pending = vec![source.to_owned()];
    pending.extend_from_slice(&scope.arguments.effects.named_files);
    // A name in a macro is followed only once some `#include` takes its name from a macro.
    let (mut named_in_macros, mut has_computed_include) = (Vec::new(), false);
    let (mut reached, mut visited) = (Vec::new(), HashSet::new());

    while let Some(file) = pending.pop() {
        let path = scope.full_path(&file);
        let is_users_file = !scope.is_installed(&path) && snapshot.file_digest(&file).is_some();
        if !is_users_file || !visited.insert(files::real(&path)) {
            continue;
        }
        let scan = snapshot.scan(&file).unwrap_or_default();
        let from_flags = if file == source {
            &scope.mentions[..]
        } else {
            &[]
        };
        for mention in scan.mentions.iter().chain(from_flags) {
            for input in inputs_for(scope, mention, &file, source) {
                snapshot.fingerprint(&input);
            }
            let list = if mention.form == Form::InMacro {
                &mut named_in_macros
            } else {
                &mut pending
            };
            list.extend(candidates(snapshot, mention, &file));
        }
        has_computed_include |= scan.has_computed_include;
        if has_computed_include {
            pending.append(&mut named_in_macros);
        }
        reached.push(file);
    }
    reached
}

/// The manifest of a compile of `source` that has `read` these files, or the reason why it can
/// have none.
///
/// The `prescanned` files count too. gcc reports a system header with its links resolved, and does
/// not report a copy of one that has `#pragma once`.
pub(super) fn manifest(
    snapshot: &mut FileSnapshot<'_>,
    source: &Path,
    read: &[PathBuf],
    prescanned: &[PathBuf],
) -> Result<Manifest, String> {
    let scope = snapshot.scope;
    let mut collector = Collector::new(scope, source);
    collector.add_mentions(&scope.mentions, source);
    for file in read.iter().map(PathBuf::as_path).chain([source]) {
        collector.add_read_file(snapshot, file)?;
    }
    for file in prescanned
        .iter()
        .chain(&scope.arguments.effects.named_files)
    {
        collector
            .inputs
            .insert(Input::File(scope.paths.to_portable(file)));
    }
    Ok(snapshot.manifest(collector.finish(read)?.iter()))
}

/// Gathers the inputs of one compile, file by file.
struct Collector<'a> {
    scope: &'a Scope,
    source: &'a Path,
    inputs: BTreeSet<Input>,
    /// The names in `#line`, which compilers report although they do not read them.
    labels: Vec<PathBuf>,
    names_in_macros: BTreeSet<String>,
    unreadable: Vec<&'a Path>,
    /// The files with an `#include` whose name comes from a macro.
    with_computed_include: Vec<&'a Path>,
    /// Some file or flag can put the path of any of the user's files into the result.
    names_files: bool,
}

impl<'a> Collector<'a> {
    fn new(scope: &'a Scope, source: &'a Path) -> Collector<'a> {
        let mut inputs = BTreeSet::new();
        let may_name_others = scope.paths_in_results == PathsInResults::OfFirstCompile;
        if scope.arguments.records_paths() && !may_name_others {
            inputs.insert(Input::working_dir());
        }
        Collector {
            scope,
            source,
            inputs,
            labels: Vec::new(),
            names_in_macros: BTreeSet::new(),
            unreadable: Vec::new(),
            with_computed_include: Vec::new(),
            names_files: scope
                .arguments
                .effects
                .defines
                .iter()
                .any(|define| includes::names_its_file(define)),
        }
    }

    fn add_mentions(&mut self, mentions: &[Mention], file: &Path) {
        for mention in mentions {
            self.inputs
                .extend(inputs_for(self.scope, mention, file, self.source));
            if mention.form == Form::Label {
                self.labels.push(mention.name.clone().into());
            } else if mention.form == Form::InMacro {
                self.names_in_macros.insert(mention.name.clone());
            }
        }
    }

    fn add_read_file(
        &mut self,
        snapshot: &mut FileSnapshot<'_>,
        file: &'a Path,
    ) -> Result<(), String> {
        let paths = &self.scope.paths;
        let portable = paths.to_portable(file);
        // In another checkout this path would still name our file, and not its own.
        if Path::new(&portable).starts_with(&paths.working_dir) {
            self.inputs.insert(Input::working_dir());
        }
        // gcc resolves links in the paths of system headers. Another view's links may lead
        // elsewhere, while this file stays as it is.
        if let Some(view) = &self.scope.view
            && Path::new(&portable).has_root()
            && !self.scope.is_system_header(file)
        {
            self.inputs.insert(Input::Folder(paths.to_portable(view)));
        }
        self.inputs.insert(Input::File(portable));
        let Some(scan) = snapshot.scan(file) else {
            self.unreadable.push(file);
            return Ok(());
        };
        if let Some(cause) = scan.uncacheable {
            return Err(format!("{} has {cause}", file.display()));
        }
        self.add_mentions(&scan.mentions, file);
        self.names_files |= scan.names_its_file;
        if scan.has_computed_include {
            self.with_computed_include.push(file);
        }
        Ok(())
    }

    fn finish(mut self, read: &[PathBuf]) -> Result<BTreeSet<Input>, String> {
        let is_label = |file: &Path| self.labels.iter().any(|label| file.ends_with(label));
        if let Some(file) = self.unreadable.iter().find(|file| !is_label(file)) {
            return Err(format!("{} cannot be read", file.display()));
        }
        if self.names_files && self.scope.paths_in_results == PathsInResults::Exact {
            for file in read.iter().map(PathBuf::as_path).chain([self.source]) {
                if file.has_root() && !self.scope.is_installed(file) {
                    let dir = self.scope.paths.to_portable(files::parent(file));
                    self.inputs.insert(Input::Folder(dir));
                }
            }
        }
        for file in read {
            // A name that macros put together shows only in the path of the file that was read.
            for name in self
                .scope
                .include_dirs
                .iter()
                .filter_map(|dir| file.strip_prefix(dir).ok())
            {
                self.inputs
                    .insert(Input::Header(name.display().to_string()));
                let places = self.with_computed_include.iter();
                self.inputs
                    .extend(places.map(|includer| beside(self.scope, includer, name)));
            }
            // A full path in a macro is the same file in every checkout, even below a root.
            if file.has_root() && self.names_in_macros.contains(&*file.to_string_lossy()) {
                self.inputs.insert(Input::File(file.display().to_string()));
            }
        }
        Ok(self.inputs)
    }
}
