//! Where each kind of install keeps a toolkit's headers and libraries. To add a layout, add its
//! patterns here.

use std::path::{Path, PathBuf};

use semver::Version;

use super::toolkit::Toolkit;
use super::view_origin;
use crate::base::{Cpu, Os, files, text};
use crate::binary::names::cudart_version;
use crate::context::Machine;

/// Globs under a toolkit's root, with these placeholders:
///
/// - `{t}`: the target's folder in `targets`
/// - `{multiarch}`: Debian's name for the target
/// - `{win}` and `{wheel}`: the CPU's name in Windows installers and in Windows wheels
/// - `{release}`: the name of the root itself, which in the HPC SDK is the release
struct Layout {
    include: &'static [&'static str],
    link: &'static [&'static str],
    runtime: &'static [&'static str],
}

const UNIX_LIBRARIES: &[&str] = &[
    "targets/{t}/lib",
    "lib64",
    "lib/{multiarch}",
    "lib",
    "extras/CUPTI/lib64",
    "nvvm/lib64",
    "../../math_libs/{release}/lib64",
    "../../math_libs/lib64",
];

const UNIX: Layout = Layout {
    include: &[
        "targets/{t}/include",
        "include/cuda",
        "include",
        "../../math_libs/{release}/include",
        "../../math_libs/include",
    ],
    link: UNIX_LIBRARIES,
    runtime: UNIX_LIBRARIES,
};

const WINDOWS: Layout = Layout {
    include: &["include", "include/targets/{win}"],
    link: &["lib/{win}", "lib"],
    runtime: &[
        "bin/{win}",
        "bin/{wheel}",
        "bin",
        "extras/CUPTI/lib/{win}",
        "extras/CUPTI/lib64",
        "nvvm/bin/{win}",
        "nvvm/bin",
    ],
};

/// A `site-packages/nvidia` folder with one folder for each part, as in CUDA 11 and 12.
const SPLIT_WHEELS: Layout = Layout {
    include: &["*/include"],
    link: &["*/lib/{win}", "*/lib"],
    runtime: &["*/lib", "*/bin/{win}", "*/bin"],
};

/// From CUDA 13 on, all parts share one root in `site-packages/nvidia`.
const LATER_WHEELS: &str = "cu[0-9]*";

/// Returns the possible names of the target's folder in `targets`, the usual one first.
pub fn target_folders(machine: &Machine) -> &'static [&'static str] {
    match machine.target.cpu {
        Cpu::Aarch64 if is_tegra(machine) => &["aarch64-linux", "sbsa-linux"],
        Cpu::Aarch64 => &["sbsa-linux", "aarch64-linux"],
        Cpu::Ppc64le => &["ppc64le-linux"],
        Cpu::X86_64 => &["x86_64-linux"],
        Cpu::Riscv64 | Cpu::Other => &[],
    }
}

/// Whether the target is a Jetson.
pub fn is_tegra(machine: &Machine) -> bool {
    machine.target.cpu == Cpu::Aarch64 && machine.system_path("/etc/nv_tegra_release").exists()
}

/// Returns the folders under `root` that match a [`Layout`]'s `patterns`.
fn expand(machine: &Machine, root: &Path, patterns: &[&str]) -> Vec<PathBuf> {
    let (win, wheel) = match machine.target.cpu {
        Cpu::Aarch64 => ("arm64", "arm64"),
        _ => ("x64", "x86_64"),
    };
    let exists = |name: &&&str| root.join("targets").join(name).is_dir();
    let target_folder = target_folders(machine).iter().find(exists);
    let release = glob::Pattern::escape(&files::name(root));
    let mut dirs = Vec::new();
    for pattern in patterns {
        let pattern = pattern
            .replace("{t}", target_folder.unwrap_or(&"none"))
            .replace("{multiarch}", &machine.target.multiarch())
            .replace("{win}", win)
            .replace("{wheel}", wheel)
            .replace("{release}", &release);
        dirs.extend(files::matching(root, &pattern));
    }
    distinct(dirs)
}

/// Keeps the folders that exist, and only the first of those that are the same behind symlinks.
fn distinct(mut dirs: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut seen = std::collections::HashSet::new();
    dirs.retain(|dir| dir.is_dir() && seen.insert(files::real(dir)));
    dirs
}

/// Returns the folders of shared libraries in the NVIDIA and ROCm wheels of one `site-packages`.
pub fn wheel_library_folders(machine: &Machine, site: &Path) -> Vec<PathBuf> {
    let patterns: &[&str] = match machine.target.os {
        Os::Windows => &[
            "nvidia/*/bin/{wheel}",
            "nvidia/*/bin/{win}",
            "nvidia/*/bin",
            "_rocm_sdk_*/bin",
        ],
        _ => &[
            "nvidia/*/lib",
            "cusparselt/lib",
            "_rocm_sdk_*/lib",
            "_rocm_sdk_*/lib/*/lib",
        ],
    };
    expand(machine, site, patterns)
}

/// Returns the roots of the toolkits in one `site-packages`: `nvidia/cu13` and later, and then the
/// older split wheels.
pub(super) fn wheel_roots(site: &Path) -> Vec<PathBuf> {
    let nvidia = site.join("nvidia");
    let mut roots = files::matching(&nvidia, LATER_WHEELS);
    if nvidia.join("cuda_runtime").is_dir() {
        roots.push(nvidia);
    }
    roots
}

/// Reads what lies under `root`. The result may lack everything: see [`Toolkit::serves`].
pub(super) fn read(machine: &Machine, root: &Path, found_via: &str) -> Toolkit {
    let root = &view_origin::origin(root).unwrap_or_else(|| root.to_owned());
    let layout = match machine.target.os {
        _ if root.join("cuda_runtime").is_dir() => SPLIT_WHEELS,
        Os::Windows => WINDOWS,
        _ => UNIX,
    };
    let later = files::matching(root, LATER_WHEELS);
    let expand = |patterns| {
        let mut dirs = expand(machine, root, patterns);
        // A later CUDA's root may lie among the split wheels, and is a toolkit of its own.
        dirs.retain(|dir| !later.iter().any(|later| dir.starts_with(later)));
        dirs
    };
    let nvcc = root.join("bin").join(machine.host.program("nvcc"));
    let mut toolkit = Toolkit {
        root: root.to_owned(),
        nvcc: files::is_program(&nvcc).then(|| real_nvcc(&nvcc)),
        version: Version::new(0, 0, 0),
        include_dirs: Vec::new(),
        lib_dirs: Vec::new(),
        runtime_dirs: expand(layout.runtime),
        found_via: found_via.to_owned(),
    };
    // RPM packages have the headers in include/cuda, where other layouts have libcu++.
    let mut includes = expand(layout.include);
    includes.retain(|dir| !dir.ends_with("include/cuda") || dir.join("cuda_runtime.h").is_file());
    add_folders(&mut toolkit, includes, expand(layout.link));
    toolkit
}

/// Reads the toolkit that has `nvcc` in its `bin`.
pub(super) fn around_nvcc(machine: &Machine, nvcc: &Path, found_via: &str) -> Toolkit {
    let nvcc = real_nvcc(nvcc);
    let mut toolkit = read(machine, files::parent(files::parent(&nvcc)), found_via);
    toolkit.nvcc = Some(nvcc);
    toolkit
}

/// Resolves a symlink to nvcc, since nvcc finds its parts from the path that it is started by. A
/// symlink to another program, such as ccache, is left alone.
fn real_nvcc(nvcc: &Path) -> PathBuf {
    let nvcc = &view_origin::unwrapped(nvcc);
    let real = files::real(nvcc);
    if nvcc.is_symlink() && real.file_stem().is_some_and(|stem| stem == "nvcc") {
        real
    } else {
        nvcc.to_owned()
    }
}

/// Puts these folders before the toolkit's known ones, and reads the version again.
pub(super) fn add_folders(toolkit: &mut Toolkit, includes: Vec<PathBuf>, mut libs: Vec<PathBuf>) {
    // CUDA 13 moved Thrust and CUB to `cccl`. nvcc adds that folder, but a host compiler does not.
    let with_cccl = |dir: PathBuf| [dir.clone(), dir.join("cccl")];
    let mut includes = Vec::from_iter(includes.into_iter().flat_map(with_cccl));
    includes.append(&mut toolkit.include_dirs);
    toolkit.include_dirs = distinct(includes);
    libs.retain(|dir| !dir.ends_with("stubs"));
    libs.append(&mut toolkit.lib_dirs);
    toolkit.lib_dirs = distinct(libs);
    if let Some(version) = runtime_version(toolkit) {
        toolkit.version = version;
    }
}

/// Reads the CUDA release from the headers, or else a version file, or else cudart's file name.
fn runtime_version(toolkit: &Toolkit) -> Option<Version> {
    let from_header = |header: &str, name: &str| {
        let text = files::read_text(&toolkit.header(header)?).ok()?;
        text::defined_number(&text, name)
            .map(|number| Version::new(number / 1000, number % 1000 / 10, 0))
    };
    let from_file = |name: &str| {
        let text = files::read_text(&toolkit.root.join(name)).ok()?;
        let label = text.find("\"version\"").or(text.find("Version"))?;
        text::version(text[label..].trim_start_matches(|c: char| !c.is_ascii_digit()))
    };
    let from_name = || {
        let dirs = toolkit.runtime_dirs.iter().chain(&toolkit.lib_dirs);
        let mut libraries = dirs.flat_map(|dir| files::matching(dir, "*cudart*"));
        libraries.find_map(|path| cudart_version(&files::name(&files::real(&path))))
    };
    from_header("cuda_runtime_api.h", "CUDART_VERSION")
        .or_else(|| from_header("cuda.h", "CUDA_VERSION"))
        .or_else(|| from_file("version.json"))
        .or_else(|| from_file("version.txt"))
        .or_else(from_name)
}
