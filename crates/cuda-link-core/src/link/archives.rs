//! Finds and links the static forms of CUDA's libraries, together with the archives that they need.

use std::path::{Path, PathBuf};

use super::{constructors, cuda_libraries, runtime};
use crate::base::{Code, Finding, Os, Result, files, text};
use crate::binary::names::link_name;
use crate::context::Context;
use crate::discover::Toolkit;
use crate::loader::System;
use crate::package::Linker;
use crate::plan::{Plan, path_text};

/// These have no shared form, and so no `_static` in their names.
const STATIC_ONLY: [&str; 3] = ["culibos", "cudadevrt", "cufilt"];

/// Returns the archives that a library needs, according to NVIDIA's manuals. An archive does not
/// record that.
fn needs(name: &str) -> &'static [&'static str] {
    match name {
        "cublas" => &["cublasLt"],
        "cusolver" => &[
            "cusolver_lapack",
            "cusolver_metis",
            "metis",
            "cusparse",
            "cublas",
        ],
        "cusparse" => &["nvJitLink", "cudart", "culibos"],
        "cublasLt" | "curand" | "nvjpeg" | "nppc" => &["cudart", "culibos"],
        "cutensor" => &["cublasLt"],
        "nccl" | "cudadevrt" => &["cudart"],
        "nvrtc" => &["nvrtc-builtins", "nvptxcompiler"],
        "nvJitLink" => &["nvptxcompiler"],
        _ if name.starts_with("npp") => &["nppc"],
        _ => &[],
    }
}

/// Whether a toolkit may lack this needed archive without harm.
fn is_optional(toolkit: &Toolkit, name: &str) -> bool {
    name.contains("metis")
        || name == "cusolver_lapack"
        || (name == "nvJitLink" && toolkit.version.major < 12)
}

/// Returns `cublas` for `cublas_static`, and `None` for the name of a shared library.
pub(super) fn static_name(name: &str) -> Option<&str> {
    if STATIC_ONLY.contains(&name) {
        return Some(name);
    }
    name.strip_suffix("_static")
}

/// Returns the libraries `asked` for and all that they need, in link order: each before its needs.
pub(super) fn with_needs<'a>(asked: &[&'a str]) -> Vec<&'a str> {
    let mut all = asked.to_vec();
    let mut next = 0;
    while let Some(name) = all.get(next) {
        all.extend(needs(name));
        next += 1;
    }
    // Keep each library's last mention, which comes after all that need it.
    all.reverse();
    let mut ordered = files::unique(all);
    ordered.reverse();
    ordered
}

/// Finds the archive of `name`. Returns `None` if it is missing, optional, and not asked for by the
/// user.
pub(super) fn find(
    context: &Context,
    toolkit: &Toolkit,
    name: &str,
    is_asked: bool,
) -> Result<Option<PathBuf>> {
    if ["cudnn", "cufft"].contains(&name) {
        let what = format!("\"{name}\" cannot be linked statically");
        let fix = format!("link the shared library, with `cuda_lib(\"{name}\")`");
        return Err(Finding::fault(Code::MissingLibrary, what)
            .why("its archives need steps of their own, which differ between releases")
            .fix(fix));
    }
    let target = &context.machine.target;
    let file = if STATIC_ONLY.contains(&name) {
        target.static_library(name)
    } else {
        target.static_library(&format!("{name}_static"))
    };
    let shared_dirs = cuda_libraries::folders(context, toolkit, name);
    let dirs = files::unique([shared_dirs, toolkit.lib_dirs.clone()].concat());
    let found = files::find_in(&dirs, &file);
    if found.is_some() || (!is_asked && is_optional(toolkit, name)) {
        return Ok(found);
    }

    let toolkit = toolkit.summary();
    let what = if is_asked {
        format!("{file} is not in {toolkit}")
    } else {
        format!("{file}, which another static library needs, is not in {toolkit}")
    };
    let advice = if target.os == Os::Windows {
        "for Windows NVIDIA has static forms of only the runtime and the compilers, \
         in its installers"
            .to_owned()
    } else {
        format!(
            "install it: NVIDIA's installers and conda's `{}` have it, and most wheels do not",
            conda_package(name)
        )
    };
    let fix = format!("{advice}. Or link the shared library, with `cuda_lib`");
    Err(Finding::fault(Code::MissingLibrary, what)
        .why(format!("it was sought in {}", text::join_paths(&dirs)))
        .fix(fix))
}

fn conda_package(name: &str) -> String {
    match name {
        "nvptxcompiler" => "cuda-nvcc".to_owned(),
        "cudart" | "cudadevrt" => "cuda-cudart-static".to_owned(),
        "culibos" => "cuda-cudart-static` or `cuda-culibos-static".to_owned(),
        "nvrtc" | "nvrtc-builtins" => "cuda-nvrtc-static".to_owned(),
        "cupti" => "cuda-cupti-static".to_owned(),
        _ if name.starts_with("npp") => "libnpp-static".to_owned(),
        _ => format!("lib{}-static", name.trim_end_matches("Lt").to_lowercase()),
    }
}

/// Links one archive into the final program, without bundling it into the package's rlib.
pub fn link(plan: &mut Plan, system: &System, archive: &Path) {
    if !system.is_default_folder(files::parent(archive)) {
        plan.search(files::parent(archive));
    }
    plan.library(format!("static:-bundle={}", link_name(archive)));
}

/// Links the `archives`, and the system libraries that they need.
pub(super) fn plan(context: &Context, system: &System, archives: &[PathBuf]) -> Result<Plan> {
    let os = system.target.os;
    let mut plan = Plan::default();
    for archive in archives {
        link(&mut plan, system, archive);
        context.journal.watch(archive);
        if os == Os::Linux {
            // bfd never goes back to an earlier archive, and a later call may add kernels that need
            // this one. So it is repeated at the end of the command line.
            plan.linker_inputs(Linker::detect(&context.env), &[path_text(archive)?]);
        }
    }
    let names = Vec::from_iter(archives.iter().map(|archive| link_name(archive)));
    let is_runtime = |name: &String| ["cudart_static", "cudadevrt", "culibos"].contains(&&**name);
    if os == Os::Linux && !names.iter().all(is_runtime) {
        plan.append(constructors::plan(context)?);
    }
    if os == Os::Windows && names.iter().any(|name| name == "nvrtc_static") {
        for name in ["user32", "ws2_32", "ntdll"] {
            plan.library(name);
        }
    }
    if !archives.is_empty() {
        runtime::link_cxx(&context.env, os, &mut plan);
    }
    Ok(plan)
}
