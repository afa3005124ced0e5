//! The files to compile.

use std::path::{Path, PathBuf};

use super::pattern::{Filter, Search};
use super::places::is_foreign_folder;
use super::spec::{Output, Spec};
use crate::base::{Code, Finding, Result, Severity, files};
use crate::context::{Journal, Machine};

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

pub(super) fn is_device_code(path: &Path) -> bool {
    has_extension(path, &["cu", "hip"])
}

fn watch(machine: &Machine, journal: &Journal, path: &Path) {
    if !machine.is_generated(path) {
        journal.watch(path);
    }
}

/// All that `file` and `glob` name, before `exclude` has its say.
pub(super) fn named(machine: &Machine, journal: &Journal, spec: &Spec) -> Result<Vec<PathBuf>> {
    let mut sources: Vec<_> = spec.files.iter().map(|path| machine.path(path)).collect();
    for pattern in &spec.globs {
        sources.extend(matches(machine, journal, pattern)?);
    }
    Ok(files::unique(sources))
}

pub(super) fn filter(machine: &Machine, pattern: &str) -> Result<Filter> {
    Filter::parse(machine, pattern).map_err(|error| invalid(pattern, &error))
}

pub(super) fn without_excluded(machine: &Machine, spec: &Spec, mut sources: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    for pattern in &spec.excludes {
        let filter = filter(machine, pattern)?;
        sources.retain(|source| !filter.matches(source));
    }
    Ok(sources)
}

pub(super) fn collect(machine: &Machine, journal: &Journal, spec: &Spec) -> Result<Vec<PathBuf>> {
    let named = named(machine, journal, spec)?;
    let nothing = |fix| Finding::fault(Code::KernelSource, "there is nothing to compile").fix(fix);
    if named.is_empty() {
        return Err(nothing("name the sources with .file() or .glob()"));
    }
    for pattern in &spec.excludes {
        idle_pattern(machine, &named, "exclude", pattern)?
            .into_iter()
            .for_each(|idle| journal.warn(Finding { severity: Severity::Warning, ..idle }));
    }
    for (pattern, _) in &spec.customs {
        idle_pattern(machine, &named, "customize", pattern)?.map_or(Ok(()), Err)?;
    }
    let sources = without_excluded(machine, spec, named)?;
    if sources.is_empty() {
        return Err(nothing("narrow the patterns given to .exclude(), which match every source"));
    }
    for source in &sources {
        watch(machine, journal, source);
        let fault = |state: &str| Finding::fault(Code::KernelSource, format!("{} {state}", source.display()));
        if source.is_dir() {
            return Err(fault("is a folder").fix("name its files with a pattern such as .glob(\"kernels/**/*.cu\")"));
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
fn idle_pattern(machine: &Machine, sources: &[PathBuf], method: &str, pattern: &str) -> Result<Option<Finding>> {
    let filter = filter(machine, pattern)?;
    let what = format!("the pattern \"{pattern}\" given to Kernels::{method} matches none of the sources");
    let fault =
        Finding::fault(Code::KernelSource, what).fix("give a file's name, or its path from Cargo.toml's folder");
    Ok(sources.iter().all(|source| !filter.matches(source)).then_some(fault))
}

fn invalid(pattern: &str, error: &glob::PatternError) -> Finding {
    Finding::fault(Code::KernelSource, format!("the pattern \"{pattern}\" is not valid"))
        .why(error.msg)
        .fix("correct it")
}

fn matches(machine: &Machine, journal: &Journal, pattern: &str) -> Result<Vec<PathBuf>> {
    let mut search = Search::parse(pattern).map_err(|error| invalid(pattern, &error))?;
    search.base = machine.path(&search.base);
    let base = &search.base;
    // A folder with build output in it would always be new, so there only the other folders are watched.
    if machine.out_dir()?.starts_with(base) || base.join("target").exists() {
        let is_searched = |dir: &PathBuf| dir.is_dir() && !is_foreign_folder(dir) && !files::name(dir).starts_with('.');
        files::list(base)
            .into_iter()
            .filter(|dir| search.enters_folders() && is_searched(dir))
            .for_each(|dir| journal.watch(dir));
    } else {
        watch(machine, journal, base);
    }
    let found = search.files()?;
    if found.is_empty() {
        let fix = if pattern.contains('{') {
            "braces have no meaning in a pattern: call .glob() once for each form"
        } else {
            "give it from the folder that has Cargo.toml"
        };
        return Err(Finding::fault(Code::KernelSource, format!("the pattern \"{pattern}\" matches no file"))
            .why(format!("it was sought in {}", base.display()))
            .fix(fix));
    }
    Ok(found)
}
