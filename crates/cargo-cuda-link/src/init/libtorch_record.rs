//! Records the chosen libtorch in the untracked configuration, and takes out of the committed one
//! what earlier releases wrote there.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cuda_link_core::base::{Code, Finding, files};
use cuda_link_core::context::Variables;
use cuda_link_core::discover::Libtorch;
use cuda_link_core::discover::torch::search::PROJECT_LINK;
use cuda_link_core::link::torch_sys;
use toml_edit::Item;

use super::link::Link;
use super::state::State;
use super::{cargo_env, local_config};
use crate::cargo_config::USES_LIBTORCH;
use crate::torch_crates::{ABI, LIBTORCH};

const USE_PYTORCH: &str = "LIBTORCH_USE_PYTORCH";

/// Returns the libtorch that the project's configuration names.
pub(super) fn recorded(state: &State<'_>) -> Option<PathBuf> {
    cargo_env::get(state, LIBTORCH).or_else(|| cargo_env::get_local(state, LIBTORCH))
}

pub(super) fn record(state: &mut State<'_>, libtorch: &Libtorch) -> Result<()> {
    local_config::require_include(state)?;
    let link_path = state.root.join(PROJECT_LINK);
    let root = if libtorch.root == link_path && link_path.is_symlink() {
        files::real(&link_path)
    } else {
        libtorch.root.clone()
    };
    retire_committed_path(state, libtorch)?;
    if !cargo_env::has(state, LIBTORCH) {
        let value = cargo_env::folder_value(&state.root, &root)?;
        cargo_env::set_local(state, LIBTORCH, value, &root)?;
    }
    let build = torch_sys::version_and_backend(libtorch);
    let earlier_build = cargo_env::get_local(state, torch_sys::BUILD_VARIABLE);
    state.has_new_torch_build = earlier_build.is_some_and(|earlier| earlier != Path::new(&build));
    cargo_env::set_local(
        state,
        torch_sys::BUILD_VARIABLE,
        (&build).into(),
        build.as_ref(),
    )?;
    record_abi(state, libtorch)?;
    if !state.needs_libtorch() && !state.is_new_package() && !cargo_env::has(state, USES_LIBTORCH) {
        cargo_env::insert(state, USES_LIBTORCH, "1".into())?;
    }

    let has_use_for_link = state.package.has_cdylib || link_path.is_symlink();
    if cfg!(unix) && has_use_for_link && !files::same(&link_path, &root) {
        let link = Link::new(link_path, root.clone())?;
        state.report_change(link.describe());
        state.link = Some(link);
    }
    warn_of_override(state, &root);
    Ok(())
}

/// A committed `LIBTORCH` would win over the recorded one. Earlier releases wrote the link or
/// torch's own folder there. A line that may be the user's own choice is left for them to delete.
fn retire_committed_path(state: &mut State<'_>, libtorch: &Libtorch) -> Result<()> {
    let Some(committed) = cargo_env::get(state, LIBTORCH) else {
        return Ok(());
    };
    let is_chosen = files::same(&committed, &libtorch.root);
    let is_like_ours =
        committed.ends_with(PROJECT_LINK) || committed.ends_with("site-packages/torch");
    let is_forced = state
        .config
        .get("env", LIBTORCH)
        .is_some_and(|entry| entry.get("force").is_some());
    if is_like_ours && !is_forced {
        cargo_env::remove(state, LIBTORCH)?;
        if state.config.get("env", ABI).and_then(Item::as_str) == Some("0") {
            cargo_env::remove(state, ABI)?;
        }
        state.advise("Each checkout now records its own libtorch. After they pull this, your colleagues run `cargo cuda-link init` once, with cargo 1.94 or later.");
        return Ok(());
    }
    let file = state.config.path.display();
    let setting = format!("{file} sets {LIBTORCH} to {}", committed.display());
    let summary = libtorch.summary();
    if !committed.exists() {
        let fault = Finding::fault(
            Code::LibtorchNotFound,
            format!("{setting}, which does not exist"),
        )
        .why(format!("this checkout has {summary}"))
        .fix("delete that line");
        state.outcome.faults.push(fault);
    } else if !is_chosen {
        state.advise(format!("{setting}, not to {summary}.\nDelete that line."));
    }
    Ok(())
}

/// torch-sys assumes the new C++ ABI unless a variable says otherwise.
fn record_abi(state: &mut State<'_>, libtorch: &Libtorch) -> Result<()> {
    let is_other = |root: PathBuf| !files::same(&root, &libtorch.root);
    if cargo_env::has(state, ABI) || cargo_env::get(state, LIBTORCH).is_some_and(is_other) {
        return Ok(());
    }
    if libtorch.cxx11_abi == Some(false) {
        cargo_env::set_local(state, ABI, "0".into(), "0".as_ref())?;
    } else if cargo_env::get_local(state, ABI).is_some() {
        let change = state.local_config.remove("env", ABI)?;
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
