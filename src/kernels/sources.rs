//! The files to compile.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cuda_link_compile::source_pattern;
use cuda_link_core::base::{Code, Finding, Result, Severity, files};
use cuda_link_core::context::{Journal, Machine};

use super::filter::FileIndex;
use super::folder_watch::FolderWatch;
use super::spec::{Output, Spec};

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let actual = path.extension().unwrap_or_default();
    extensions
        .iter()
        .any(|extension| actual.eq_ignore_ascii_case(extension))
}

pub(super) fn is_device_code(path: &Path) -> bool {
    has_extension(path, &["cu", "hip"])
}

/// All files that `file` and `glob` name, including those that `exclude` takes out.
pub(super) fn named(machine: &Machine, journal: &Journal, spec: &Spec) -> Result<Vec<PathBuf>> {
    let mut sources = Vec::from_iter(spec.files.iter().map(|path| machine.path(path)));
    let mut folders = FolderWatch::new(machine, journal);
    for pattern in &spec.globs {
        let matches = source_pattern::search(machine, &machine.package_dir, pattern)?;
        for dir in &matches.searched_dirs {
            folders.add_awaiting(dir);
        }
        if matches.files.is_empty() {
            return Err(no_match(pattern, &matches.base));
        }
        sources.extend(matches.files);
    }
    Ok(files::unique(sources))
}

fn no_match(pattern: &str, base: &Path) -> Finding {
    let fix = if pattern.contains('{') {
        "braces have no meaning in a pattern: call .glob() once for each form"
    } else {
        "give it from the folder that has Cargo.toml"
    };
    Finding::fault(
        Code::KernelSource,
        format!("the pattern \"{pattern}\" matches no file"),
    )
    .why(format!("it was sought in {}", base.display()))
    .fix(fix)
}

pub(super) fn without_excluded(
    machine: &Machine,
    spec: &Spec,
    named: &[PathBuf],
) -> Result<Vec<PathBuf>> {
    let index = FileIndex::new(named);
    let mut excluded = HashSet::new();
    for pattern in &spec.excludes {
        excluded.extend(index.select(machine, pattern)?);
    }
    let kept = named
        .iter()
        .enumerate()
        .filter(|(position, _)| !excluded.contains(position));
    Ok(kept.map(|(_, source)| source.clone()).collect())
}

/// The files to compile, from all that are `named`. Each is checked and watched.
pub(super) fn collect(
    machine: &Machine,
    journal: &Journal,
    spec: &Spec,
    named: &[PathBuf],
) -> Result<Vec<PathBuf>> {
    let nothing = |fix| Finding::fault(Code::KernelSource, "there is nothing to compile").fix(fix);
    if named.is_empty() {
        return Err(nothing("name the sources with .file() or .glob()"));
    }
    let index = FileIndex::new(named);
    for pattern in &spec.excludes {
        if index.select(machine, pattern)?.is_empty() {
            journal.warn(unused_pattern(Severity::Warning, "exclude", pattern));
        }
    }
    for (pattern, _) in &spec.customs {
        if index.select(machine, pattern)?.is_empty() {
            return Err(unused_pattern(Severity::Fault, "customize", pattern));
        }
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
        check(source, spec.output)?;
    }
    Ok(sources)
}

fn unused_pattern(severity: Severity, method: &str, pattern: &str) -> Finding {
    let what =
        format!("the pattern \"{pattern}\" given to Kernels::{method} matches none of the sources");
    Finding::new(severity, Code::KernelSource, what)
        .fix("give a file's name, or its path from Cargo.toml's folder")
}

fn check(source: &Path, output: Output) -> Result<()> {
    let fault =
        |state: &str| Finding::fault(Code::KernelSource, format!("{} {state}", source.display()));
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
    if !is_device_code(source) && output != Output::Library {
        return Err(fault("has no device code to embed").fix("compile it into a library"));
    }
    Ok(())
}
