//! Takes a project to working: the build dependency, build.rs, and the libtorch or toolkit that every build will use.

mod build_script;
mod commit;
mod dependency;
pub(crate) mod edit;
mod environment;
mod installer;
mod libtorch;
mod link;
mod options;
mod setting;
mod state;
mod toolkit;
pub(crate) mod torch;
mod uv;
mod wheel;

use anyhow::Result;
pub(crate) use options::Options;
pub(crate) use state::Outcome;
use state::{Progress, State};

use super::doctor;
use super::project::{Project, Selector};
use super::script_context;

pub(crate) fn run(
    selector: &Selector,
    options: &Options,
    progress: Progress<'_>,
) -> Result<Outcome> {
    // The files are read before anything is installed, so a broken one stops the run cleanly.
    let mut state = State::read(selector, options, progress)?;
    let source = dependency::source(&state)?;
    match toolkit::wanted(&state)? {
        Some(release) => toolkit::set_up(&mut state, &release)?,
        None if toolkit::record_existing(&mut state)? => {}
        None => libtorch::set_up(&mut state)?,
    }
    let dependency = dependency::set_up(&mut state, source)?;
    build_script::set_up(&mut state, &dependency);
    if options.dry_run {
        return Ok(state.outcome);
    }
    state.save()?;
    commit::update_lock(&mut state);
    commit::check_tracked(&mut state);
    let mut outcome = state.outcome;
    if !outcome.faults.is_empty() {
        return Ok(outcome);
    }
    let project = Project::require(selector)?;
    let context = script_context::require(&project, selector)?;
    outcome.faults.extend(doctor::build_faults(
        &context,
        &project,
        selector,
        build_script::always_needs_nvcc(&project),
    ));
    Ok(outcome)
}
