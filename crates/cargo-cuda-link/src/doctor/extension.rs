//! Checks that a Python extension uses the torch of the environment that it is installed in.
//!
//! Any other libtorch would be a second copy in the process, beside the one from `import torch`.

use std::path::Path;

use cuda_link_core::base::{Code, Finding, Severity, files, text};
use cuda_link_core::binary::{self, Binary, short_name};
use cuda_link_core::check::wheel::{ONE_RELEASE, TWO_COPIES, TorchRequirement};
use cuda_link_core::discover::python;
use cuda_link_core::loader::{Closure, Provider};

use super::examination::Examination;
use crate::owner::{Owner, Owners};
use crate::wheel_metadata::Metadata;

const RUN_INIT: &str = "run `cargo cuda-link init` in its project, and build it again";

/// Returns whether the binary exports the entry point of a Python module.
pub(super) fn is_extension(binary: &Binary) -> bool {
    let mut has_entry_point = false;
    let mut visit = |name: &[u8]| {
        let name = name.strip_prefix(b"_").unwrap_or(name);
        has_entry_point |= name.starts_with(b"PyInit_") || name.starts_with(b"PyModExport_");
    };
    binary::visit_exports(binary, &mut visit).is_ok() && has_entry_point
}

/// Recognises libtorch's core libraries, also as auditwheel renames them: `libc10-1a2b3c4d.so`.
pub(super) fn is_libtorch(file: &str) -> bool {
    matches!(
        short_name(file).split('-').next(),
        Some("torch_cpu" | "c10")
    )
}

pub(super) fn uses_libtorch(binary: &Binary) -> bool {
    binary.needed.iter().any(|name| is_libtorch(name))
}

pub(super) fn rpath_entries(binary: &Binary) -> impl Iterator<Item = &String> {
    binary.rpath.iter().chain(binary.runpath.iter().flatten())
}

pub(super) fn vendored_libtorch(owner: &str, copy: &str) -> Finding {
    let what = format!("{owner} has its own copy of libtorch, {copy}");
    let fault = Finding::fault(Code::VendoredLibtorch, what);
    fault.why(TWO_COPIES).fix(RUN_INIT)
}

/// Returns a fault if a dependency or an rpath entry is an absolute path. The system's libraries
/// and paths under `site_packages` are allowed.
pub(super) fn check_absolute_paths(
    binary: &Binary,
    site_packages: Option<&Path>,
) -> Option<Finding> {
    let is_system = |name: &str| Provider::by_name(binary.os, name) == Provider::Os;
    let is_in_site =
        |path: &Path| site_packages.is_some_and(|site| files::real(path).starts_with(site));
    let libraries = binary.needed.iter().filter(|name| !is_system(name));
    let path = libraries
        .chain(rpath_entries(binary))
        .find(|path| path.starts_with('/') && !is_in_site(path.as_ref()))?;
    let name = files::name(&binary.path);
    let what = format!("{name} names {path}, of the machine that built it");
    let why =
        "it loads its libraries from there while they exist, whatever torch is installed beside it";
    let fix = format!("{RUN_INIT}, or set `rpath = \"wheel\"` in [package.metadata.cuda-link]");
    Some(Finding::fault(Code::BuildPath, what).why(why).fix(fix))
}

/// Checks an extension on disk, whose resolved libraries are `closure`.
pub(super) fn check_installed(exam: &mut Examination<'_>, closure: &Closure) {
    let binary = &closure.loaded[0].binary;
    let site = python::site_of(&binary.path);
    let mut libraries = closure.loaded.iter();
    if let Some(libtorch) = libraries.find(|library| is_libtorch(&library.name)) {
        let dir = files::real(libtorch.folder());
        exam.fact("libtorch", dir.display());
        if site.is_some_and(|site| dir.starts_with(site) && !dir.starts_with(site.join("torch"))) {
            let owner = files::name(&binary.path);
            let copy = files::real(&libtorch.binary.path);
            exam.report(vendored_libtorch(&owner, &copy.to_string_lossy()));
        }
    }

    if let Some(mut finding) = check_absolute_paths(binary, site) {
        // `maturin develop` adds the build's folders, but after the relative path to torch.
        let first = rpath_entries(binary).next();
        if first.is_some_and(|entry| entry.ends_with("/torch/lib") && !entry.starts_with('/')) {
            finding = finding.fix("a wheel from `maturin build` has no such path");
            finding.severity = Severity::Note;
        }
        // Outside an environment, the extension is a developer's local build.
        if site.is_none() {
            finding.severity = Severity::Note;
        }
        exam.report(finding);
    }
    let mismatch = site.and_then(|site| check_torch_version(&mut exam.owners, &binary.path, site));
    exam.report_all(mismatch);
}

/// Returns a fault if the installed torch is not the version that the extension's wheel requires.
/// Another release may have all the symbols, but lays its classes out differently.
fn check_torch_version(owners: &mut Owners<'_>, extension: &Path, site: &Path) -> Option<Finding> {
    let Owner::Wheel(dist_info) = owners.of(extension)? else {
        return None;
    };
    let TorchRequirement::Exact(versions) = Metadata::installed(&dist_info).torch() else {
        return None;
    };
    let module = files::read_text(&site.join("torch/version.py")).ok()?;
    let installed = text::version(text::assigned(&module, "__version__")?)?;
    if versions.contains(&installed) {
        return None;
    }
    let name = files::name(extension);
    let required = versions.first()?;
    let what = format!("{name} requires torch=={required}, but {installed} is installed");
    let fault = Finding::fault(Code::WheelTorch, what).why(ONE_RELEASE);
    Some(fault.fix(format!("pip install torch=={required}")))
}
