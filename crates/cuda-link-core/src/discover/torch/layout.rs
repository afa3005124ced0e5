//! Reads a libtorch's layout, version, backend and C++ ABI from its files.

use std::path::{Path, PathBuf};

use super::libtorch::{BACKENDS, Backend, Libtorch, Source};
use crate::base::{Code, Finding, Os, Result, Target, files, text};
use crate::binary::{self, names, short_name};
use crate::context::Journal;
use crate::discover::python;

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
        let [root, lib_root, include_root] = [(); 3].map(|()| root.to_owned());
        Location {
            root,
            lib_root,
            include_root,
            is_static: false,
            source,
        }
    }
}

/// The file whose presence makes a folder libtorch's.
pub fn marker(target: &Target, is_static: bool) -> String {
    if is_static {
        target.static_library("torch_cpu")
    } else {
        target.link_library("torch_cpu")
    }
}

/// The library folder under a libtorch root.
pub(super) fn lib_dir(target: &Target, root: &Path, is_static: bool) -> Option<PathBuf> {
    let dirs = [
        root.join("lib"),
        root.join("lib").join(target.multiarch()),
        root.join("lib64"),
    ];
    dirs.into_iter().find(|dir| {
        dir.join(marker(target, is_static))
            .symlink_metadata()
            .is_ok()
    })
}

pub fn read(target: &Target, journal: &Journal, location: Location) -> Result<Libtorch> {
    let Location {
        root,
        lib_root,
        include_root,
        is_static,
        source,
    } = location;
    // The wheels are beside the package itself, not beside a link to it.
    let package = if root.is_symlink() {
        files::real(&root)
    } else {
        root.clone()
    };
    python::require_finished(&package)?;
    let lib_dir = lib_dir(target, &lib_root, is_static).ok_or_else(|| {
        let what = format!(
            "{} leads to {}, which holds no libtorch",
            source.name(),
            lib_root.display()
        );
        Finding::fault(Code::LibtorchNotFound, what)
            .why(format!(
                "expected {}",
                lib_root
                    .join("lib")
                    .join(marker(target, is_static))
                    .display()
            ))
            .fix(format!(
                "install a torch for {} there, or set LIBTORCH to one",
                target.triple
            ))
    })?;
    let beside = files::parent(&lib_dir).join("bin");
    let runtime_dir = if beside.join(target.shared_library("torch_cpu")).is_file() {
        beside
    } else {
        lib_dir.clone()
    };
    let has = |name: &&str| {
        !is_static
            && runtime_dir
                .join(target.shared_library(name))
                .symlink_metadata()
                .is_ok()
    };
    let (backend, backend_libraries) = BACKENDS
        .into_iter()
        .find(|(_, names)| names.iter().all(has))
        .unwrap_or((Backend::Cpu, &[]));
    let cxx11_abi = (target.os == Os::Linux && !is_static)
        .then(|| read_abi(&runtime_dir, target))
        .flatten();
    let include = include_root.join("include");
    let mut libtorch = Libtorch {
        include_dirs: ["", "torch/csrc/api/include"]
            .iter()
            .flat_map(|dir| files::matching(&include, dir))
            .collect(),
        sites: sites(&root, &package),
        version: None,
        cxx11_abi,
        backend_version: None,
        root,
        lib_dir,
        runtime_dir,
        backend,
        backend_libraries,
        is_static,
        source,
    };
    read_versions(target, journal, &mut libtorch, &include)?;

    Ok(libtorch)
}

fn header_version(header: &str) -> Option<String> {
    let [major, minor, patch] = ["MAJOR", "MINOR", "PATCH"]
        .map(|part| text::defined_number(header, &format!("TORCH_VERSION_{part}")));
    Some(format!("{}.{}.{}", major?, minor?, patch?))
}

fn cmake_version(script: &str) -> Option<String> {
    let value = script
        .split_once("set(PACKAGE_VERSION ")?
        .1
        .trim_start_matches([' ', '"']);
    value.split(['"', ')']).next().map(String::from)
}

fn read_versions(
    target: &Target,
    journal: &Journal,
    libtorch: &mut Libtorch,
    include: &Path,
) -> Result<()> {
    type Parser = fn(&str) -> Option<String>;
    let root = &libtorch.root;
    let sources: [(PathBuf, Parser); 5] = [
        (root.join("build-version"), |text| {
            Some(text.trim().to_owned())
        }),
        (root.join("version.py"), |text| {
            text::assigned(text, "__version__").map(String::from)
        }),
        (include.join("torch/headeronly/version.h"), header_version),
        (
            include.join("torch/csrc/api/include/torch/version.h"),
            header_version,
        ),
        (
            root.join("share/cmake/Torch/TorchConfigVersion.cmake"),
            cmake_version,
        ),
    ];
    let mut unusable = None;
    let mut spelled = String::new();
    for (path, parse) in sources
        .iter()
        .filter(|(path, _)| path.symlink_metadata().is_ok())
    {
        let contents = files::read_text(path).map_err(Finding::reading(path))?;
        spelled = parse(&contents).unwrap_or_default();
        libtorch.version = text::version(&spelled).filter(|_| text::numbers(&spelled).len() >= 3);
        if libtorch.version.is_some() {
            break;
        }
        journal.note(format!("libtorch: {} states no version", path.display()));
        unusable.get_or_insert(path);
    }
    if let Some(path) = unusable.filter(|_| libtorch.version.is_none()) {
        return Err(Finding::unreadable(
            path,
            &std::io::Error::other("it states no version"),
        ));
    }

    let module = files::read_text(&root.join("version.py")).unwrap_or_default();
    let stated = |key| {
        text::assigned(&module, key)
            .and_then(text::version)
            .map(|version| text::release(&version))
    };
    let suffix = |prefix| Some(spelled.split_once(prefix)?.1);
    libtorch.backend_version = match libtorch.backend {
        Backend::Cuda => stated("cuda")
            .or_else(|| {
                suffix("+cu")?
                    .parse::<u64>()
                    .ok()
                    .map(|digits| format!("{}.{}", digits / 10, digits % 10))
            })
            .or_else(|| cudart_major(libtorch, target)),
        Backend::Hip => stated("rocm")
            .or_else(|| stated("hip"))
            .or_else(|| suffix("+rocm").map(String::from)),
        Backend::Cpu | Backend::Xpu => None,
    };
    Ok(())
}

fn cudart_major(libtorch: &Libtorch, target: &Target) -> Option<String> {
    let libraries = ["c10_cuda"].iter().chain(libtorch.backend_libraries);
    let binaries = libraries
        .filter_map(|name| binary::read(&libtorch.shared_library(target, name), target.cpu).ok());
    let cudart = binaries
        .flat_map(|binary| binary.needed)
        .find(|name| short_name(name) == "cudart")?;
    names::cudart_version(&cudart).map(|version| version.major.to_string())
}

/// Nothing in an install states the ABI, but c10's own exported names show it.
fn read_abi(dir: &Path, target: &Target) -> Option<bool> {
    let c10 = binary::read(&dir.join(target.shared_library("c10")), target.cpu).ok()?;
    let (mut is_new, mut is_libcxx) = (false, false);
    let mut visit = |name: &[u8]| {
        if !is_new && name.starts_with(b"_ZN3c10") {
            let name = String::from_utf8_lossy(name);
            is_new = name.contains("cxx11");
            is_libcxx |= name.contains("St3__1");
        }
    };
    binary::visit_exports(&c10, &mut visit).ok()?;
    (!is_libcxx).then_some(is_new)
}

/// The folders of Python packages that it is in. One that is made of links, as Nix's are, counts too.
fn sites(root: &Path, package: &Path) -> Vec<PathBuf> {
    let places = root
        .ends_with("torch")
        .then_some(root)
        .into_iter()
        .chain([package]);
    let places = places.filter(|_| root.join("__init__.py").exists());
    files::unique(places.map(|own| files::parent(own).to_owned()).collect())
}
