//! A Python extension, which has to use the torch of the environment that it is installed in.

use std::path::Path;

use crate::base::{Code, Finding, Severity, files};
use crate::binary::{self, Binary, short_name};
use crate::check::wheel::TWO_COPIES;
use crate::loader::Provider;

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
    short_name(file).split('-').next().is_some_and(|name| ["torch_cpu", "c10"].contains(&name))
}

pub(super) fn uses_libtorch(binary: &Binary) -> bool {
    binary.needed.iter().any(|name| is_libtorch(name))
}

pub(super) fn vendored(owner: &str, copy: &str) -> Finding {
    Finding::fault(Code::VendoredLibtorch, format!("{owner} has its own copy of libtorch, {copy}"))
        .why(TWO_COPIES)
        .fix(SET_UP)
}

pub(super) fn search_path(binary: &Binary) -> impl Iterator<Item = &String> {
    binary.rpath.iter().chain(binary.runpath.iter().flatten())
}

/// The places that it names in full, apart from the system's own and those under `own_environment`.
pub(super) fn build_path(binary: &Binary, severity: Severity, own_environment: Option<&Path>) -> Option<Finding> {
    let libraries = binary.needed.iter().filter(|name| Provider::by_name(binary.os, name) != Provider::Os);
    let is_own = |path: &&String| own_environment.is_some_and(|own| files::real(path.as_ref()).starts_with(own));
    let named = libraries.chain(search_path(binary)).filter(|path| path.starts_with('/') && !is_own(path));
    let named = Vec::from_iter(named.map(String::as_str));
    let what = format!("{} names {}, of the machine that built it", files::name(&binary.path), named.first()?);
    let finding = Finding::new(severity, Code::BuildPath, what)
        .why("it loads its libraries from there while they exist, whatever torch is installed beside it")
        .fix(format!("{SET_UP}, or set `rpath = \"wheel\"` in [package.metadata.cuda-link]"));
    Some(finding)
}
