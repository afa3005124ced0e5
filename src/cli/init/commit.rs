//! Leaves the set-up ready to be committed.

use std::process::Command;
use std::time::Duration;

use super::state::State;
use crate::base::{files, process};
use crate::cli::project;
use crate::context::PROBE_TIMEOUT;

/// Cargo may have to fetch an index or a repository.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(120);

/// Else the first build would change the lock file in every clone. What is locked already stays.
pub(super) fn update_lock(state: &mut State<'_>) {
    let lock = state.project.workspace_root.join("Cargo.lock");
    if !state.manifest.is_changed() || !lock.is_file() {
        return;
    }
    let mut command = Command::new(project::cargo());
    command.args(["update", "--workspace", "--manifest-path"]).arg(&state.manifest.path);
    if process::run_ok(&mut command, UPDATE_TIMEOUT).is_err() {
        let advice = format!("Cargo could not update {} just now. Build once before you commit.", lock.display());
        state.outcome.advice.push(advice);
    }
}

pub(super) fn check_tracked(state: &mut State<'_>) {
    let (tools, config) = (&state.context.tools, &state.config);
    let Some(git) = tools.program("git").filter(|_| config.is_changed()) else { return };
    let mut command = tools.command(git);
    command.args(["check-ignore", "--quiet"]).arg(&config.path).current_dir(files::parent(&config.path));
    if process::run_ok(&mut command, PROBE_TIMEOUT).is_ok() {
        let advice = format!("Git ignores {}. For your colleagues, add it with `git add -f`.", config.path.display());
        state.outcome.advice.push(advice);
    }
}
