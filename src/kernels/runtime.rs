//! What a library of kernels links against: the GPU and C++ runtimes, and libtorch.

use cuda_link_core::base::{Code, Faults, Finding, Os, Result, files};
use cuda_link_core::context::{Context, Machine};
use cuda_link_core::discover::{Backend, Libtorch, Rocm};
use cuda_link_core::link::locate::{self, LibraryFiles};
use cuda_link_core::link::platform::Role;
use cuda_link_core::link::selection::{self, Requested, Wanted};
use cuda_link_core::link::{Request, archives, runtime, shared};
use cuda_link_core::loader::System;
use cuda_link_core::package::{Choices, cargo_layout};
use cuda_link_core::plan::Plan;

use super::spec::{Cudart, Spec};
use super::toolchain::Toolchain;
use super::toolchain::nvcc::Nvcc;

/// The libtorch that the kernels are compiled against, and the request that chose it.
pub(super) type Torch = (Request, Libtorch);

/// The shared libraries that the kernels need.
#[derive(Default)]
struct SharedLibraries {
    /// Those whose files are known.
    located: Vec<Wanted>,
    /// The toolkit's, which are yet to be sought by these names.
    cuda_libs: Vec<String>,
}

/// Returns the directives that link everything which the compiled kernels call.
pub(super) fn plan(
    context: &Context,
    spec: &Spec,
    toolchain: &Toolchain,
    torch: Option<Torch>,
) -> Result<Plan, Faults> {
    let Context { env, machine, .. } = context;
    let libtorch = torch.as_ref().map(|(_, libtorch)| libtorch);
    let system = System::new(machine, &machine.target);
    let mut plan = Plan::default();
    let mut needed = SharedLibraries::default();
    match toolchain {
        Toolchain::Nvcc(nvcc) => {
            if spec.separate {
                link_static(&mut plan, &system, nvcc, "cudadevrt");
            }
            let cudart = link_cudart(&mut plan, &system, nvcc, spec.cudart, libtorch.is_some())?;
            if cudart == Cudart::Shared {
                needed.cuda_libs.push("cudart".to_owned());
            }
            plan.record
                .set("kernels.cudart", format!("{cudart:?}").to_lowercase());
            if machine.is_native() && !cargo_layout::is_static_program(env) {
                needed.located.extend(host_compiler_runtime(&system, nvcc));
            }
        }
        Toolchain::Hipcc(hipcc) => {
            needed
                .located
                .push(hip_runtime(machine, &hipcc.rocm, libtorch)?)
        }
    }
    runtime::link_cxx(env, machine.target.os, &mut plan);
    needed
        .located
        .extend(libtorch.map(|libtorch| torch_gpu_runtime(machine, libtorch)));
    if !needed.located.is_empty() || !needed.cuda_libs.is_empty() {
        plan.append(link_shared(
            context, &system, spec, toolchain, torch, needed,
        )?);
    }
    Ok(plan)
}

/// Links shared libraries as `configure()` does, so that the program finds them when it starts.
fn link_shared(
    context: &Context,
    system: &System,
    spec: &Spec,
    toolchain: &Toolchain,
    torch: Option<Torch>,
    needed: SharedLibraries,
) -> Result<Plan, Faults> {
    let (request, libtorch) = torch.unzip();
    let mut request = request.unwrap_or_else(|| Request::new(context, &spec.choices));
    // The manifest's own `keep` and `cuda-libs` are linked by `configure()`, and not here.
    request.choices = Choices {
        libtorch: Some(libtorch.is_some()),
        keep: Vec::new(),
        cuda_libs: needed.cuda_libs,
        ..request.choices
    };
    let libraries = Requested {
        found: needed.located,
        toolkit: match toolchain {
            Toolchain::Nvcc(nvcc) => Some(&nvcc.toolkit),
            Toolchain::Hipcc(_) => None,
        },
        ..Requested::of(&request.choices, libtorch.as_ref())
    };
    let deployment = request.deployment(libtorch.as_ref());
    let selection = selection::select(context, system, libraries, deployment);
    context
        .journal
        .fail_on_errors([request.faults.as_slice(), &selection.findings].concat())?;
    Ok(shared::plan(context, system, &request, &selection)?)
}

/// The part of libtorch that has its streams and device guards.
fn torch_gpu_runtime(machine: &Machine, libtorch: &Libtorch) -> Wanted {
    let name = match libtorch.backend {
        Backend::Hip => "c10_hip",
        _ => "c10_cuda",
    };
    Wanted {
        name: name.into(),
        files: LibraryFiles::of_libtorch(libtorch, &machine.target, name),
        role: Role::Core,
    }
}

/// Chooses the static or the shared CUDA runtime, and links it if it is the static one.
fn link_cudart(
    plan: &mut Plan,
    system: &System,
    nvcc: &Nvcc,
    asked: Option<Cudart>,
    has_torch: bool,
) -> Result<Cudart> {
    // The static runtime needs no rpath, which cargo cannot pass to the packages that depend on this
    // one. But libtorch loads the shared one, and kernels must use the same.
    let wanted = match asked {
        Some(cudart) => cudart,
        None if has_torch => Cudart::Shared,
        None => Cudart::Static,
    };
    if wanted != Cudart::Static || link_static(plan, system, nvcc, "cudart_static") {
        return Ok(wanted);
    }
    if asked.is_none() {
        return Ok(Cudart::Shared);
    }
    let what = format!("{} has no static runtime", nvcc.toolkit.summary());
    Err(Finding::fault(Code::MissingLibrary, what).fix(
        "install it, which for conda is `cuda-cudart-static`, or call .cudart(Cudart::Shared)",
    ))
}

/// Returns whether the toolkit has that archive.
fn link_static(plan: &mut Plan, system: &System, nvcc: &Nvcc, name: &str) -> bool {
    nvcc.toolkit
        .static_library(&system.target, name)
        .inspect(|path| archives::link(plan, system, path))
        .is_some()
}

/// The C++ runtime that came with a compiler outside the system, such as conda's. Its code may need
/// that copy.
fn host_compiler_runtime(system: &System, nvcc: &Nvcc) -> Option<Wanted> {
    let prefix = files::parent(files::parent(&nvcc.host.path));
    let path = ["lib64", "lib"]
        .iter()
        .map(|dir| prefix.join(dir).join("libstdc++.so.6"))
        .find(|path| path.is_file())?;
    let is_private = !system.is_default_folder(files::parent(&path));
    is_private.then(|| Wanted {
        name: "stdc++".into(),
        files: LibraryFiles::one(path),
        role: Role::Named,
    })
}

fn hip_runtime(machine: &Machine, rocm: &Rocm, libtorch: Option<&Libtorch>) -> Result<Wanted> {
    // A ROCm wheel has its own runtime, and a program must have only one.
    let mut dirs = libtorch
        .map(|libtorch| locate::installed_with(machine, libtorch))
        .unwrap_or_default();
    dirs.extend(rocm.lib_dirs.iter().cloned());
    let shared = locate::shared_in(&machine.target, &dirs, "amdhip64").ok_or_else(|| {
        Finding::fault(
            Code::MissingLibrary,
            format!(
                "the HIP runtime, amdhip64, is not in {}",
                rocm.root.display()
            ),
        )
        .fix("install ROCm's HIP runtime")
    })?;
    let mut files = LibraryFiles::one(shared);
    if machine.target.os == Os::Windows {
        files.link = rocm.root.join("lib").join("amdhip64.lib");
    }
    Ok(Wanted {
        name: "amdhip64".into(),
        files,
        role: Role::Named,
    })
}
