//! Makes a folder that runs on another machine: programs, the libraries that they need, and their licences.

mod build;
mod checksums;
mod contents;
mod extras;
mod floors;
mod folder;
mod libraries;
mod licences;
mod options;
mod programs;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use build::Workshop;
use contents::Contents;
use cuda_link_core::base::{Code, Finding, Os, Severity, files};
use cuda_link_core::context::{Context, Variables};
use cuda_link_core::discover::torch;
use cuda_link_core::link::{Request, torch_sys};
use cuda_link_core::loader::System;
use cuda_link_core::package::Choices;
use folder::Folder;
pub(crate) use folder::megabytes;
pub(crate) use options::Options;

use super::doctor::{self, Needs};
use super::project::{NO_MANIFEST, Project, Selector, Unnamed};
use super::{built, script_context};

#[derive(Default)]
pub(crate) struct Bundle {
    pub programs: Vec<PathBuf>,
    pub size: u64,
    /// What the other machine needs.
    pub floors: Vec<String>,
    pub findings: Vec<Finding>,
}

pub(crate) fn run(
    selector: &Selector,
    options: &Options,
    progress: &dyn Fn(&str, &str),
) -> Result<Bundle> {
    let projects = Project::several(
        selector,
        if options.workspace {
            Unnamed::All
        } else {
            Unnamed::Nearest
        },
    )?;
    let first = projects.first().context(NO_MANIFEST)?;
    let context = script_context::require(first, selector)?;
    let (target, system) = (
        &context.machine.target,
        System::new(&context.machine, &context.machine.target),
    );
    let is_supported = matches!(target.os, Os::Linux | Os::Windows);
    ensure!(
        is_supported,
        "bundle works for Linux and Windows targets, not for {}",
        target.triple
    );
    let out = files::real(&std::path::absolute(&options.out)?);
    folder::earlier_files(&out)?;
    let mut bundle = Bundle::default();
    let wanted = programs::wanted(&projects, selector, options)?;
    let mut contents = extras::collect(&options.include, &out, &mut bundle.findings)?;

    let workshop = Workshop::enter(&first.target_dir, progress)?;
    let mut finder = licences::Finder::new(&context.machine, &context.tools);
    let (mut names, mut unlicensed) = (Vec::new(), Vec::new());
    for project in projects.iter().filter(|project| {
        wanted
            .iter()
            .any(|program| std::ptr::eq(program.project, *project))
    }) {
        let libtorch = torch::search::hint(&script_context::require(project, selector)?);
        workshop.clean(
            project,
            &libtorch
                .as_ref()
                .map(torch_sys::identity)
                .unwrap_or_default(),
            selector,
            options,
        )?;
    }
    for program in &wanted {
        let built = workshop.build(target.os, program, selector, options)?;
        let own = script_context::require(program.project, selector)?;
        let closure = libraries::resolve(&own, &system, &built, &mut bundle.findings)?;
        let choices =
            Request::for_package(&own, program.project.describe(&own), &Choices::default()).choices;
        if !options.no_gpu && !built::leave_backend_out(built.runs.iter()) && choices.keeps_gpu() {
            bundle.findings.extend(libraries::without_backend(
                &closure,
                &system,
                choices.requires_gpu(),
            ));
        }
        if !options.no_gpu && own.env.flag("CUDA_LINK_GPU") == Ok(Some(false)) {
            let finding = Finding::warning(
                Code::BackendDropped,
                "CUDA_LINK_GPU leaves the GPU backend out",
            );
            bundle
                .findings
                .push(finding.fix("unset it, or pass --no-gpu to say that this is meant"));
        }
        let in_doubt = if choices.requires_gpu() {
            Severity::Fault
        } else {
            Severity::Warning
        };
        bundle
            .findings
            .extend(doctor::parts::check(&closure, &mut finder.owners, in_doubt));
        require_no_fault(
            &bundle.findings,
            "the bundle could not use a GPU, so it was not made",
        )?;
        unlicensed.extend(libraries::add(&mut contents, &mut finder, &closure)?);
        names.push(PathBuf::from(files::name(&built.program)));
        contents.add(files::name(&built.program).into(), &built.program)?;
    }

    let folder = Folder::begin(&out, &contents)?;
    bundle.size = fill(&folder, &contents, progress)?;
    progress("Checking", "the bundle with doctor");
    let programs = names.iter().map(|name| folder.partial.join(name));
    let needs =
        Vec::from_iter(programs.filter_map(|path| examine(&context, &path, &mut bundle.findings)));
    require_no_fault(
        &bundle.findings,
        "the bundle would not run, so it was not kept",
    )?;
    for name in folder.finish(&names)? {
        progress("Removed", &name.to_string_lossy());
    }

    if !unlicensed.is_empty() {
        let what = format!(
            "no licence file was found for {}",
            files::unique(unlicensed).join(", ")
        );
        let finding = Finding::new(Severity::Note, Code::Licence, what);
        bundle
            .findings
            .push(finding.fix("check their terms before you ship the bundle"));
    }
    let (programs, findings) = (
        names.iter().map(|name| out.join(name)).collect(),
        files::unique(bundle.findings),
    );
    Ok(Bundle {
        programs,
        findings,
        floors: floors::describe(target.os, &contents, &needs),
        ..bundle
    })
}

fn require_no_fault(findings: &[Finding], otherwise: &'static str) -> Result<()> {
    findings
        .iter()
        .find(|finding| finding.is_fault())
        .map_or(Ok(()), |fault| Err(fault.clone()).context(otherwise))
}

/// Returns the size of the whole bundle.
fn fill(folder: &Folder<'_>, contents: &Contents, progress: &dyn Fn(&str, &str)) -> Result<u64> {
    let count = |number: usize| format!("{number} file{}", if number == 1 { "" } else { "s" });
    // Licences, data and the user's folders have many files, and get one line each.
    let mut groups: Vec<(PathBuf, u64, usize)> = Vec::new();
    for (name, source) in contents
        .files
        .iter()
        .filter(|(name, _)| !folder.unchanged.contains(name))
    {
        let size = folder.copy(source, name)?;
        let group =
            PathBuf::from_iter(
                name.iter()
                    .take(if name.starts_with("lib") { 2 } else { 1 }),
            );
        match groups.last_mut() {
            _ if group == *name => {
                progress(
                    "Copied",
                    &format!("{:>10}  {}", megabytes(size), name.display()),
                );
            }
            Some((last, total, number)) if *last == group => {
                (*total, *number) = (*total + size, *number + 1)
            }
            _ => groups.push((group, size, 1)),
        }
    }
    for (group, size, number) in groups {
        progress(
            "Copied",
            &format!(
                "{:>10}  {} ({})",
                megabytes(size),
                group.display(),
                count(number)
            ),
        );
    }
    if !folder.unchanged.is_empty() {
        progress("Unchanged", &count(folder.unchanged.len()));
    }
    contents
        .aliases
        .iter()
        .try_for_each(|(alias, name)| folder.link(alias, name))?;
    Ok(contents
        .files
        .values()
        .filter_map(|source| source.metadata().ok())
        .map(|file| file.len())
        .sum())
}

/// Checks the program as another machine would see it: with none of this one's variables, and whatever its GPU.
fn examine(
    Context { env, machine, .. }: &Context,
    program: &Path,
    findings: &mut Vec<Finding>,
) -> Option<Needs> {
    let mut variables = env.all.clone();
    variables.retain(|name, _| ["SYSTEMROOT", "CUDA_LINK_SYSROOT"].contains(&name.as_str()));
    let (bare, _) = Context::new(Variables::new(
        variables,
        machine.host.clone(),
        machine.target.clone(),
    ));
    let (report, needs) = doctor::examine_for_any_machine(&bare, program);
    // What the copies lack has been said of the originals.
    let is_new = |own: &Finding| {
        own.severity != Severity::Note && findings.iter().all(|said| said.what != own.what)
    };
    findings.extend(Vec::from_iter(report.findings.into_iter().filter(is_new)));
    needs
}
