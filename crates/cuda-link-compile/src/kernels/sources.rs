//! The files to compile.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{Code, Finding, Result, Severity, files};
use cuda_link_core::context::{Journal, Machine};

use super::folder_watch::FolderWatch;
use super::pattern::{FileIndex, Filter, Found, Search};
use super::spec::{Output, Spec};

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| {
        extensions
            .iter()
            .any(|extension| own.eq_ignore_ascii_case(extension))
    })
}

pub(super) fn is_device_code(path: &Path) -> bool {
    has_extension(path, &["cu", "hip"])
}

/// All that `file` and `glob` name, before `exclude` has its say.
pub(super) fn named(machine: &Machine, journal: &Journal, spec: &Spec) -> Result<Vec<PathBuf>> {
    let mut sources: Vec<_> = spec.files.iter().map(|path| machine.path(path)).collect();
    let mut folders = FolderWatch::new(machine, journal);
    for pattern in &spec.globs {
        sources.extend(matches(machine, &mut folders, pattern)?);
    }
    Ok(files::unique(sources))
}

/// The positions of the files that a pattern of `exclude` or `customize` matches.
pub(super) fn select(
    machine: &Machine,
    index: &FileIndex<'_>,
    pattern: &str,
) -> Result<Vec<usize>> {
    Ok(index.select(&Filter::parse(machine, pattern).map_err(|error| invalid(pattern, &error))?))
}

pub(super) fn without_excluded(
    machine: &Machine,
    spec: &Spec,
    named: &[PathBuf],
) -> Result<Vec<PathBuf>> {
    let (index, mut excluded) = (FileIndex::new(named), HashSet::new());
    for pattern in &spec.excludes {
        excluded.extend(select(machine, &index, pattern)?);
    }
    Ok((0..named.len())
        .filter(|position| !excluded.contains(position))
        .map(|position| named[position].clone())
        .collect())
}

/// The files to compile, from all that are `named`.
pub(super) fn collect(
    machine: &Machine,
    journal: &Journal,
    spec: &Spec,
    named: &[PathBuf],
) -> Result<Vec<PathBuf>> {
    let index = FileIndex::new(named);
    let nothing = |fix| Finding::fault(Code::KernelSource, "there is nothing to compile").fix(fix);
    if named.is_empty() {
        return Err(nothing("name the sources with .file() or .glob()"));
    }
    for pattern in &spec.excludes {
        idle_pattern(machine, &index, "exclude", pattern)?
            .into_iter()
            .for_each(|idle| {
                journal.warn(Finding {
                    severity: Severity::Warning,
                    ..idle
                })
            });
    }
    for (pattern, _) in &spec.customs {
        idle_pattern(machine, &index, "customize", pattern)?.map_or(Ok(()), Err)?;
    }
    let sources = without_excluded(machine, spec, named)?;
    if sources.is_empty() {
        return Err(nothing(
            "narrow the patterns given to .exclude(), which match every source",
        ));
    }
    for source in &sources {
        if !machine.is_generated(source) {
            journal.watch(source);
        }
        let fault = |state: &str| {
            Finding::fault(Code::KernelSource, format!("{} {state}", source.display()))
        };
        if source.is_dir() {
            return Err(fault("is a folder")
                .fix("name its files with a pattern such as .glob(\"kernels/**/*.cu\")"));
        }
        if let Err(error) = files::open(source) {
            return Err(fault("cannot be read")
                .why(error.to_string())
                .fix("give its path from the folder that has Cargo.toml"));
        }
        if !is_device_code(source) && !has_extension(source, &["cpp", "cc", "cxx"]) {
            return Err(fault("is not a .cu, .hip, .cpp, .cc or .cxx file")
                .fix("leave headers out: they are found and watched for you"));
        }
        if !is_device_code(source) && spec.output != Output::Library {
            return Err(fault("has no device code to embed").fix("compile it into a library"));
        }
    }
    Ok(sources)
}

/// The fault, if a pattern matches none of the sources.
fn idle_pattern(
    machine: &Machine,
    index: &FileIndex<'_>,
    method: &str,
    pattern: &str,
) -> Result<Option<Finding>> {
    let what =
        format!("the pattern \"{pattern}\" given to Kernels::{method} matches none of the sources");
    let fault = Finding::fault(Code::KernelSource, what)
        .fix("give a file's name, or its path from Cargo.toml's folder");
    Ok(select(machine, index, pattern)?.is_empty().then_some(fault))
}

fn invalid(pattern: &str, error: &glob::PatternError) -> Finding {
    Finding::fault(
        Code::KernelSource,
        format!("the pattern \"{pattern}\" is not valid"),
    )
    .why(error.msg)
    .fix("correct it")
}

fn search(machine: &Machine, package: &Path, pattern: &str) -> Result<Search> {
    let mut search = Search::parse(pattern).map_err(|error| invalid(pattern, &error))?;
    search.base = machine.path(if search.base.starts_with("~") {
        search.base
    } else {
        package.join(search.base)
    });
    Ok(search)
}

/// What a pattern of the build script in `package` matches now.
pub fn matching_now(machine: &Machine, package: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    Ok(search(machine, package, pattern)?.run()?.files)
}

fn matches(
    machine: &Machine,
    folders: &mut FolderWatch<'_>,
    pattern: &str,
) -> Result<Vec<PathBuf>> {
    let search = search(machine, &machine.package_dir, pattern)?;
    let Found {
        files: found,
        searched,
    } = search.run()?;
    searched.iter().for_each(|dir| folders.add_awaiting(dir));
    if found.is_empty() {
        let fix = if pattern.contains('{') {
            "braces have no meaning in a pattern: call .glob() once for each form"
        } else {
            "give it from the folder that has Cargo.toml"
        };
        return Err(Finding::fault(
            Code::KernelSource,
            format!("the pattern \"{pattern}\" matches no file"),
        )
        .why(format!("it was sought in {}", search.base.display()))
        .fix(fix));
    }
    Ok(found)
}
