//! `cargo cuda-link init`: adds the build dependency and build.rs, and records the libtorch or
//! toolkit that every build is to use.
//!
//! Each step queues its edits in a [`State`], and no file of the project is written until all steps
//! have passed.

mod build_script;
mod cargo_env;
mod commit;
mod dependency;
mod document;
mod environment;
mod features;
mod installer;
mod libtorch;
mod libtorch_record;
mod link;
mod local_config;
mod options;
mod origin;
mod source;
mod state;
mod toolkit;
mod toolkit_install;
mod torch_builds;
mod torch_install;
mod uv;
mod wheel;

use anyhow::Result;
use cuda_link_core::base::{Code, Finding};
pub(crate) use options::Options;
use state::{Outcome, State};

use super::project::{Project, Selector};
use super::{doctor, script_context, show};

pub(crate) fn run(selector: &Selector, options: &Options) -> Result<Outcome> {
    if !options.dry_run {
        local_config::yield_to_other_files(selector)?;
    }
    // Read the files before installing anything, so that a broken one stops the run early.
    let mut state = State::read(selector, options)?;
    let source = source::choose(&state)?;
    warn_of_unknown_gpu(&state);
    let has_toolkit = match toolkit::wanted_release(&state)? {
        Some(release) => {
            toolkit::set_up(&mut state, &release)?;
            true
        }
        None => toolkit::record_existing(&mut state)? || toolkit::stays_toolkit_project(&state)?,
    };
    if !has_toolkit {
        libtorch::set_up(&mut state)?;
    }
    let has_wrappers = (has_toolkit || state.needs_libtorch() || state.is_new_package())
        && local_config::is_supported(&state);
    if has_wrappers || state.local_config.get("", "env").is_some() {
        local_config::include(&mut state)?;
    }
    if !(has_toolkit && has_wrappers) || build_script::is_needed_beside_wrappers(&state) {
        let dependency = dependency::set_up(&mut state, source)?;
        build_script::set_up(&mut state, &dependency);
    }
    if options.dry_run {
        return Ok(state.outcome);
    }

    state.save()?;
    commit::update_lock(&mut state);
    if has_wrappers {
        local_config::write(&mut state, selector, has_toolkit)?;
    }
    if has_toolkit && state.has_changes() {
        toolkit::explain_use(&mut state, has_wrappers);
    }
    commit::warn_if_ignored(&mut state);
    if state.outcome.faults.is_empty() {
        // Check the project as it is now, with the edits.
        let project = Project::require(selector)?;
        let context = script_context::require(&project, selector)?;
        let has_gpu = !state.gpus.capabilities.is_empty();
        let needs_nvcc = build_script::always_needs_nvcc(&project);
        state.outcome.faults =
            doctor::check_set_up(&context, &project, selector, needs_nvcc, has_gpu);
    }
    Ok(state.outcome)
}

fn warn_of_unknown_gpu(state: &State<'_>) {
    if let Some(reason) = &state.gpu_error
        && state.options.leaves_build_open()
    {
        let warning = Finding::warning(Code::NoGpu, "this machine's GPU is unknown, so the install may not suit it")
            .why(reason)
            .fix("if it has a GPU, mend or upgrade the driver first, or name a CUDA that it supports with --cuda VERSION");
        show::findings(&[warning]);
    }
}
