//! `cargo cuda-link doctor`: explains why a program does not start, or sees no GPU.
//!
//! It reads files and asks tools such as nvidia-smi, but never runs or loads the program. Examining
//! a package or a binary yields [`Requirements`], which are then checked against this machine.

mod amd;
mod backend;
mod build_script;
mod builds;
mod copies;
mod dependencies;
mod device_code;
mod driver;
mod embedded;
mod examination;
mod exec_stack;
mod extension;
pub(crate) mod first_use;
mod gpus;
mod graph;
mod local_config;
mod member;
mod missing;
mod package;
mod program;
mod repair;
mod report;
mod requirements;
pub(crate) mod run_time;
mod set_up;
mod stale_kernels;
mod stale_libtorch;
mod symbols;
mod visible_gpus;
mod wheel;

use std::path::{Path, PathBuf};

use builds::Builds;
use clap::Args;
use cuda_link_core::base::{Finding, Result, Severity};
use cuda_link_core::context::Context;
pub(crate) use device_code::describe_user_kernels;
use examination::Examination;
use member::{BuildInfo, Member, Workspace};
pub(crate) use missing::cuda_libs_advice;
use report::Report;
pub(crate) use requirements::Requirements;

use super::project::{DefaultPackages, Project, Selector};
use super::{script_context, show};

#[derive(Args)]
pub(crate) struct Options {
    /// A program, library or wheel to examine, in place of the project
    binary: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Show the dependency tree
    #[arg(long)]
    tree: bool,
    /// Count a missing GPU, driver or GPU backend as a fault, and so a check that could not be made
    #[arg(long)]
    require_gpu: bool,
    /// Look for the system's files under this folder, such as a wine prefix's drive_c
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
}

pub(crate) fn run(selector: &Selector, options: &Options) -> anyhow::Result<Report> {
    let binary = options.binary.as_deref();
    let names_project = selector.manifest_path.is_some() || !selector.package.is_empty();
    let mut projects = match Project::select(selector, DefaultPackages::AllAtRoot) {
        // A binary can be examined anywhere, even inside a broken workspace.
        Err(_) if binary.is_some() && !names_project => Vec::new(),
        result => result?,
    };
    member::retain_relevant(&mut projects, binary);

    // There is one context for each project, or a single one outside any project.
    let mut contexts = Vec::new();
    let mut bad_settings = Vec::new();
    for index in 0..projects.len().max(1) {
        let sysroot = options.sysroot.as_deref();
        let variables = script_context::variables(projects.get(index), selector, sysroot)?;
        let (context, faults) = Context::new(variables);
        contexts.push(context);
        bad_settings.extend(faults);
    }
    let workspace;
    let mut members = Vec::new();
    if let Some(first) = projects.first() {
        let builds = Builds::new(first, selector, &contexts[0].machine, binary);
        workspace = Workspace::new(&projects, selector, builds);
        for (project, context) in projects.iter().zip(&contexts) {
            members.push(Member::read(project, context, &workspace));
        }
    }

    let mut exam = Examination::new(&contexts[0], options.require_gpu);
    exam.report_all(bad_settings);
    if let Some(member) = members.first()
        && binary.is_none_or(|path| member.has_built(path))
    {
        exam.report_all(local_config::check(member.context, member.project));
    }
    let result = match binary {
        Some(path) if wheel::is_wheel(path) => wheel::examine(&mut exam, path),
        Some(path) => examine_binary(&mut exam, path, members.first()),
        None => examine_workspace(&mut exam, &members),
    };
    exam.ok_or_report(result);
    Ok(exam.finish())
}

pub(crate) fn print(report: &Report, options: &Options) {
    for line in &report.trail {
        show::progress("Looked", line);
    }
    if options.json {
        show::result(&report.to_json());
    } else {
        show::result(&report.to_text(options.tree));
    }
}

/// `member` is the package that may have built the binary.
fn examine_binary(
    exam: &mut Examination<'_>,
    path: &Path,
    member: Option<&Member<'_>>,
) -> Result<()> {
    let build_info = match member {
        // A program that is where cargo put it gets all the checks of its package.
        Some(member) if member.has_built(path) => {
            let requirements = package::examine(exam, member, &[path.to_owned()], true)?;
            gpus::check(exam, &requirements);
            return Ok(());
        }
        Some(member) if member.may_have_built(path) => member.build_info(path),
        _ => BuildInfo::default(),
    };
    let requirements = program::examine(exam, path, &build_info)?;
    gpus::check(exam, &requirements);
    // If the binary has a fault, the package's set-up may be the cause.
    if let Some(member) = member
        && exam.fault_count() > 0
    {
        exam.report_all(build_script::check(member, true));
        exam.report_all(member.request.package.faults.clone());
    }
    Ok(())
}

fn examine_workspace<'a>(exam: &mut Examination<'a>, members: &[Member<'a>]) -> Result<()> {
    let mut requirements = match members {
        [] => set_up::check_machine(exam)?,
        _ => Requirements::new(&exam.context.machine.target),
    };
    let is_alone = members.len() == 1;
    for member in members {
        exam.switch_context(member.context);
        let programs = member.builds.programs(member.project);
        requirements.merge(package::examine(exam, member, &programs, is_alone)?);
    }
    gpus::check(exam, &requirements);
    Ok(())
}

/// Checks a binary, but not against this machine's driver and GPUs.
/// The requirements are `None` if the binary cannot be read.
pub(crate) fn examine_for_any_machine(
    context: &Context,
    binary: &Path,
) -> (Vec<Finding>, Option<Requirements>) {
    let mut exam = Examination::new(context, false);
    let result = program::examine(&mut exam, binary, &BuildInfo::default());
    let requirements = exam.ok_or_report(result);
    (exam.finish().findings, requirements)
}

/// Returns the faults that would stop a build of the project. If there are none, returns as warnings
/// what would keep its programs from using this machine's GPU.
pub(crate) fn check_set_up(
    context: &Context,
    project: &Project,
    selector: &Selector,
    needs_nvcc: bool,
    has_gpu: bool,
) -> Vec<Finding> {
    let builds = Builds::new(project, selector, &context.machine, None);
    let workspace = Workspace::new(std::slice::from_ref(project), selector, builds);
    let member = Member::read(project, context, &workspace);
    let kernels = set_up::Kernels {
        needs_nvcc,
        uses_libtorch: false,
    };
    let mut exam = Examination::new(context, false);
    exam.report_all(dependencies::check(project));
    let result = set_up::check_package(&mut exam, &member.request, kernels);
    let requirements = exam.ok_or_report(result);
    let is_buildable = exam.fault_count() == 0;
    if let Some(requirements) = requirements.filter(|_| is_buildable && has_gpu) {
        gpus::check(&mut exam, &requirements);
    }
    let mut findings = exam.finish().findings;
    findings.retain(Finding::is_fault);
    if is_buildable {
        for finding in &mut findings {
            finding.severity = Severity::Warning;
        }
    }
    findings
}
