//! Which of an install's files belong to CUDA. A conda environment and `/usr` hold other software
//! beside it.

use std::path::{Path, PathBuf};

use cuda_link_core::base::files;
use cuda_link_core::binary::names::bare_name;
use cuda_link_core::context::{Context, Machine};
use cuda_link_core::discover::cuda::parts;
use cuda_link_core::discover::{Toolkit, python};
use cuda_link_core::link::cuda_libraries::{self, COMPANIONS};
use cuda_link_core::link::locate::shared_in;

const PROGRAMS: &str = "__nvcc_device_query bin2c compute-sanitizer crt cu++filt cuda-gdb cudafe++ cuobjdump \
    fatbinary nvcc nvcc.profile nvdisasm nvlink nvprune ptxas tileiras";
/// How the names of libraries and headers start, besides those that `parts` lists.
const STEMS: &[&str] = &[
    "cuda",
    "culibos",
    "npp",
    "nvptxcompiler",
    "nvtx",
    "nvToolsExt",
    "nvml",
];

/// Whether this is a conda environment or the system's own tree.
pub(super) fn is_prefix(machine: &Machine, dir: &Path) -> bool {
    dir.join("conda-meta").is_dir() || is_system(machine, dir)
}

fn is_system(machine: &Machine, dir: &Path) -> bool {
    ["/usr", "/usr/local"]
        .iter()
        .any(|system| files::same(dir, &machine.system_path(system)))
}

/// The prefix that has `dir` as its `bin`, `include` or `lib`.
fn prefix_of<'a>(machine: &Machine, dir: &'a Path) -> Option<&'a Path> {
    let depth = if dir.ends_with(machine.target.multiarch()) {
        2
    } else {
        1
    };
    dir.ancestors()
        .nth(depth)
        .filter(|prefix| is_prefix(machine, prefix))
}

fn has_cuda_name(path: &Path) -> bool {
    let name = files::name(path);
    let known = parts::LIBRARIES
        .iter()
        .map(|part| &part.libraries[0])
        .chain(STEMS);
    known
        .into_iter()
        .any(|stem| bare_name(&name).starts_with(stem))
}

/// The entries of `dir`, less other software's and Python's.
fn entries(dir: &Path, is_shared: bool, belongs: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut entries = files::matching(&files::real(dir), "*");
    entries.retain(|path| !path.ends_with("__init__.py") && !path.ends_with("__pycache__"));
    entries.retain(|path| !is_shared || belongs(path));
    entries
}

pub(super) fn programs(machine: &Machine, toolkit: &Toolkit) -> Vec<PathBuf> {
    let is_known = |path: &Path| PROGRAMS.split(' ').any(|name| path.ends_with(name));
    let Some(nvcc) = &toolkit.nvcc else {
        return Vec::new();
    };
    let (beside, bin) = (files::parent(nvcc), toolkit.root.join("bin"));
    // A wrapper script can stand among anything.
    let is_shared = prefix_of(machine, beside).is_some() || !files::same(beside, &bin);
    [
        entries(beside, is_shared, is_known),
        entries(&bin, true, is_known),
    ]
    .concat()
}

pub(super) fn headers(machine: &Machine, toolkit: &Toolkit) -> Vec<PathBuf> {
    // An older conda has the runtime's many headers among the others. Those in /usr are found
    // without us.
    let is_shared = |dir: &Path| {
        prefix_of(machine, dir).is_some_and(|prefix| {
            is_system(machine, prefix) || !dir.join("cuda_runtime.h").exists()
        })
    };
    let dirs = toolkit
        .include_dirs
        .iter()
        .filter(|dir| !dir.ends_with("cccl"));
    dirs.flat_map(|dir| entries(dir, is_shared(dir), has_cuda_name))
        .collect()
}

pub(super) fn libraries(machine: &Machine, dirs: &[PathBuf]) -> Vec<PathBuf> {
    dirs.iter()
        .flat_map(|dir| entries(dir, prefix_of(machine, dir).is_some(), has_cuda_name))
        .collect()
}

/// A library that is released apart from the toolkit, such as cuDNN.
pub(super) struct Companion {
    pub dir: PathBuf,
    pub libraries: Vec<PathBuf>,
    pub headers: Vec<PathBuf>,
    /// On Windows, the folders that have its import library.
    pub import_dirs: Vec<PathBuf>,
}

/// Those that are installed, each the copy that `cuda_lib` would link.
pub(super) fn companions(context: &Context, toolkit: &Toolkit) -> Vec<Companion> {
    let mut found = Vec::new();
    for (name, _) in COMPANIONS {
        let dirs = cuda_libraries::folders(context, toolkit, name);
        let Some(library) = shared_in(&context.machine.target, &dirs, name) else {
            continue;
        };
        if is_for_other_cuda(toolkit, &library, name) {
            context.journal.note(format!(
                "view: {} is from a wheel for another CUDA",
                library.display()
            ));
            continue;
        }
        let named = |dir: &Path, prefix: &str| {
            files::matching(&files::real(dir), &format!("{prefix}{name}*"))
        };
        let header_dirs = cuda_libraries::header_folders(&context.machine, &library);
        let headers = header_dirs
            .iter()
            .map(|dir| named(dir, ""))
            .find(|headers| !headers.is_empty())
            .unwrap_or_default();
        let dir = files::real(files::parent(&library));
        let mut import_dirs =
            Vec::from_iter(dirs.iter().flat_map(|dir| [dir.clone(), dir.join("x64")]));
        import_dirs.retain(|dir| dir.join(format!("{name}.lib")).is_file());
        found.push(Companion {
            libraries: named(&dir, "lib"),
            headers,
            import_dirs,
            dir,
        });
    }
    found
}

/// The wheels for each CUDA install into the same folder, so only their records tell them apart.
fn is_for_other_cuda(toolkit: &Toolkit, library: &Path, name: &str) -> bool {
    let has_record = |site: &Path, major: &str| {
        !files::matching(site, &format!("*{name}_cu{major}-*.dist-info")).is_empty()
    };
    python::site_of(library).is_some_and(|site| {
        has_record(site, "[0-9]*") && !has_record(site, &toolkit.version.major.to_string())
    })
}
