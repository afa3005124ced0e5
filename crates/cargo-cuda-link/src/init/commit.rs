//! Leaves the set-up ready to be committed.

use std::process::Command;
use std::time::Duration;

use cuda_link_core::base::{Code, Finding, files, process};
use cuda_link_core::context::PROBE_TIMEOUT;

use super::state::State;
use crate::project;

/// Cargo may have to fetch an index or a repository.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(120);

/// Else the first build would change the lock file in every clone. What is locked already stays.
pub(super) fn update_lock(state: &mut State<'_>) {
    let lock = state.project.workspace_root.join("Cargo.lock");
    let update = || {
        let mut command = Command::new(project::cargo());
        command
            .args(["update", "--workspace", "--manifest-path"])
            .arg(&state.manifest.path);
        command
    };
    if !lock.is_file() || process::run_ok(update().arg("--frozen"), UPDATE_TIMEOUT).is_ok() {
        return;
    }
    let mut command = update();
    let said = match process::run(&mut command, UPDATE_TIMEOUT) {
        Ok(output) if output.status.success() => return,
        Ok(output) => output.stderr.trim().to_owned(),
        Err(error) => error.to_string(),
    };
    let what = format!("cargo could not update {}", lock.display());
    // Any other failure may be the network's.
    if ["package collision", "failed to select a version"]
        .iter()
        .any(|conflict| said.contains(conflict))
    {
        state.outcome.faults.push(
            Finding::fault(Code::BuildScript, what)
                .why(said)
                .fix("settle that in Cargo.toml"),
        );
    } else {
        state
            .outcome
            .advice
            .push(format!("{said}\nSo {what}. Build once before you commit."));
    }
}

pub(super) fn check_tracked(state: &mut State<'_>) {
    let (tools, config) = (&state.context.tools, &state.config);
    let Some(git) = tools.program("git").filter(|_| config.is_changed()) else {
        return;
    };
    let mut command = tools.command(git);
    command
        .args(["check-ignore", "--quiet"])
        .arg(&config.path)
        .current_dir(files::parent(&config.path));
    if process::run_ok(&mut command, PROBE_TIMEOUT).is_ok() {
        let advice = format!(
            "Git ignores {}. For your colleagues, add it with `git add -f`.",
            config.path.display()
        );
        state.outcome.advice.push(advice);
    }
}
