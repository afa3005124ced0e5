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

pub(super) fn plan(
    context: &Context,
    spec: &Spec,
    toolchain: &Toolchain,
    torch: Option<Torch>,
) -> Result<Plan, Faults> {
    let Context {
        env,
        machine,
        journal,
        ..
    } = context;
    let (request, libtorch) = torch.unzip();
    let system = System::new(machine, &machine.target);
    let mut plan = Plan::default();
    // The shared libraries that we have found already, and those that are yet to be found by name.
    let (mut found, mut cuda_libs) = (Vec::new(), Vec::new());
    match toolchain {
        Toolchain::Nvcc(nvcc) => {
            if spec.separate {
                link_static(&mut plan, &system, nvcc, "cudadevrt");
            }
            let cudart = link_cudart(&mut plan, &system, nvcc, spec.cudart, libtorch.is_some())?;
            if cudart == Cudart::Shared {
                cuda_libs.push("cudart".to_owned());
            }
            plan.record
                .set("kernels.cudart", format!("{cudart:?}").to_lowercase());
            if machine.is_native() && !cargo_layout::is_static_program(env) {
                found.extend(host_compiler_runtime(&system, nvcc));
            }
        }
        Toolchain::Hipcc(hipcc) => {
            found.push(hip_runtime(machine, &hipcc.rocm, libtorch.as_ref())?)
        }
    }
    runtime::link_cxx(env, machine.target.os, &mut plan);
    if let Some(libtorch) = &libtorch {
        let name = if libtorch.backend == Backend::Hip {
            "c10_hip"
        } else {
            "c10_cuda"
        };
        let files = LibraryFiles::of_libtorch(libtorch, &machine.target, name);
        found.push(Wanted {
            name: name.into(),
            files,
            role: Role::Core,
        });
    }
    if found.is_empty() && cuda_libs.is_empty() {
        return Ok(plan);
    }

    let mut request = request.unwrap_or_else(|| Request::new(context, &spec.choices));
    // What the package keeps besides is for `configure()` to link.
    request.choices = Choices {
        libtorch: Some(libtorch.is_some()),
        keep: Vec::new(),
        cuda_libs,
        ..request.choices
    };
    let toolkit = match toolchain {
        Toolchain::Nvcc(nvcc) => Some(&nvcc.toolkit),
        Toolchain::Hipcc(_) => None,
    };
    let requested = Requested {
        found,
        toolkit,
        ..Requested::of(&request.choices, libtorch.as_ref())
    };
    let selection = selection::select(
        context,
        &system,
        requested,
        request.deployment(libtorch.as_ref()),
    );
    journal.fail_on_errors([request.faults.as_slice(), &selection.findings].concat())?;
    plan.append(shared::plan(context, &system, &request, &selection)?);
    Ok(plan)
}

/// Settles which runtime is used, and links it if that is the static one.
fn link_cudart(
    plan: &mut Plan,
    system: &System,
    nvcc: &Nvcc,
    asked: Option<Cudart>,
    has_torch: bool,
) -> Result<Cudart> {
    // The static runtime needs no rpath, so it also serves dependents. With libtorch, its shared
    // one is used.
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
