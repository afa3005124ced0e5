//! Reads a libtorch's version, and the CUDA or ROCm release that it was built for.

use std::io;
use std::path::{Path, PathBuf};

use super::libtorch::{Backend, Libtorch};
use crate::base::{Finding, Result, Target, files, text};
use crate::binary::{self, names, short_name};
use crate::context::Journal;

/// Sets `version` and `backend_version`. Each stays `None` if no file states it.
pub(super) fn read(
    target: &Target,
    journal: &Journal,
    libtorch: &mut Libtorch,
    include: &Path,
) -> Result<()> {
    let full_version = full_version(journal, &libtorch.root, include)?.unwrap_or_default();
    libtorch.version = text::version(&full_version);

    let module = files::read_text(&libtorch.root.join("version.py")).unwrap_or_default();
    let in_module = |key| {
        let version = text::version(text::assigned(&module, key)?)?;
        Some(text::release(&version))
    };
    let suffix = |prefix| Some(full_version.split_once(prefix)?.1);
    let cuda_suffix = || {
        let digits: u64 = suffix("+cu")?.parse().ok()?;
        Some(format!("{}.{}", digits / 10, digits % 10))
    };
    libtorch.backend_version = match libtorch.backend {
        Backend::Cuda => in_module("cuda")
            .or_else(cuda_suffix)
            .or_else(|| cudart_major(libtorch, target)),
        Backend::Hip => in_module("rocm")
            .or_else(|| in_module("hip"))
            .or_else(|| suffix("+rocm").map(String::from)),
        Backend::Cpu | Backend::Xpu => None,
    };
    Ok(())
}

/// Returns text such as `2.15.0+cu132`, from the first file that has a version with three numbers.
/// Fails if there are version files, and none has such a version.
fn full_version(journal: &Journal, root: &Path, include: &Path) -> Result<Option<String>> {
    type Parser = fn(&str) -> Option<String>;
    let old_header = include.join("torch/csrc/api/include/torch/version.h");
    let cmake_script = root.join("share/cmake/Torch/TorchConfigVersion.cmake");
    let sources: [(PathBuf, Parser); 5] = [
        (root.join("build-version"), |text| Some(text.trim().into())),
        (root.join("version.py"), from_module),
        (include.join("torch/headeronly/version.h"), from_header),
        (old_header, from_header),
        (cmake_script, from_cmake),
    ];
    let mut first_unusable = None;
    for (path, parse) in &sources {
        if path.symlink_metadata().is_err() {
            continue;
        }
        let contents = files::read_text(path).map_err(Finding::reading(path))?;
        let version = parse(&contents).unwrap_or_default();
        if text::version(&version).is_some() && text::numbers(&version).len() >= 3 {
            return Ok(Some(version));
        }
        journal.note(format!("libtorch: {} states no version", path.display()));
        first_unusable.get_or_insert(path);
    }
    let Some(path) = first_unusable else {
        return Ok(None);
    };
    let error = io::Error::other("it states no version");
    Err(Finding::unreadable(path, &error))
}

fn from_module(module: &str) -> Option<String> {
    text::assigned(module, "__version__").map(String::from)
}

fn from_header(header: &str) -> Option<String> {
    let [major, minor, patch] = ["MAJOR", "MINOR", "PATCH"]
        .map(|part| text::defined_number(header, &format!("TORCH_VERSION_{part}")));
    Some(format!("{}.{}.{}", major?, minor?, patch?))
}

fn from_cmake(script: &str) -> Option<String> {
    let (_, rest) = script.split_once("set(PACKAGE_VERSION ")?;
    let value = rest.trim_start_matches([' ', '"']);
    value.split(['"', ')']).next().map(String::from)
}

/// Returns the major version of the CUDA runtime that libtorch's libraries link.
fn cudart_major(libtorch: &Libtorch, target: &Target) -> Option<String> {
    let libraries = ["c10_cuda"].iter().chain(libtorch.backend_libraries);
    let cudart = libraries
        .filter_map(|name| binary::read(&libtorch.shared_library(target, name), target.cpu).ok())
        .flat_map(|binary| binary.needed)
        .find(|name| short_name(name) == "cudart")?;
    Some(names::cudart_version(&cudart)?.major.to_string())
}
