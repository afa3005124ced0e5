//! A Python extension, which has to use the torch of the environment that it is installed in.

use std::path::Path;

use cuda_link_core::base::{Code, Finding, Severity, files, text};
use cuda_link_core::binary::{self, Binary, short_name};
use cuda_link_core::check::wheel::{ONE_RELEASE, TWO_COPIES, TorchRequirement};
use cuda_link_core::discover::python;
use cuda_link_core::loader::{Closure, Provider};

use super::examination::Examination;
use crate::owner::{Owner, Owners};
use crate::wheel_metadata::Metadata;

const SET_UP: &str = "run `cargo cuda-link init` in its project, and build it again";

pub(super) fn is_extension(binary: &Binary) -> bool {
    let mut has_entry = false;
    let mut note = |name: &[u8]| {
        let name = name.strip_prefix(b"_").unwrap_or(name);
        has_entry |= name.starts_with(b"PyInit_") || name.starts_with(b"PyModExport_");
    };
    binary::visit_exports(binary, &mut note).is_ok() && has_entry
}

/// Also under the name that a wheel's repair gives it, such as `libtorch_cpu-1a2b3c4d.so`.
pub(super) fn is_libtorch(file: &str) -> bool {
    short_name(file)
        .split('-')
        .next()
        .is_some_and(|name| ["torch_cpu", "c10"].contains(&name))
}

pub(super) fn uses_libtorch(binary: &Binary) -> bool {
    binary.needed.iter().any(|name| is_libtorch(name))
}

pub(super) fn vendored(owner: &str, copy: &str) -> Finding {
    Finding::fault(
        Code::VendoredLibtorch,
        format!("{owner} has its own copy of libtorch, {copy}"),
    )
    .why(TWO_COPIES)
    .fix(SET_UP)
}

pub(super) fn search_path(binary: &Binary) -> impl Iterator<Item = &String> {
    binary.rpath.iter().chain(binary.runpath.iter().flatten())
}

/// The places that it names in full, apart from the system's own and those under `own_environment`.
pub(super) fn build_path(
    binary: &Binary,
    severity: Severity,
    own_environment: Option<&Path>,
) -> Option<Finding> {
    let libraries = binary
        .needed
        .iter()
        .filter(|name| Provider::by_name(binary.os, name) != Provider::Os);
    let is_own = |path: &&String| {
        own_environment.is_some_and(|own| files::real(path.as_ref()).starts_with(own))
    };
    let named = libraries
        .chain(search_path(binary))
        .filter(|path| path.starts_with('/') && !is_own(path));
    let named = Vec::from_iter(named.map(String::as_str));
    let what = format!(
        "{} names {}, of the machine that built it",
        files::name(&binary.path),
        named.first()?
    );
    let finding = Finding::new(severity, Code::BuildPath, what)
        .why("it loads its libraries from there while they exist, whatever torch is installed beside it")
        .fix(format!("{SET_UP}, or set `rpath = \"wheel\"` in [package.metadata.cuda-link]"));
    Some(finding)
}

pub(super) fn examine_installed(exam: &mut Examination<'_>, closure: &Closure) {
    let binary = &closure.loaded[0].binary;
    let site = python::site_of(&binary.path);
    let core = closure
        .loaded
        .iter()
        .find(|library| is_libtorch(&library.name));
    exam.so_far.facts.extend(core.map(|library| {
        (
            "libtorch",
            files::real(library.folder()).display().to_string(),
        )
    }));
    let is_copy = |dir: &Path| {
        site.is_some_and(|site| dir.starts_with(site) && !dir.starts_with(site.join("torch")))
    };
    let copy = core.filter(|library| is_copy(&files::real(library.folder())));
    let owner = files::name(&binary.path);
    exam.report_all(
        copy.map(|own| vendored(&owner, &files::real(&own.binary.path).to_string_lossy())),
    );
    // `maturin develop` adds the build's folders, after the way to the environment's own torch.
    let has_way = search_path(binary)
        .next()
        .is_some_and(|first| first.ends_with("/torch/lib") && !first.starts_with('/'));
    // Outside an environment it is a developer's own build.
    let severity = if site.is_some() && !has_way {
        Severity::Fault
    } else {
        Severity::Note
    };
    let named = build_path(binary, severity, site);
    exam.report_all(named.map(|own| {
        if has_way {
            own.fix("a wheel from `maturin build` has no such path")
        } else {
            own
        }
    }));
    let mismatch = site.and_then(|site| other_torch(&mut exam.owners, &binary.path, site));
    exam.report_all(mismatch);
}

/// Its symbols may all be found in another release, whose classes are laid out differently.
fn other_torch(owners: &mut Owners<'_>, extension: &Path, site: &Path) -> Option<Finding> {
    let Owner::Wheel(record) = owners.of(extension)? else {
        return None;
    };
    let TorchRequirement::Exact(required) = Metadata::installed(&record).torch() else {
        return None;
    };
    let module = files::read_text(&site.join("torch/version.py")).ok()?;
    let installed = text::version(text::assigned(&module, "__version__")?)
        .filter(|own| !required.contains(own))?;
    let what = format!(
        "{} requires torch=={}, but {installed} is installed",
        files::name(extension),
        required[0]
    );
    Some(
        Finding::fault(Code::WheelTorch, what)
            .why(ONE_RELEASE)
            .fix(format!("pip install torch=={}", required[0])),
    )
}
