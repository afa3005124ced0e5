//! The static forms of CUDA's libraries, each with what it needs in turn.

use std::path::{Path, PathBuf};

use super::{constructors, cuda_libraries, runtime};
use crate::base::{Code, Finding, Os, Result, files, text};
use crate::binary::names::link_name;
use crate::context::Context;
use crate::discover::Toolkit;
use crate::loader::System;
use crate::package::cargo_layout;
use crate::plan::{Plan, path_text};

/// These have no shared form, and so no `_static` in their names.
const STATIC_ONLY: [&str; 3] = ["culibos", "cudadevrt", "cufilt"];

/// What a library needs, as NVIDIA's manuals have it. An archive does not say.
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

/// Whether a toolkit may lack this need without harm.
fn is_optional(toolkit: &Toolkit, name: &str) -> bool {
    name.contains("metis")
        || name == "cusolver_lapack"
        || (name == "nvJitLink" && toolkit.version.major < 12)
}

/// `cublas` for `cublas_static`, and nothing for the name of a shared library.
pub(super) fn static_name(name: &str) -> Option<&str> {
    name.strip_suffix("_static")
        .or(STATIC_ONLY.contains(&name).then_some(name))
}

/// The libraries `asked` for and their needs, each before what it needs.
pub(super) fn with_needs<'a>(asked: &[&'a str]) -> Vec<&'a str> {
    let mut all = asked.to_vec();
    let mut next = 0;
    while let Some(name) = all.get(next) {
        all.extend(needs(name));
        next += 1;
    }
    // A library's last mention comes after all that need it.
    files::unique(all.into_iter().rev().collect())
        .into_iter()
        .rev()
        .collect()
}

/// Nothing for a need that this toolkit does not have.
pub(super) fn find(
    context: &Context,
    toolkit: &Toolkit,
    name: &str,
    is_asked: bool,
) -> Result<Option<PathBuf>> {
    if ["cudnn", "cufft"].contains(&name) {
        return Err(Finding::fault(
            Code::MissingLibrary,
            format!("\"{name}\" cannot be linked statically"),
        )
        .why("its archives need steps of their own, which differ between releases")
        .fix(format!(
            "link the shared library, with `cuda_lib(\"{name}\")`"
        )));
    }
    let target = &context.machine.target;
    let file = target.static_library(&if STATIC_ONLY.contains(&name) {
        name.into()
    } else {
        format!("{name}_static")
    });
    let dirs = files::unique(
        [
            cuda_libraries::folders(context, toolkit, name),
            toolkit.lib_dirs.clone(),
        ]
        .concat(),
    );
    let found = dirs
        .iter()
        .map(|dir| dir.join(&file))
        .find(|path| path.is_file());
    if found.is_some() || (!is_asked && is_optional(toolkit, name)) {
        return Ok(found);
    }
    let way = match target.os {
        Os::Windows => {
            "for Windows NVIDIA has static forms of only the runtime and the compilers, in its installers".to_owned()
        }
        _ => format!(
            "install it: NVIDIA's installers and conda's `{}` have it, and most wheels do not",
            conda_package(name)
        ),
    };
    let role = if is_asked {
        ""
    } else {
        ", which another static library needs,"
    };
    Err(Finding::fault(
        Code::MissingLibrary,
        format!("{file}{role} is not in {}", toolkit.summary()),
    )
    .why(format!("it was sought in {}", text::join_paths(&dirs)))
    .fix(format!(
        "{way}. Or link the shared library, with `cuda_lib`"
    )))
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

/// Names one archive, which the final link takes in.
pub fn link(plan: &mut Plan, system: &System, archive: &Path) {
    if !system.is_default_folder(files::parent(archive)) {
        plan.search(files::parent(archive));
    }
    plan.library(format!("static:-bundle={}", link_name(archive)));
}

pub(super) fn plan(context: &Context, system: &System, archives: &[PathBuf]) -> Result<Plan> {
    let mut plan = Plan::default();
    for archive in archives {
        link(&mut plan, system, archive);
        context.journal.watch(archive);
        if system.target.os == Os::Linux {
            // bfd looks back to no archive, and a later call may bring kernels that need this one.
            plan.linker_inputs(cargo_layout::linker(&context.env), &[path_text(archive)?]);
        }
    }
    let is_runtime = |archive: &PathBuf| {
        ["cudart_static", "cudadevrt", "culibos"].contains(&&*link_name(archive))
    };
    if system.target.os == Os::Linux && !archives.iter().all(is_runtime) {
        plan.append(constructors::plan(context)?);
    }
    if system.target.os == Os::Windows
        && archives
            .iter()
            .any(|archive| link_name(archive) == "nvrtc_static")
    {
        ["user32", "ws2_32", "ntdll"]
            .into_iter()
            .for_each(|name| plan.library(name));
    }
    if !archives.is_empty() {
        runtime::link_cxx(&context.env, system.target.os, &mut plan);
    }
    Ok(plan)
}
