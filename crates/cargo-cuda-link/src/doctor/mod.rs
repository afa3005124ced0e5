//! Answers "why is CUDA not available?" and "why does it not start?", without running or loading anything.

mod build_script;
mod copies;
mod dependencies;
mod device_code;
mod driver;
mod embedded;
mod examination;
mod extension;
mod gpus;
mod graph;
mod member;
mod needs;
mod package;
pub(crate) mod parts;
mod program;
mod releases;
mod repair;
mod set_up;
mod stale_kernels;
mod visible_gpus;
mod wheel;

use std::path::Path;

use cuda_link_core::base::{Finding, Result};
use cuda_link_core::context::Context;
pub(crate) use device_code::demands;
use examination::Examination;
pub(crate) use examination::{Node, Report};
use member::{Member, Workspace};
pub(crate) use needs::Needs;
use program::Origin;
pub(crate) use program::naming_cuda_libraries;

use super::built::Builds;
use super::project::{Project, Selector, Unnamed};
use super::script_context;

pub(crate) struct Question<'a> {
    /// A file to examine, in place of the project.
    pub binary: Option<&'a Path>,
    pub sysroot: Option<&'a Path>,
    pub require_gpu: bool,
}

pub(crate) fn run(selector: &Selector, question: &Question<'_>) -> anyhow::Result<Report> {
    // A binary can be examined wherever it lies, even in a workspace that is broken.
    let is_optional = question.binary.is_some()
        && selector.manifest_path.is_none()
        && selector.package.is_empty();
    let found = Project::several(selector, Unnamed::AllAtRoot);
    let mut projects = found.or_else(|error| {
        if is_optional {
            Ok(Vec::new())
        } else {
            Err(error)
        }
    })?;
    member::keep_concerned(&mut projects, question.binary);

    let (mut contexts, mut bad_settings) = (Vec::new(), Vec::new());
    for project in projects
        .iter()
        .map(Some)
        .chain(projects.is_empty().then_some(None))
    {
        let (context, faults) = Context::new(script_context::variables(
            project,
            selector,
            question.sysroot,
        )?);
        contexts.push(context);
        bad_settings.extend(faults);
    }
    let builds = projects
        .first()
        .map(|first| Builds::new(first, selector, &contexts[0].machine, question.binary));
    let shared = builds.map(|builds| Workspace::new(&projects, selector, builds));
    let mut members = Vec::new();
    if let Some(shared) = &shared {
        members.extend(
            projects
                .iter()
                .zip(&contexts)
                .map(|(project, context)| Member::read(project, context, shared)),
        );
    }
    let mut exam = Examination::new(&contexts[0], question.require_gpu);
    exam.report_all(bad_settings);
    let outcome = match question.binary {
        Some(path) if wheel::is_wheel(path) => wheel::examine(&mut exam, path),
        Some(path) => binary(&mut exam, path, members.first()),
        None => workspace(&mut exam, &members),
    };
    Ok(exam.into_report(outcome))
}

fn binary<'a>(exam: &mut Examination<'a>, path: &Path, member: Option<&Member<'a>>) -> Result<()> {
    if let Some(member) = member.filter(|member| member.has_built(path)) {
        let needs = package::examine(member, exam, &[path.to_owned()], true)?;
        gpus::check(exam, &needs);
        return Ok(());
    }
    let origin = member
        .filter(|own| own.may_have_built(path))
        .map(|own| own.origin_of(path))
        .unwrap_or_default();
    let needs = program::examine(exam, path, &origin)?;
    gpus::check(exam, &needs);
    // If anything is wrong, the project may be its cause.
    if let Some(member) = member.filter(|_| !exam.so_far.is_healthy()) {
        exam.report_all(
            build_script::check(member, true)
                .into_iter()
                .chain(member.request.package.faults.clone()),
        );
    }
    Ok(())
}

fn workspace<'a>(exam: &mut Examination<'a>, members: &[Member<'a>]) -> Result<()> {
    let mut needs = if members.is_empty() {
        set_up::of_machine(exam)?
    } else {
        Needs::new(&exam.context.machine.target)
    };
    for member in members {
        exam.turn_to(member.context);
        needs.add(package::examine(
            member,
            exam,
            &member.builds.programs(member.project),
            members.len() == 1,
        )?);
    }
    gpus::check(exam, &needs);
    Ok(())
}

/// Checks one binary, and leaves this machine's driver and GPUs out of it.
pub(crate) fn examine_for_any_machine(context: &Context, binary: &Path) -> (Report, Option<Needs>) {
    let mut exam = Examination::new(context, false);
    let outcome = program::examine(&mut exam, binary, &Origin::default());
    let needs = exam.keep_fault(outcome);
    (exam.into_report(Ok(())), needs)
}

/// What would stop a build of the project.
pub(crate) fn build_faults(
    context: &Context,
    project: &Project,
    selector: &Selector,
    compiles: bool,
) -> Vec<Finding> {
    let builds = Builds::new(project, selector, &context.machine, None);
    let shared = Workspace::new(std::slice::from_ref(project), selector, builds);
    let (mut exam, member) = (
        Examination::new(context, false),
        Member::read(project, context, &shared),
    );
    exam.report_all(dependencies::check(project));
    let outcome = set_up::of_package(
        &mut exam,
        &member.request,
        set_up::Kernels {
            compiles,
            ..Default::default()
        },
    );
    exam.into_report(outcome.map(drop))
        .findings
        .into_iter()
        .filter(Finding::is_fault)
        .collect()
}
