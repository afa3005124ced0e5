//! The files to compile.

use std::path::{Path, PathBuf};

use super::pattern::Search;
use super::places::is_foreign_folder;
use super::spec::{Output, Spec};
use crate::base::{Code, Finding, Result, files};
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

pub(super) fn collect(machine: &Machine, journal: &Journal, spec: &Spec) -> Result<Vec<PathBuf>> {
    let mut sources: Vec<_> = spec.files.iter().map(|path| machine.path(path)).collect();
    for pattern in &spec.globs {
        sources.extend(matches(machine, journal, pattern)?);
    }
    if sources.is_empty() {
        return Err(Finding::fault(Code::KernelSource, "there is nothing to compile")
            .fix("name the sources with .file() or .glob()"));
    }
    for source in &sources {
        watch(machine, journal, source);
        let fault = |state: &str| Finding::fault(Code::KernelSource, format!("{} {state}", source.display()));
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
    Ok(files::unique(sources))
}

fn matches(machine: &Machine, journal: &Journal, pattern: &str) -> Result<Vec<PathBuf>> {
    let fault = |state: &str| Finding::fault(Code::KernelSource, format!("the pattern \"{pattern}\" {state}"));
    let mut search = Search::parse(pattern).map_err(|error| fault("is not valid").why(error.msg).fix("correct it"))?;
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
        return Err(fault("matches no file")
            .why(format!("it was sought in {}", base.display()))
            .fix("give it from the folder that has Cargo.toml"));
    }
    Ok(found)
}
