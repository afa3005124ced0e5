//! Reads a libtorch from its root: where its files are, and which backend and C++ ABI it has.

use std::path::{Path, PathBuf};

use super::libtorch::{BACKENDS, Backend, Libtorch, Source};
use super::version;
use crate::base::{Code, Finding, Os, Result, Target, files};
use crate::binary;
use crate::context::Journal;
use crate::discover::python;

/// A symlink in a workspace's root to this checkout's libtorch. `cargo cuda-link init` makes one for
/// a Python extension, and earlier releases named it in `LIBTORCH`.
pub const PROJECT_LINK: &str = ".cuda-link/libtorch";

/// Where a libtorch is. The three roots differ only through `LIBTORCH_LIB` and `LIBTORCH_INCLUDE`.
pub struct Location {
    pub root: PathBuf,
    pub lib_root: PathBuf,
    pub include_root: PathBuf,
    pub is_static: bool,
    pub source: Source,
}

impl Location {
    pub fn new(root: &Path, source: Source) -> Location {
        Location {
            root: root.to_owned(),
            lib_root: root.to_owned(),
            include_root: root.to_owned(),
            is_static: false,
            source,
        }
    }
}

/// Returns the name of the file that identifies libtorch's library folder.
pub fn marker(target: &Target, is_static: bool) -> String {
    if is_static {
        target.static_library("torch_cpu")
    } else {
        target.link_library("torch_cpu")
    }
}

/// Finds libtorch's library folder under `root`.
pub(super) fn lib_dir(target: &Target, root: &Path, is_static: bool) -> Option<PathBuf> {
    let marker = marker(target, is_static);
    let multiarch = root.join("lib").join(target.multiarch());
    let dirs = [root.join("lib"), multiarch, root.join("lib64")];
    dirs.into_iter().find(|dir| has_entry(dir, &marker))
}

/// A broken symlink counts too, so that it is later reported as a damaged file.
fn has_entry(dir: &Path, name: &str) -> bool {
    dir.join(name).symlink_metadata().is_ok()
}

pub fn read(target: &Target, journal: &Journal, location: Location) -> Result<Libtorch> {
    let (root, is_static) = (&location.root, location.is_static);
    // The other wheels are beside the real package, and not beside a symlink to it.
    let package = if root.is_symlink() {
        files::real(root)
    } else {
        root.clone()
    };
    python::require_finished(&package)?;
    let Some(lib_dir) = lib_dir(target, &location.lib_root, is_static) else {
        return Err(no_libraries(target, &location));
    };
    let bin_dir = files::parent(&lib_dir).join("bin");
    let runtime_dir = if bin_dir.join(target.shared_library("torch_cpu")).is_file() {
        bin_dir
    } else {
        lib_dir.clone()
    };
    let has = |name: &&str| !is_static && has_entry(&runtime_dir, &target.shared_library(name));
    let (backend, backend_libraries) = BACKENDS
        .into_iter()
        .find(|(_, names)| names.iter().all(has))
        .unwrap_or((Backend::Cpu, &[]));
    let include = location.include_root.join("include");
    let mut libtorch = Libtorch {
        include_dirs: files::matching_any(&include, &["", "torch/csrc/api/include"]),
        sites: sites(root, &package),
        version: None,
        cxx11_abi: None,
        backend_version: None,
        root: location.root,
        lib_dir,
        runtime_dir,
        backend,
        backend_libraries,
        is_static,
        source: location.source,
    };
    if target.os == Os::Linux && !is_static {
        libtorch.cxx11_abi = has_cxx11_abi(&libtorch.runtime_dir, target);
    }
    version::read(target, journal, &mut libtorch, &include)?;
    Ok(libtorch)
}

fn no_libraries(target: &Target, location: &Location) -> Finding {
    let (source, root) = (location.source.name(), location.lib_root.display());
    let marker = marker(target, location.is_static);
    let expected = location.lib_root.join("lib").join(marker);
    let triple = &target.triple;
    let what = format!("{source} leads to {root}, which holds no libtorch");
    let fix = format!("install a torch for {triple} there, or set LIBTORCH to one");
    Finding::fault(Code::LibtorchNotFound, what)
        .why(format!("expected {}", expected.display()))
        .fix(fix)
}

/// Tells the ABI from c10's exported names, since no file states it. Returns `None` if c10 cannot
/// be read, or is built with libc++, which has only one ABI.
fn has_cxx11_abi(dir: &Path, target: &Target) -> Option<bool> {
    let c10 = binary::read(&dir.join(target.shared_library("c10")), target.cpu).ok()?;
    let (mut is_cxx11, mut is_libcxx) = (false, false);
    let mut visit = |name: &[u8]| {
        if !is_cxx11 && name.starts_with(b"_ZN3c10") {
            let name = String::from_utf8_lossy(name);
            is_cxx11 = name.contains("cxx11");
            is_libcxx |= name.contains("St3__1");
        }
    };
    binary::visit_exports(&c10, &mut visit).ok()?;
    if is_libcxx { None } else { Some(is_cxx11) }
}

/// Returns the `site-packages` folders that hold this torch, if it is a Python package. `package`
/// is `root` with a symlink resolved.
fn sites(root: &Path, package: &Path) -> Vec<PathBuf> {
    if !root.join("__init__.py").exists() {
        return Vec::new();
    }
    let mut sites = Vec::new();
    // A `site-packages` may be made of symlinks, as Nix's is.
    if root.ends_with("torch") {
        sites.push(files::parent(root).to_owned());
    }
    sites.push(files::parent(package).to_owned());
    files::unique(sites)
}
