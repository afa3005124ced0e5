//! Describes what a machine must have to run the bundle: a C runtime, a driver and a GPU.

use cuda_link_core::base::{Os, files, text};
use cuda_link_core::check::symbols::newest_glibc;
use cuda_link_core::discover::Backend;
use cuda_link_core::loader::provider;

use super::contents::Contents;
use crate::doctor::{self, Requirements};

/// Returns one line for each prerequisite. `programs` has the requirements of each program.
pub(super) fn describe(os: Os, contents: &Contents, programs: &[Requirements]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut names = contents.files.keys();
    if os == Os::Linux {
        lines.extend(glibc(contents));
    } else if !names.any(|name| provider::is_vc_runtime(&files::name(name))) {
        lines.push("the Microsoft Visual C++ Redistributable".to_owned());
    }

    let uses = |backend| {
        programs
            .iter()
            .any(|program| program.backend == Some(backend))
    };
    let to_start = programs.iter().any(|program| program.links_driver);
    let when = if to_start { "to start" } else { "to use a GPU" };
    if let Some(cuda) = programs.iter().filter_map(Requirements::min_cuda).max() {
        let driver = cuda.driver();
        lines.push(format!("{when}, NVIDIA's {driver}, for {}", cuda.needed_by));
    } else if to_start || uses(Backend::Cuda) {
        lines.push(format!("{when}, NVIDIA's driver"));
    }
    lines.extend(programs.iter().flat_map(doctor::describe_user_kernels));
    if uses(Backend::Hip) {
        lines.push("to use a GPU, the amdgpu driver".to_owned());
    }
    lines
}

/// Names the newest glibc that any file needs, and that file.
fn glibc(contents: &Contents) -> Option<String> {
    let files = contents.files.iter();
    let needed = files.filter_map(|(name, source)| Some((newest_glibc(source)?, name)));
    let (version, name) = needed.max()?;
    let version = text::release(&version);
    Some(format!("glibc {version} or later, for {}", name.display()))
}
