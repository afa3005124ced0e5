//! Makes `init`'s changes ready to commit: updates Cargo.lock, and checks that git sees them.

use cuda_link_core::base::{Code, Finding, files, process};
use cuda_link_core::context::PROBE_TIMEOUT;

use super::state::State;

/// Cargo's messages for dependencies that conflict. Any other failure may be the network's.
const CONFLICTS: [&str; 2] = ["package collision", "failed to select a version"];

/// Adds the new dependencies to Cargo.lock, which the first build would otherwise change in every
/// clone. Versions that are already locked stay.
pub(super) fn update_lock(state: &mut State<'_>) {
    let lock = state.project.workspace_root.join("Cargo.lock");
    let is_current = || {
        let output = state.project.update_lock(&["--frozen"]);
        output.is_ok_and(|output| output.status.success())
    };
    if !lock.is_file() || is_current() {
        return;
    }
    let error = match state.project.update_lock(&[]) {
        Ok(output) if output.status.success() => return,
        Ok(output) => output.stderr.trim().to_owned(),
        Err(error) => error.to_string(),
    };
    let what = format!("cargo could not update {}", lock.display());
    if CONFLICTS.iter().any(|conflict| error.contains(conflict)) {
        let fault = Finding::fault(Code::BuildScript, what)
            .why(error)
            .fix("settle that in Cargo.toml");
        state.outcome.faults.push(fault);
    } else {
        state.advise(format!("{error}\nSo {what}. Build once before you commit."));
    }
}

/// Tells the user if git ignores the `.cargo/config.toml` that this run has changed.
pub(super) fn warn_if_ignored(state: &mut State<'_>) {
    if !state.config.is_changed() {
        return;
    }
    let Some(git) = state.context.tools.program("git") else {
        return;
    };
    let config = &state.config.path;
    let mut command = state.context.tools.command(git);
    command.args(["check-ignore", "--quiet"]).arg(config);
    command.current_dir(files::parent(config));
    if process::run_ok(&mut command, PROBE_TIMEOUT).is_ok() {
        state.advise(format!(
            "Git ignores {}. For your colleagues, add it with `git add -f`.",
            config.display()
        ));
    }
}
