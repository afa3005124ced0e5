//! What is known of one package of a workspace, and of its builds.

use std::cell::LazyCell;
use std::path::Path;
use std::process::Command;

use cargo_metadata::DependencyKind;

use super::program::Origin;
use crate::base::{Os, files, process};
use crate::cli::built::{self, Builds, Call, ScriptRun};
use crate::cli::owner::BUNDLE_LIST;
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
    /// Its dependencies that use cuda-link, and their scripts' runs.
    users_below: Vec<String>,
    pub runs_below: Vec<ScriptRun>,
    /// Cargo.lock has all of its dependencies.
    pub is_locked: bool,
    pub builds: Builds<'a>,
}

/// Leaves the packages that may have to do with `binary`, or else with a GPU. With none such, the first stays.
pub(super) fn keep_concerned(projects: &mut Vec<Project>, binary: Option<&Path>) {
    let Some(first) = projects.first().filter(|_| projects.len() > 1) else { return };
    let lockfile = Lockfile::find(&first.dir, &first.package.name);
    let goals = [TCH, &[CUDA_LINK, "cudarc", "cust"]].concat();
    let may_reach = |name: &str| !lockfile.has(name) || lockfile.reaches(name, &goals, &|_, _| true);
    let is_concerned = |project: &Project| match binary {
        Some(path) => has_target_called(project, path),
        None => project.package.dependencies.iter().any(|own| may_reach(&own.name)),
    };
    if binary.is_some() || projects.iter().any(is_concerned) {
        projects.retain(is_concerned);
    } else {
        projects.truncate(1);
    }
}

fn has_target_called(project: &Project, binary: &Path) -> bool {
    project.package.targets.iter().any(|own| binary.file_stem().is_some_and(|stem| *stem == *own.name))
}

/// Cargo is asked only if the lock file leaves something open.
type Resolved<'a> = LazyCell<Option<String>, Box<dyn FnOnce() -> Option<String> + 'a>>;

/// The packages that go into this one's programs, with their features, as cargo resolves them.
fn resolved_dependencies(project: &Project, selector: &Selector) -> Option<String> {
    let mut command = Command::new(project::cargo());
    command.args(["tree", "--locked", "--offline", "--edges=normal", "--prefix=none", "--format={p} {f}"]);
    process::run_ok(command.args(project.cargo_flags(selector)), PROBE_TIMEOUT).ok().map(|output| output.stdout)
}

/// The packages below this one that use cuda-link. The lock file also has those that are switched off.
fn users_below(project: &Project, lockfile: &Lockfile, resolved: &Resolved<'_>) -> Vec<String> {
    let (name, mut users) = (project.package.name.as_str(), Vec::new());
    for user in lockfile.dependents(CUDA_LINK).filter(|user| *user != name) {
        let leads_there =
            declared(project, DependencyKind::Normal).any(|own| lockfile.reaches(own, &[user], &|_, _| true));
        if leads_there && resolved.as_deref().is_none_or(|tree| line_of(tree, user).is_some()) {
            users.push(user.to_owned());
        }
    }
    users
}

/// On macOS only a library's pins reach its dependents, and only if no library above it undoes them.
/// `runs` has the last run, if any, of each of the `users`.
fn serving_on_macos<'r>(
    lockfile: &Lockfile,
    users: &[String],
    runs: &'r [Option<ScriptRun>],
) -> Vec<Option<&'r ScriptRun>> {
    let undoing = users.iter().zip(runs).filter(|(_, run)| run.as_ref().is_some_and(ScriptRun::has_undone_pins));
    let mut serving = Vec::new();
    for (user, run) in users.iter().zip(runs) {
        let is_undone = undoing.clone().any(|(above, _)| lockfile.reaches(above, &[user], &|_, _| true));
        if !is_undone && run.as_ref().is_none_or(ScriptRun::has_pinned) {
            serving.push(run.as_ref());
        }
    }
    serving
}

fn declared(project: &Project, kind: DependencyKind) -> impl Iterator<Item = &str> {
    project.package.dependencies.iter().filter(move |own| own.kind == kind).map(|own| own.name.as_str())
}

fn line_of<'t>(tree: &'t str, package: &str) -> Option<&'t str> {
    tree.lines().find(|line| line.split(' ').next() == Some(package))
}

impl Service {
    /// `scripts` has the last run, if any, of each script that could serve.
    fn of(scripts: &[Option<&ScriptRun>]) -> Service {
        if scripts.iter().flatten().any(|run| run.has_configured()) {
            Service::Configured
        } else if scripts.iter().all(|run| run.is_some_and(|run| run.output.is_some())) {
            Service::Absent
        } else {
            Service::Unknown
        }
    }
}

impl<'a> Member<'a> {
    pub fn read(project: &'a Project, context: &'a Context, selector: &Selector) -> Member<'a> {
        let (builds, script) = (Builds::new(project, selector, &context.machine), project.build_script());
        let edited = script.as_deref().and_then(files::modified);
        let run = builds.last_run(&project.package.name).filter(|run| script.is_some() && edited <= Some(run.started));
        let mut request = Request::new(context, &run.as_ref().map(ScriptRun::stated).unwrap_or_default());
        let resolved: Resolved<'_> = LazyCell::new(Box::new(|| resolved_dependencies(project, selector)));
        if request.package.torch_sys == TorchSys::Possible
            && let Some(tree) = resolved.as_deref()
        {
            let (package, line) = (&mut request.package, line_of(tree, "torch-sys"));
            package.torch_sys = if line.is_some() { TorchSys::Certain } else { TorchSys::SwitchedOff };
            package.downloads = line.is_some_and(|line| line.contains("download-libtorch"));
            package.doc_only = line.is_some_and(|line| line.contains("doc-only"));
        }

        let lockfile = Lockfile::find(&project.dir, &project.package.name);
        let is_locked = declared(project, DependencyKind::Normal).all(|own| lockfile.has(own));
        let users_below = users_below(project, &lockfile, &resolved);
        let below = Vec::from_iter(users_below.iter().map(|user| builds.last_run(user)));
        let mut scripts = match context.machine.target.os {
            Os::Apple => serving_on_macos(&lockfile, &users_below, &below),
            _ => Vec::from_iter(below.iter().map(Option::as_ref)),
        };
        if script.is_some() && declared(project, DependencyKind::Build).any(|own| own == CUDA_LINK) {
            scripts.push(run.as_ref());
        }
        let service = Service::of(&scripts);
        let runs_below = below.into_iter().flatten().collect();
        Member { project, context, request, run, service, users_below, runs_below, is_locked, builds }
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

    /// For the build that has `file`.
    pub fn clean_command(&self, file: &Path) -> String {
        let torch_sys = self.request.package.links_torch_sys().then_some("torch-sys");
        let packages = torch_sys.into_iter().chain(self.users_below.iter().map(String::as_str)).chain([self.name()]);
        format!("cargo clean -p {}{}", Vec::from_iter(packages).join(" -p "), self.builds.flags_for(file))
    }

    pub fn may_have_built(&self, binary: &Path) -> bool {
        has_target_called(self.project, binary)
            || files::real(binary).starts_with(files::real(&self.project.target_dir))
    }

    /// What the project tells of a binary that has come from it.
    pub fn origin_of(&self, binary: &Path) -> Origin {
        let fix = match self.service {
            Service::Absent => None,
            _ if binary.with_file_name(BUNDLE_LIST).exists() => Some("run `cargo cuda-link bundle` again".to_owned()),
            Service::Unknown => Some("build it again with the project's present set-up".to_owned()),
            _ if self.request.package.downloads => Some("add torch-sys to [dependencies], or set LIBTORCH".to_owned()),
            _ => Some(format!(
                "run `{}`, and build it again with the project's present set-up",
                self.clean_command(binary)
            )),
        };
        let leaves_backend_out = !self.request.choices.keeps_gpu() || built::leave_backend_out(self.runs());
        Origin { fix, leaves_backend_out, ..Origin::default() }
    }
}
