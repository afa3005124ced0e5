//! Runs a command with the toolkit and libtorch as other people's crates expect them, or prints the
//! variables that do so.

mod cargo_command;
mod driver_stub;
mod print;
mod toolkit;

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use clap::Args;
use cuda_link_compile::toolkit_dir::{self, Variable};
use cuda_link_core::base::{Code, Finding, Os};
use cuda_link_core::context::{Context, Variables};
use cuda_link_core::discover::cuda::named::{ROOT_VARIABLES, TOOLKIT_VARIABLE};
use cuda_link_core::discover::cuda::view_origin;
use cuda_link_core::discover::torch::search;
use cuda_link_core::discover::{Need, cuda, python};
use cuda_link_core::package::lockfile::{CUDA_LINK, TORCH_SYS};
use print::Form;

use super::cargo_config::CargoConfig;
use super::cuda_crates::{self, Prepared, stale};
use super::project::{Project, Selector};
use super::{handover, script_context, show, torch_crates};

#[derive(Args)]
pub(crate) struct Options {
    /// Print the variables, and run nothing
    #[arg(long, value_enum, value_name = "FORM", num_args = 0..=1, default_missing_value = "shell")]
    print: Option<Form>,
    /// Accept a toolkit that has only libraries
    #[arg(long)]
    no_nvcc: bool,
    /// The command and its arguments
    #[arg(
        trailing_var_arg = true,
        required_unless_present = "print",
        conflicts_with = "print"
    )]
    command: Vec<OsString>,
}

/// Returns only if it prints, or the command cannot be started.
pub(crate) fn run(selector: &Selector, options: &Options) -> Result<ExitCode> {
    let has_cargo_flag = !selector.package.is_empty() || !selector.features.is_empty();
    ensure!(
        !has_cargo_flag,
        "-p and --features mean nothing to exec: give them to the command, after `--`"
    );
    let context = context(selector)?;
    let variables = variables(&context, selector, options);
    context.tools.require_answers()?;
    show::trail(&context);
    show::findings(&context.journal.warnings());
    let variables = toolkit_dir::with_derived(variables?);
    if let Some(form) = options.print {
        show::result(&print::format(&context, variables, form)?);
        return Ok(ExitCode::SUCCESS);
    }
    Ok(start(&options.command, variables))
}

fn variables(context: &Context, selector: &Selector, options: &Options) -> Result<Vec<Variable>> {
    let project = cargo_command::project(selector, &options.command);
    let project = project.as_ref();
    let installs_other_crate = project.is_none() && cargo_command::is_install(&options.command);
    let (libtorch, uses_tch) = if project.is_some_and(|project| project.lockfile.has(TORCH_SYS)) {
        (torch_crates::find(context, project)?, true)
    } else if installs_other_crate {
        // The crate is not known yet, so any libtorch at hand may be for it.
        let libtorch = torch_crates::find(&preferring_active_torch(context), None)?;
        let is_found = libtorch.is_some();
        (libtorch, is_found)
    } else {
        (search::hint(context), false)
    };
    let search = toolkit::Search {
        libtorch: libtorch.as_ref(),
        needs_nvcc: !options.no_nvcc,
    };
    let toolkit = if uses_tch {
        let has = |name: &str| project.is_some_and(|project| project.lockfile.has(name));
        let names_cuda = installs_other_crate
            && options
                .command
                .iter()
                .any(|word| word.to_string_lossy().contains("cuda"));
        let runs_nvcc = names_cuda || toolkit::NVCC_CALLERS.into_iter().any(has);
        search.find_beside_tch(context, runs_nvcc, names_cuda || has("cudarc"))?
    } else if installs_other_crate {
        Some(search.require(context).map_err(or_activate_torch)?)
    } else {
        Some(search.require(context)?)
    };
    let mut variables = Vec::new();
    if let Some(toolkit) = toolkit {
        let mut prepared = cuda_crates::prepare(context, toolkit, project)?;
        if let Some(project) = project {
            keep_builds_fresh(project, &mut prepared, options)?;
        }
        if options.print.is_none() {
            driver_stub::add_if_needed(context, &mut prepared);
        }
        variables = prepared.variables;
    }
    if uses_tch {
        if project.is_none_or(|project| !project.lockfile.has(CUDA_LINK)) {
            warn_of_clang(context)?;
        }
        torch_crates::add_for_command(context, libtorch.as_ref(), &mut variables)?;
    }
    Ok(variables)
}

/// The active environment's torch is for the crate to install, and this folder's is not.
fn preferring_active_torch(context: &Context) -> Context {
    let shell = Variables::current();
    let has_active_torch = search::installed(context).iter().any(|libtorch| {
        let active = python::active_environments(&context.env);
        active.iter().any(|(_, dir)| libtorch.root.starts_with(dir))
    });
    script_context::filtered(context, |name| {
        !(has_active_torch && name.starts_with("LIBTORCH")) || shell.raw(name).is_some()
    })
}

/// clang starts its linker without the wrapper, unless it has to search for mold.
fn warn_of_clang(context: &Context) -> Result<()> {
    let mut settings =
        CargoConfig::read(&std::env::current_dir()?, &Variables::current())?.link_settings;
    for (name, value) in &context.env.all {
        if name.ends_with("_LINKER") || name.ends_with("RUSTFLAGS") {
            settings += &value.to_string_lossy();
        }
    }
    if context.machine.target.os == Os::Linux
        && settings.contains("clang")
        && !settings.contains("-fuse-ld=mold")
    {
        let what = "cargo's settings name clang, and a tch program that clang links will not start outside cargo";
        let fix = "link with gcc, or with `-C link-arg=-fuse-ld=mold`, or call cuda_link::configure() in build.rs";
        context
            .journal
            .warn(Finding::warning(Code::NoRpath, what).fix(fix));
    }
    Ok(())
}

fn or_activate_torch(fault: Finding) -> Finding {
    let fix = format!(
        "{}\nfor a crate that uses tch, activate an environment that has torch instead",
        fault.fix
    );
    fault.fix(fix)
}

/// Makes sure that no build, now or later, keeps kernels that were compiled with other settings.
fn keep_builds_fresh(project: &Project, prepared: &mut Prepared, options: &Options) -> Result<()> {
    let shell = Variables::current();
    let config = CargoConfig::read(&project.dir, &shell)?;
    let of_init = config
        .env
        .get(stale::SETTINGS_VARIABLE)
        .and_then(Option::as_ref);
    let differs_from_init = of_init.is_some_and(|entry| entry.value != *prepared.settings);
    if differs_from_init && options.print.is_none() {
        // A later plain cargo would keep what this command compiles. The programs still go to the
        // target folder.
        let name = format!("settings-{}", prepared.settings);
        let dir = project.target_dir.join("cuda-link").join(name);
        prepared
            .variables
            .push(Variable::ours("CARGO_BUILD_BUILD_DIR", dir));
    } else if shell.raw("NUM_JOBS").is_none() {
        // That variable shows a build script, whose cargo holds the lock that this waits for.
        stale::reset(project, &project.build_dir, &prepared.settings)?;
    }
    Ok(())
}

/// Cargo's `[env]` counts as the user's own.
fn context(selector: &Selector) -> Result<Context> {
    let all = script_context::variables(None, selector, None)?;
    let earlier = ROOT_VARIABLES
        .iter()
        .find_map(|name| view_origin::origin(&all.folder(name)?));
    let context = script_context::checked(script_context::users_own(selector)?)?;
    let finds_none =
        || cuda::search::search(&context, Need::Anything, None).is_ok_and(|found| found.is_none());
    // The environment that led an earlier run to its toolkit may not be active any more.
    let Some(root) = earlier.filter(|root| root.is_dir() && finds_none()) else {
        return Ok(context);
    };
    let mut variables = script_context::users_own(selector)?;
    variables
        .all
        .insert(TOOLKIT_VARIABLE.to_owned(), root.into());
    script_context::checked(variables)
}

/// Returns the status that a shell gives to a command which it cannot start.
fn start(words: &[OsString], variables: Vec<Variable>) -> ExitCode {
    let program = words.first().cloned().unwrap_or_default();
    let path = variables
        .iter()
        .find(|variable| variable.name == "PATH")
        .map(|variable| variable.value.as_os_str());
    let mut command = Command::new(handover::program(&program, path.unwrap_or_default()));
    let mut cleaned = Variables::of_process();
    toolkit_dir::forget_earlier(&mut cleaned);
    for earlier in Variables::of_process()
        .keys()
        .filter(|name| !cleaned.contains_key(*name))
    {
        command.env_remove(earlier);
    }
    command.args(words.iter().skip(1));
    for Variable { name, value, .. } in variables {
        command.env(name, value);
    }
    handover::run_in_place(&mut command)
}
