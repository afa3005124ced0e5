//! Records the chosen libtorch in `.cargo/config.toml`, in a form that can be committed.
//!
//! `LIBTORCH` names `.cuda-link/libtorch`, an untracked link that each checkout makes for itself.

use std::path::Path;

use anyhow::Result;
use cuda_link_core::base::{Code, Finding, files};
use cuda_link_core::context::Variables;
use cuda_link_core::discover::Libtorch;
use cuda_link_core::discover::torch::search::{self, PROJECT_LINK};
use toml_edit::Item;

use super::cargo_env;
use super::link::Link;
use super::state::State;

pub(super) const LIBTORCH: &str = "LIBTORCH";
const ABI: &str = "LIBTORCH_CXX11_ABI";
const USE_PYTORCH: &str = "LIBTORCH_USE_PYTORCH";

pub(super) fn record(state: &mut State<'_>, libtorch: &Libtorch) -> Result<()> {
    let link_path = state.root.join(PROJECT_LINK);
    let mut recorded = link_path.clone();
    if cargo_env::has(state, LIBTORCH) {
        recorded = cargo_env::get(state, LIBTORCH).unwrap_or_default();
    } else {
        let value = cargo_env::folder_value(&state.root, &link_path)?;
        cargo_env::insert(state, LIBTORCH, value)?;
    }
    if recorded == link_path {
        let link = Link::new(link_path, libtorch)?;
        if let Some(change) = link.change() {
            state.report_change(change);
        }
        state.link = Some(link);
    } else {
        report_fixed_path(state, libtorch, &recorded);
        if !recorded.exists() {
            return Ok(());
        }
    }
    record_abi(state, libtorch)?;
    warn_of_override(state, &recorded);
    Ok(())
}

/// Handles a `LIBTORCH` that names a folder and not the link. That line is left for the user to
/// delete, and is a fault only if the folder is missing.
fn report_fixed_path(state: &mut State<'_>, libtorch: &Libtorch, recorded: &Path) {
    let file = state.config.path.display();
    let setting = format!("{file} sets {LIBTORCH} to {}", recorded.display());
    let summary = libtorch.summary();
    let mut again = "run `cargo cuda-link init` again".to_owned();
    // Once the line is gone, only the shell can lead to a libtorch outside the usual places.
    let is_chosen = |other: &Libtorch| files::same(&other.root, &libtorch.root);
    if !search::installed(&state.context).iter().any(is_chosen) {
        again += &format!(" with {LIBTORCH} set to {}", libtorch.root.display());
    }
    let fix = format!("that line and {again}, which writes one that serves every checkout");

    if !recorded.exists() {
        let what = format!("{setting}, which does not exist");
        let fault = Finding::fault(Code::LibtorchNotFound, what)
            .why(format!("this checkout has {summary}"))
            .fix(format!("delete {fix}"));
        state.outcome.faults.push(fault);
    } else if files::same(recorded, &libtorch.root) {
        state.advise(format!(
            "{setting}, which another Python or machine will not have.\nDelete {fix}."
        ));
    } else {
        state.advise(format!("{setting}, not to {summary}.\nDelete {fix}."));
    }
}

/// torch-sys assumes the new C++ ABI unless a variable says otherwise.
fn record_abi(state: &mut State<'_>, libtorch: &Libtorch) -> Result<()> {
    let has_old_abi_line = state.config.get("env", ABI).and_then(Item::as_str) == Some("0");
    if libtorch.cxx11_abi == Some(false) {
        cargo_env::insert_or_advise(state, ABI, "0".into(), "0".as_ref(), &libtorch.summary())?;
    } else if libtorch.cxx11_abi == Some(true) && has_old_abi_line {
        let change = state.config.remove("env", ABI)?;
        state.report_change(change);
    }
    Ok(())
}

/// Tells the user of a variable that wins over the recorded `LIBTORCH`.
fn warn_of_override(state: &mut State<'_>, recorded: &Path) {
    // Even another spelling of the same folder makes cargo rebuild torch-sys.
    let in_shell = Variables::current().folder(LIBTORCH);
    let name = if in_shell.is_some_and(|root| root != recorded) {
        LIBTORCH
    } else if state.context.env.raw(USE_PYTORCH).is_some() {
        USE_PYTORCH
    } else {
        return;
    };
    state.advise(format!(
        "{name} is set, and wins over the recorded value. \
         Unset it, so that every build uses the same libtorch."
    ));
}
