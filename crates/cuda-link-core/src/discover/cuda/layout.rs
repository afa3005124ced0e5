//! Where each kind of install keeps the toolkit's parts. To add a layout, add its patterns here.

use std::path::{Path, PathBuf};

use semver::Version;

use super::toolkit::Toolkit;
use super::view_mark;
use crate::base::{Cpu, Os, files, text};
use crate::binary::names::cudart_version;
use crate::context::Machine;

/// Patterns under a toolkit's root. `{t}` is the folder in `targets`, `{multiarch}` Debian's name for the target,
/// `{win}` and `{wheel}` the Windows names for its CPU, and `{release}` the root's own name.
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

/// The roots in `site-packages/nvidia` from CUDA 13 on.
const LATER_WHEELS: &str = "cu[0-9]*";

/// What this target's folder in `targets` may be called, the usual name first.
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

/// The folders under `root` that exist, without repeats through links.
fn expand(machine: &Machine, root: &Path, patterns: &[&str]) -> Vec<PathBuf> {
    let target = &machine.target;
    let (win, wheel) = if target.cpu == Cpu::Aarch64 {
        ("arm64", "arm64")
    } else {
        ("x64", "x86_64")
    };
    let own = target_folders(machine)
        .iter()
        .find(|name| root.join("targets").join(name).is_dir());
    let release = glob::Pattern::escape(&files::name(root));
    let fill = |pattern: &&str| {
        let filled = pattern
            .replace("{t}", own.unwrap_or(&"none"))
            .replace("{multiarch}", &target.multiarch());
        filled
            .replace("{win}", win)
            .replace("{wheel}", wheel)
            .replace("{release}", &release)
    };
    distinct(
        patterns
            .iter()
            .flat_map(|pattern| files::matching(root, &fill(pattern)))
            .collect(),
    )
}

fn distinct(mut dirs: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut seen = std::collections::HashSet::new();
    dirs.retain(|dir| dir.is_dir() && seen.insert(files::real(dir)));
    dirs
}

/// The folders of shared libraries in the NVIDIA and ROCm wheels of one `site-packages`.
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

/// The roots of the toolkits in one `site-packages`: `nvidia/cu13` and later, then the older split wheels.
pub(super) fn wheel_roots(site: &Path) -> Vec<PathBuf> {
    let split = site
        .join("nvidia")
        .join("cuda_runtime")
        .is_dir()
        .then(|| site.join("nvidia"));
    files::matching(&site.join("nvidia"), LATER_WHEELS)
        .into_iter()
        .chain(split)
        .collect()
}

/// What lies under `root`. Whether that is enough for a toolkit is for the caller to judge.
pub(super) fn read(machine: &Machine, root: &Path, found_via: &str) -> Toolkit {
    let root = &view_mark::origin(root).unwrap_or_else(|| root.to_owned());
    let layout = match machine.target.os {
        _ if root.join("cuda_runtime").is_dir() => SPLIT_WHEELS,
        Os::Windows => WINDOWS,
        _ => UNIX,
    };
    let later = files::matching(root, LATER_WHEELS);
    let expand = |patterns| {
        let mut dirs = expand(machine, root, patterns);
        // A later CUDA's wheels can stand among the split ones.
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

pub(super) fn around_nvcc(machine: &Machine, nvcc: &Path, found_via: &str) -> Toolkit {
    let nvcc = real_nvcc(nvcc);
    Toolkit {
        nvcc: Some(nvcc.clone()),
        ..read(machine, files::parent(files::parent(&nvcc)), found_via)
    }
}

/// nvcc finds its parts from the path that it is started by, so a link to it does not work.
/// A link to something else, such as ccache, has to stay.
fn real_nvcc(nvcc: &Path) -> PathBuf {
    let real = files::real(nvcc);
    if nvcc.is_symlink() && real.file_stem().is_some_and(|stem| stem == "nvcc") {
        real
    } else {
        nvcc.to_owned()
    }
}

/// Puts these folders before the ones already known, and reads the version again.
pub(super) fn add_folders(toolkit: &mut Toolkit, includes: Vec<PathBuf>, libs: Vec<PathBuf>) {
    // CUDA 13 moved Thrust and CUB here. nvcc adds the folder itself, but a host compiler does not.
    let includes = includes
        .into_iter()
        .flat_map(|dir| [dir.join("cccl"), dir].into_iter().rev());
    toolkit.include_dirs = distinct(
        includes
            .chain(std::mem::take(&mut toolkit.include_dirs))
            .collect(),
    );
    let libs: Vec<_> = libs
        .into_iter()
        .filter(|dir| !dir.ends_with("stubs"))
        .collect();
    toolkit.lib_dirs = distinct([libs, std::mem::take(&mut toolkit.lib_dirs)].concat());
    if let Some(version) = runtime_version(toolkit) {
        toolkit.version = version;
    }
}

/// The release of the toolkit's runtime, as its headers or files state it.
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
    let stated = from_header("cuda_runtime_api.h", "CUDART_VERSION")
        .or_else(|| from_header("cuda.h", "CUDA_VERSION"));
    stated
        .or_else(|| from_file("version.json"))
        .or_else(|| from_file("version.txt"))
        .or_else(from_name)
}
