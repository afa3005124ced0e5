//! What is known of one package of a workspace, and of its builds.

use std::cell::LazyCell;
use std::path::Path;

use cargo_metadata::DependencyKind;
use cuda_link_core::base::{Os, files};
use cuda_link_core::context::Context;
use cuda_link_core::link::Request;
use cuda_link_core::package::TorchSys;
use cuda_link_core::package::lockfile::{CUDA_LINK, Lockfile, TCH};

use super::graph::Graph;
use super::program::Origin;
use crate::built::{self, Builds, Call, ScriptRun};
use crate::owner::BUNDLE_LIST;
use crate::project::{Project, Selector};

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
    pub run: Option<&'a ScriptRun>,
    pub service: Service,
    /// Its dependencies that use cuda-link, and their scripts' runs.
    users_below: Vec<&'a str>,
    pub runs_below: Vec<&'a ScriptRun>,
    /// Cargo.lock has all of its dependencies.
    pub is_locked: bool,
    pub builds: &'a Builds,
}

/// Leaves the packages that may have to do with `binary`, or else with a GPU. With none such, the first stays.
pub(super) fn keep_concerned(projects: &mut Vec<Project>, binary: Option<&Path>) {
    let Some(first) = projects.first().filter(|_| projects.len() > 1) else {
        return;
    };
    let lockfile = first.lockfile.clone();
    let goals = [TCH, &[CUDA_LINK, "cudarc", "cust"]].concat();
    let may_reach =
        |name: &str| !lockfile.has(name) || lockfile.reaches(name, &goals, &|_, _| true);
    let is_concerned = |project: &Project| match binary {
        Some(path) => has_target_called(project, path),
        None => project
            .package
            .dependencies
            .iter()
            .any(|own| may_reach(&own.name)),
    };
    if binary.is_some() || projects.iter().any(is_concerned) {
        projects.retain(is_concerned);
    } else {
        projects.truncate(1);
    }
}

fn has_target_called(project: &Project, binary: &Path) -> bool {
    project
        .package
        .targets
        .iter()
        .any(|own| binary.file_stem().is_some_and(|stem| *stem == *own.name))
}

/// What all members of a workspace share.
pub(super) struct Workspace<'a> {
    builds: Builds,
    /// Cargo is asked only if the lock file leaves something open.
    graph: LazyCell<Option<Graph>, Box<dyn FnOnce() -> Option<Graph> + 'a>>,
}

impl<'a> Workspace<'a> {
    pub fn new(projects: &'a [Project], selector: &'a Selector, builds: Builds) -> Workspace<'a> {
        Workspace {
            builds,
            graph: LazyCell::new(Box::new(|| Graph::resolve(projects, selector))),
        }
    }

    /// The packages below this one that use cuda-link.
    fn users_below<'p>(&self, project: &'p Project) -> Vec<&'p str> {
        let (name, lockfile) = (project.package.name.as_str(), &project.lockfile);
        let mut users = Vec::from_iter(lockfile.below(declared(project, DependencyKind::Normal)));
        users.retain(|user| *user != name && lockfile.uses_cuda_link(user));
        if !users.is_empty()
            && let Some(graph) = &*self.graph
        {
            let switched_on = graph.below(name);
            users.retain(|user| switched_on.contains(user));
        }
        users
    }
}

/// On macOS only a library's pins reach its dependents, and only if no library above it undoes them.
/// `runs` has the last run, if any, of each of the `users`.
fn serving_on_macos<'r>(
    lockfile: &Lockfile,
    users: &[&str],
    runs: &[Option<&'r ScriptRun>],
) -> Vec<Option<&'r ScriptRun>> {
    let undoing = users
        .iter()
        .zip(runs)
        .filter(|(_, run)| run.is_some_and(ScriptRun::has_undone_pins));
    let mut serving = Vec::new();
    for (user, run) in users.iter().zip(runs) {
        let is_undone = undoing
            .clone()
            .any(|(above, _)| lockfile.reaches(above, &[user], &|_, _| true));
        if !is_undone && run.is_none_or(ScriptRun::has_pinned) {
            serving.push(*run);
        }
    }
    serving
}

fn declared(project: &Project, kind: DependencyKind) -> impl Iterator<Item = &str> {
    project
        .package
        .dependencies
        .iter()
        .filter(move |own| own.kind == kind)
        .map(|own| own.name.as_str())
}

impl Service {
    /// `scripts` has the last run, if any, of each script that could serve.
    fn of(scripts: &[Option<&ScriptRun>]) -> Service {
        if scripts.iter().flatten().any(|run| run.has_configured()) {
            Service::Configured
        } else if scripts
            .iter()
            .all(|run| run.is_some_and(|run| run.output.is_some()))
        {
            Service::Absent
        } else {
            Service::Unknown
        }
    }
}

impl<'a> Member<'a> {
    pub fn read(
        project: &'a Project,
        context: &'a Context,
        workspace: &'a Workspace<'_>,
    ) -> Member<'a> {
        let (builds, script, lockfile) =
            (&workspace.builds, project.build_script(), &project.lockfile);
        let edited = script.as_deref().and_then(files::modified);
        let run = builds
            .last_run(&project.package.name)
            .filter(|run| script.is_some() && edited <= Some(run.started));
        let mut package = project.describe(context);
        if package.torch_sys == TorchSys::Possible
            && let Some(graph) = &*workspace.graph
        {
            let is_on = graph.below(&project.package.name).contains("torch-sys");
            package.torch_sys = if is_on {
                TorchSys::Certain
            } else {
                TorchSys::SwitchedOff
            };
            package.downloads = is_on && graph.has_feature("torch-sys", "download-libtorch");
            package.doc_only = is_on && graph.has_feature("torch-sys", "doc-only");
        }
        let request = Request::for_package(
            context,
            package,
            &run.map(ScriptRun::stated).unwrap_or_default(),
        );

        let is_locked = declared(project, DependencyKind::Normal).all(|own| lockfile.has(own));
        let users_below = workspace.users_below(project);
        let below = Vec::from_iter(users_below.iter().map(|user| builds.last_run(user)));
        let mut scripts = match context.machine.target.os {
            Os::Apple => serving_on_macos(lockfile, &users_below, &below),
            _ => below.clone(),
        };
        if script.is_some() && declared(project, DependencyKind::Build).any(|own| own == CUDA_LINK)
        {
            scripts.push(run);
        }
        let service = Service::of(&scripts);
        let runs_below = below.into_iter().flatten().collect();
        Member {
            project,
            context,
            request,
            run,
            service,
            users_below,
            runs_below,
            is_locked,
            builds,
        }
    }

    pub fn name(&self) -> &str {
        &self.project.package.name
    }

    pub fn runs(&self) -> impl Iterator<Item = &ScriptRun> {
        self.run.iter().chain(&self.runs_below).copied()
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.runs().flat_map(|run| &run.calls)
    }

    /// For the build that has `file`.
    pub fn clean_command(&self, file: &Path) -> String {
        let torch_sys = self
            .request
            .package
            .links_torch_sys()
            .then_some("torch-sys");
        let packages = torch_sys
            .into_iter()
            .chain(self.users_below.iter().copied())
            .chain([self.name()]);
        format!(
            "cargo clean -p {}{}",
            Vec::from_iter(packages).join(" -p "),
            self.builds.flags_for(file)
        )
    }

    /// Whether this is one of the package's programs, where cargo put it.
    pub fn has_built(&self, binary: &Path) -> bool {
        self.builds.has(binary)
            && self
                .builds
                .programs(self.project)
                .iter()
                .any(|program| files::same(program, binary))
    }

    pub fn may_have_built(&self, binary: &Path) -> bool {
        has_target_called(self.project, binary)
            || files::real(binary).starts_with(files::real(&self.project.target_dir))
    }

    /// What the project tells of a binary that has come from it.
    pub fn origin_of(&self, binary: &Path) -> Origin {
        let is_example = files::parent(binary).ends_with("examples");
        let again = if is_example {
            "build it again, with --examples"
        } else {
            "build it again"
        };
        // An rpath does not reach a library's dependents, so only pins do.
        let has_way_to_libraries = self.run.is_some_and(ScriptRun::has_configured)
            || self.runs_below.iter().any(|run| run.has_pinned());
        let fix = match self.service {
            Service::Absent => None,
            _ if binary.with_file_name(BUNDLE_LIST).exists() => {
                Some("run `cargo cuda-link bundle` again".to_owned())
            }
            Service::Unknown => Some(format!("{again} with the project's present set-up")),
            _ if self.request.package.downloads => {
                Some("add torch-sys to [dependencies], or set LIBTORCH".to_owned())
            }
            _ if !has_way_to_libraries && self.context.machine.target.os != Os::Windows => {
                Some(format!(
                    "run `cargo cuda-link init -p {}`, which has this package call cuda_link::configure() too, and {again}",
                    self.name()
                ))
            }
            _ => Some(format!(
                "run `{}`, and {again} with the project's present set-up",
                self.clean_command(binary)
            )),
        };
        let leaves_backend_out =
            !self.request.choices.keeps_gpu() || built::leave_backend_out(self.runs());
        Origin {
            fix,
            leaves_backend_out,
            cuda_libs: self.request.choices.cuda_libs.clone(),
            folders: Vec::new(),
        }
    }
}
