//! What is known of one package of a workspace, and of its builds.

use std::path::Path;
use std::process::Command;

use cargo_metadata::DependencyKind;

use super::program::Origin;
use crate::base::{Os, process};
use crate::cli::built::{self, Builds, Call, ScriptRun};
use crate::cli::project::{self, Project, Selector};
use crate::context::{Context, PROBE_TIMEOUT};
use crate::link::Request;
use crate::package::TorchSys;
use crate::package::lockfile::{Lockfile, TCH};

const CUDA_LINK: &str = "cuda-link";

/// Whether a build script sees to the link of a package's programs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    Configured,
    Absent,
    /// A script could call `configure()`, and has not run to its end as it now is.
    Unknown,
}

pub(super) struct Member<'a> {
    pub project: &'a Project,
    pub context: &'a Context,
    pub request: Request,
    /// The last run of its own build script, unless that has changed since.
    pub run: Option<ScriptRun>,
    pub service: Service,
    /// The runs of its dependencies' scripts that use cuda-link.
    runs_below: Vec<ScriptRun>,
    pub builds: Builds<'a>,
}

/// Leaves the packages that may have to do with `binary`, or else with a GPU. With none such, the first stays.
pub(super) fn keep_concerned(projects: &mut Vec<Project>, binary: Option<&Path>) {
    let Some(first) = projects.first().filter(|_| projects.len() > 1) else { return };
    let lockfile = Lockfile::find(&first.dir, &first.package.name);
    let goals = [TCH, &[CUDA_LINK, "cudarc", "cust"]].concat();
    let is_concerned = |project: &Project| match binary {
        Some(path) => project.package.targets.iter().any(|own| path.file_stem().is_some_and(|stem| *stem == *own.name)),
        None => project.package.dependencies.iter().any(|own| lockfile.reaches(&own.name, &goals, &|_, _| true)),
    };
    if binary.is_some() || projects.iter().any(is_concerned) {
        projects.retain(is_concerned);
    } else {
        projects.truncate(1);
    }
}

/// The packages that go into this one's programs, with their features, as cargo resolves them.
fn resolved_dependencies(project: &Project, selector: &Selector) -> Option<String> {
    let mut command = Command::new(project::cargo());
    command.args(["tree", "--locked", "--offline", "--edges=normal", "--prefix=none", "--format={p} {f}"]);
    process::run_ok(command.args(project.cargo_flags(selector)), PROBE_TIMEOUT).ok().map(|output| output.stdout)
}

impl<'a> Member<'a> {
    pub fn read(project: &'a Project, context: &'a Context, selector: &Selector) -> Member<'a> {
        let builds = Builds::new(project, selector, &context.machine);
        let (name, script) = (project.package.name.as_str(), project.build_script());
        let edited = script.as_deref().and_then(built::modified);
        let run = builds.last_run(name).filter(|run| script.is_some() && edited <= Some(run.started));
        let mut request = Request::new(context, &run.as_ref().map(ScriptRun::choices).unwrap_or_default());
        if request.package.torch_sys == TorchSys::Possible
            && let Some(tree) = resolved_dependencies(project, selector)
        {
            let (package, line) = (&mut request.package, tree.lines().find(|line| line.starts_with("torch-sys ")));
            package.torch_sys = if line.is_some() { TorchSys::Certain } else { TorchSys::SwitchedOff };
            package.downloads = line.is_some_and(|line| line.contains("download-libtorch"));
            package.doc_only = line.is_some_and(|line| line.contains("doc-only"));
        }

        let lockfile = Lockfile::find(&project.dir, name);
        let declared = |kind| project.package.dependencies.iter().filter(move |own| own.kind == kind);
        let is_below = |user: &&str| {
            *user != name
                && declared(DependencyKind::Normal).any(|own| lockfile.reaches(&own.name, &[user], &|_, _| true))
        };
        let below = Vec::from_iter(lockfile.dependents(CUDA_LINK).filter(is_below).map(|user| builds.last_run(user)));
        let can_call = script.is_some() && declared(DependencyKind::Build).any(|own| own.name == CUDA_LINK);
        // On macOS a library's rpath does not reach its dependents.
        let serving = below.iter().filter(|_| context.machine.target.os != Os::Apple);
        let serving = Vec::from_iter(serving.chain(can_call.then_some(&run)).map(Option::as_ref));
        let service = if serving.iter().flatten().any(|run| run.has_configured()) {
            Service::Configured
        } else if serving.iter().all(|run| run.is_some_and(|run| run.output.is_some())) {
            Service::Absent
        } else {
            Service::Unknown
        };
        Member { project, context, request, run, service, runs_below: below.into_iter().flatten().collect(), builds }
    }

    pub fn name(&self) -> &str {
        &self.project.package.name
    }

    pub fn runs(&self) -> impl Iterator<Item = &ScriptRun> {
        self.run.iter().chain(&self.runs_below)
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.runs().flat_map(|run| &run.calls)
    }

    pub fn clean_command(&self) -> String {
        let torch_sys = if self.request.package.links_torch_sys() { " -p torch-sys" } else { "" };
        format!("cargo clean{torch_sys} -p {}", self.name())
    }

    /// What the project tells of a binary that may have come from it.
    pub fn origin_of(&self, binary: &Path) -> Origin {
        let (clean, package) = (self.clean_command(), &self.request.package);
        let profile = if binary.iter().any(|part| part == "release") { " --release" } else { "" };
        let fix = match self.service {
            Service::Absent => None,
            _ if package.downloads => Some("add torch-sys to [dependencies], or set LIBTORCH".to_owned()),
            _ => Some(format!("run `{clean}{profile}`, and build it again with the project's present set-up")),
        };
        let leaves_backend_out = !self.request.choices.keeps_gpu() || self.runs().any(|run| !run.choices().keeps_gpu());
        Origin { fix, leaves_backend_out, ..Origin::default() }
    }
}
