//! Shows and clears the shared cache of kernels.

use anyhow::{Context as _, Result};
use clap::Args;
use cuda_link_compile::engine::cache::Location;
use cuda_link_compile::engine::cache::stats::{self, Totals};
use cuda_link_core::context::Context;

use super::project::{Project, Selector};
use super::script_context;

#[derive(Args)]
pub(crate) struct Options {
    /// Delete everything in it. No target folder is affected
    #[arg(long)]
    pub clear: bool,
}

/// The cache as it was before any clearing, or nothing if it is off.
pub(crate) fn run(selector: &Selector, options: &Options) -> Result<Option<(Location, Totals)>> {
    // Only cargo's `[env]` matters here, which also holds at a workspace's root.
    let project = Project::find(selector).ok().flatten();
    let (context, _) = Context::new(script_context::variables(project.as_ref(), selector, None)?);
    let Some(location) = Location::find(&context.env, &context.machine)? else {
        return Ok(None);
    };
    let totals = stats::measure(&location);
    if options.clear {
        stats::clear(&location)
            .with_context(|| format!("cannot clear {}", location.files.display()))?;
    }
    Ok(Some((location, totals)))
}
