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

/// Like [`search`], but having no toolkit is a fault.
pub fn find(context: &Context, need: Need, libtorch: Option<&Libtorch>) -> Result<Toolkit> {
    let target = &context.machine.target;
    if !matches!(target.os, Os::Linux | Os::Windows) {
        let what = format!("there is no CUDA toolkit for {}", target.triple);
        return Err(Finding::fault(Code::ToolkitNotFound, what)
            .fix("ask for CUDA only on Linux and Windows: build.rs can test CARGO_CFG_TARGET_OS"));
    }
    search(context, need, libtorch)?.ok_or_else(|| {
        watch::for_install(context, libtorch);
        not_found(need, libtorch)
    })
}

/// Chooses a toolkit that serves `need`. A guess prefers one that goes with `libtorch`.
pub fn search(
    context: &Context,
    need: Need,
    libtorch: Option<&Libtorch>,
) -> Result<Option<Toolkit>> {
    let named = named::find(context, need)?;
    let Some(toolkit) = named.or_else(|| best_guess(context, need, libtorch)) else {
        return Ok(None);
    };
    python::require_finished(toolkit.site_packages().unwrap_or(&toolkit.root))?;
    let (summary, via) = (toolkit.summary(), &toolkit.found_via);
    let journal = &context.journal;
    journal.note(format!("toolkit: chose {summary}, through {via}"));
    watch::for_change(journal, &toolkit);
    Ok(Some(toolkit))
}

/// Returns every toolkit that serves `need` and can be found without a variable, best first.
pub fn guesses(context: &Context, need: Need, libtorch: Option<&Libtorch>) -> Vec<Toolkit> {
    let mut found = Vec::new();
    let mut roots = HashSet::new();
    for candidate in candidates::all(context, libtorch) {
        let root = files::real(&candidate.toolkit.root);
        if roots.contains(&root) {
            continue;
        }
        context.journal.note(verdict(&candidate.toolkit, need));
        if candidate.toolkit.serves(need) {
            roots.insert(root);
            found.push(candidate);
        }
    }
    if found.is_empty() {
        let toolkit = candidates::from_pkg_config(context);
        return Vec::from_iter(toolkit.filter(|toolkit| toolkit.serves(need)));
    }
    let cuda_version = libtorch.and_then(Libtorch::cuda_version);
    let major = cuda_version.map(|version| version.major);
    let cuda_path = context.env.folder("CUDA_PATH");
    let default_root = match context.machine.target.os {
        Os::Windows => cuda_path.as_deref(),
        _ => None,
    };
    found.sort_by_key(|candidate| Reverse(Rank::of(candidate, need, major, default_root)));
    Vec::from_iter(found.into_iter().map(|candidate| candidate.toolkit))
}

/// The greatest rank is the best, and an earlier field counts for more. Toolkits of equal rank stay
/// in the order in which they were found.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// For `Need::Libraries`, the toolkit has libtorch's major version. Otherwise, it has nvcc.
    meets_need: bool,
    standing: Standing,
    fits_libtorch: bool,
    /// On Windows, `CUDA_PATH` names this one among the installer's toolkits.
    is_default: bool,
    /// `None` for an active toolkit. The newest wins only among those that are merely installed.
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
        let version = &toolkit.version;
        let fits_libtorch = libtorch_major == Some(version.major);
        Rank {
            meets_need: match need {
                Need::Libraries => fits_libtorch,
                Need::Compiler | Need::Anything => toolkit.nvcc.is_some(),
            },
            standing: *standing,
            fits_libtorch,
            is_default: default_root.is_some_and(|root| files::same(root, &toolkit.root)),
            release: (*standing == Standing::Installed).then_some((version.major, version.minor)),
        }
    }
}

/// Returns the trail's line for one candidate.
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

/// Returns the first of the [`guesses`] whose nvcc, if it has one, works.
fn best_guess(context: &Context, need: Need, libtorch: Option<&Libtorch>) -> Option<Toolkit> {
    let journal = &context.journal;
    for toolkit in guesses(context, need, libtorch) {
        // For linking, nvcc is asked only if the layout shows no libraries.
        if need == Need::Libraries && toolkit.has_runtime() {
            return Some(toolkit);
        }
        match nvcc::complete(context, need, toolkit) {
            Ok(toolkit) => return Some(toolkit),
            Err(reason) => journal.note(format!("toolkit: passed over {reason}")),
        }
    }
    None
}

fn not_found(need: Need, libtorch: Option<&Libtorch>) -> Finding {
    let what = match need {
        Need::Compiler => "no CUDA compiler (nvcc) was found",
        Need::Libraries | Need::Anything => "no CUDA toolkit was found",
    };
    let why = "CUDA_HOME is not set, and no working one is in the active environment, \
               on PATH or in the default folders";
    let cuda_torch = libtorch.filter(|libtorch| libtorch.cuda_version().is_some());
    let release = cuda_torch.and_then(|libtorch| libtorch.backend_version.as_deref());
    let install = Release::named(release.unwrap_or("13")).commands(&parts::COMPILER);
    let mut fix = format!(
        "set CUDA_HOME to a toolkit, or install one in the active environment with {install}"
    );
    if libtorch.is_none() {
        fix += "\n`cargo cuda-link init --install --cuda 13.2` gives a project its own";
    }
    Finding::fault(Code::ToolkitNotFound, what)
        .why(why)
        .fix(fix)
}
