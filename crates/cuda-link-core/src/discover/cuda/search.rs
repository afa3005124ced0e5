//! Chooses one CUDA toolkit: the one that a variable names, or else the best guess.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;

use super::candidates::{self, Candidate, Standing};
use super::parts::{self, Release};
use super::toolkit::{Need, Toolkit};
use super::{named, nvcc, watch};
use crate::base::{Code, Finding, Os, Result, files};
use crate::context::Context;
use crate::discover::python;
use crate::discover::torch::Libtorch;

pub fn find(context: &Context, need: Need, libtorch: Option<&Libtorch>) -> Result<Toolkit> {
    let target = &context.machine.target;
    if !matches!(target.os, Os::Linux | Os::Windows) {
        return Err(Finding::fault(
            Code::ToolkitNotFound,
            format!("there is no CUDA toolkit for {}", target.triple),
        )
        .fix("ask for CUDA only on Linux and Windows: build.rs can test CARGO_CFG_TARGET_OS"));
    }
    search(context, need, libtorch)?.ok_or_else(|| {
        watch::for_install(context, libtorch);
        not_found(need, libtorch)
    })
}

/// Like [`find`], where having no toolkit is no fault.
pub fn search(
    context: &Context,
    need: Need,
    libtorch: Option<&Libtorch>,
) -> Result<Option<Toolkit>> {
    let Some(toolkit) = named::find(context, need)?.or_else(|| best_guess(context, need, libtorch))
    else {
        return Ok(None);
    };
    python::require_finished(toolkit.site_packages().unwrap_or(&toolkit.root))?;
    context.journal.note(format!(
        "toolkit: chose {}, through {}",
        toolkit.summary(),
        toolkit.found_via
    ));
    watch::for_change(&context.journal, &toolkit);
    Ok(Some(toolkit))
}

/// Every toolkit that serves `need` and can be found without being told, best first.
pub fn guesses(context: &Context, need: Need, libtorch: Option<&Libtorch>) -> Vec<Toolkit> {
    let (mut found, mut roots) = (Vec::new(), HashSet::new());
    for candidate in candidates::all(context, libtorch) {
        let root = files::real(&candidate.toolkit.root);
        if !roots.contains(&root) {
            context.journal.note(verdict(&candidate.toolkit, need));
        }
        if candidate.toolkit.serves(need) && roots.insert(root) {
            found.push(candidate);
        }
    }
    if found.is_empty() {
        return candidates::from_pkg_config(context)
            .into_iter()
            .filter(|toolkit| toolkit.serves(need))
            .collect();
    }
    let major = libtorch
        .and_then(Libtorch::cuda_version)
        .map(|version| version.major);
    let default_root = context
        .env
        .folder("CUDA_PATH")
        .filter(|_| context.machine.target.os == Os::Windows);
    found.sort_by_key(|candidate| {
        Reverse(Rank::of(candidate, need, major, default_root.as_deref()))
    });
    found
        .into_iter()
        .map(|candidate| candidate.toolkit)
        .collect()
}

/// The greatest is the best, and an earlier field counts for more. Equals stay in the order they were found in.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// For libraries, it has libtorch's major version. Otherwise, it has a compiler.
    meets_need: bool,
    standing: Standing,
    fits_libtorch: bool,
    /// `CUDA_PATH` names it: the installer's choice, or the user's among the installer's toolkits.
    is_default: bool,
    /// The newest wins only among toolkits that the user has not put forward.
    release: Option<(u64, u64)>,
}

impl Rank {
    fn of(
        candidate: &Candidate,
        need: Need,
        libtorch_major: Option<u64>,
        default_root: Option<&Path>,
    ) -> Rank {
        let Candidate { toolkit, standing } = candidate;
        let fits_libtorch = libtorch_major == Some(toolkit.version.major);
        Rank {
            meets_need: if need == Need::Libraries {
                fits_libtorch
            } else {
                toolkit.nvcc.is_some()
            },
            standing: *standing,
            fits_libtorch,
            is_default: default_root.is_some_and(|root| files::same(root, &toolkit.root)),
            release: (*standing == Standing::Installed)
                .then_some((toolkit.version.major, toolkit.version.minor)),
        }
    }
}

fn verdict(toolkit: &Toolkit, need: Need) -> String {
    let verdict = if toolkit.serves(need) {
        format!("found {}", toolkit.summary())
    } else if toolkit.has_runtime() {
        format!("passed over {}", toolkit.summary())
    } else {
        format!("no nvcc and no cudart in {}", toolkit.root.display())
    };
    format!("toolkit: {verdict} ({})", toolkit.found_via)
}

fn best_guess(context: &Context, need: Need, libtorch: Option<&Libtorch>) -> Option<Toolkit> {
    guesses(context, need, libtorch)
        .into_iter()
        .find_map(|toolkit| {
            // Linking needs no word from nvcc unless the layout shows no libraries.
            if need == Need::Libraries && toolkit.has_runtime() {
                return Some(toolkit);
            }
            let completed = nvcc::complete(context, need, toolkit);
            completed
                .inspect_err(|reason| {
                    context
                        .journal
                        .note(format!("toolkit: passed over {reason}"))
                })
                .ok()
        })
}

fn not_found(need: Need, libtorch: Option<&Libtorch>) -> Finding {
    let what = if need == Need::Compiler {
        "no CUDA compiler (nvcc) was found"
    } else {
        "no CUDA toolkit was found"
    };
    let for_cuda = libtorch.filter(|own| own.cuda_version().is_some());
    let release = for_cuda
        .and_then(|own| own.backend_version.as_deref())
        .unwrap_or("13");
    let alone = if libtorch.is_none() {
        "\n`cargo cuda-link init --install --cuda 13.2` gives a project its own"
    } else {
        ""
    };
    let install = Release::named(release).commands(&parts::COMPILER);
    Finding::fault(Code::ToolkitNotFound, what)
        .why("CUDA_HOME is not set, and no working one is in the active environment, on PATH or in the default folders")
        .fix(format!("set CUDA_HOME to a toolkit, or install one in the active environment with {install}{alone}"))
}
