//! Prepares a workspace for other people's CUDA crates. `exec` hands the resulting variables to a
//! command, and `init` writes them into cargo's configuration.

mod cudarc;
pub(crate) mod driver;
mod missing_parts;
pub(crate) mod stale;

use anyhow::{Context as _, Result};
use cuda_link_compile::limits;
use cuda_link_compile::toolkit_dir::{self, ToolkitDir, Variable};
use cuda_link_core::context::Context;
use cuda_link_core::discover::Toolkit;

use super::project::Project;

pub(crate) struct Prepared {
    pub toolkit: Toolkit,
    pub view: ToolkitDir,
    pub variables: Vec<Variable>,
    /// See [`stale`].
    pub settings: String,
}

/// `project` is any package of the workspace, if there is one.
pub(crate) fn prepare(
    context: &Context,
    toolkit: Toolkit,
    project: Option<&Project>,
) -> Result<Prepared> {
    let command = std::env::current_exe().context("cannot find this program's own file")?;
    let view = toolkit_dir::provide_wrapped(context, &toolkit, &command)?;
    let mut variables = Vec::new();
    if let Some(project) = project {
        missing_parts::warn(context, &toolkit, project);
        variables.extend(cudarc::version_variable(context, &toolkit, project));
    }
    if view.is_wrapped && toolkit.nvcc.is_some() {
        variables.extend(for_the_engine(context));
    }
    variables.extend(toolkit_dir::variables(context, &toolkit, &view)?);
    let settings = stale::settings(&view.root, &variables);
    if view.is_wrapped {
        variables.push(Variable::ours(stale::SETTINGS_VARIABLE, &settings));
    }
    Ok(Prepared {
        toolkit,
        view,
        variables,
        settings,
    })
}

fn for_the_engine(context: &Context) -> Vec<Variable> {
    let Context { env, tools, .. } = context;
    // cudaforge keeps to half the cores for fear of running out of memory, which the engine
    // prevents.
    let threads = limits::cores().to_string();
    let mut variables = vec![Variable::of_user_or(env, "CUDAFORGE_THREADS", threads)];
    // ggml would start nvcc through sccache, which runs nvcc's steps itself and so goes around the
    // engine. It prefers ccache, which does not.
    if tools.program("sccache").is_some() && tools.program("ccache").is_none() {
        variables.push(Variable::of_user_or(env, "GGML_CCACHE", "OFF"));
    }
    variables
}
