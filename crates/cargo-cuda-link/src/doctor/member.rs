//! Gathers what is known of one package of a workspace: its choices, and what its builds recorded.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use cargo_metadata::DependencyKind::{self, Build, Normal};
use cuda_link_core::base::{Os, files};
use cuda_link_core::context::Context;
use cuda_link_core::link::Request;
use cuda_link_core::package::lockfile::{CUDA_LINK, Lockfile, TCH};
use cuda_link_core::package::{Package, TorchSys};

use super::builds::Builds;
use super::graph::Graph;
use crate::built::{self, Call, ScriptRun};
use crate::owner::BUNDLE_LIST;
use crate::project::{Project, Selector};

/// Keeps the packages that have a target named like `binary`. Without a binary, keeps those that
/// may use a GPU, or the first package if none may. A single package is always kept.
pub(super) fn retain_relevant(projects: &mut Vec<Project>, binary: Option<&Path>) {
    if projects.len() < 2 {
        return;
    }
    match binary {
        Some(binary) => projects.retain(|project| has_target_named_like(project, binary)),
        None if projects.iter().any(may_use_gpu) => projects.retain(may_use_gpu),
        None => projects.truncate(1),
    }
}

/// A dependency that is not in Cargo.lock yet could lead to anything, and so counts.
fn may_use_gpu(project: &Project) -> bool {
    let gpu_crates = [TCH, &[CUDA_LINK, "cudarc", "cust"]].concat();
    let lockfile = &project.lockfile;
    let mut names = project.package.dependencies.iter().map(|entry| &entry.name);
    names.any(|name| !lockfile.has(name) || lockfile.reaches(name, &gpu_crates, &|_, _| true))
}

fn has_target_named_like(project: &Project, binary: &Path) -> bool {
    let mut targets = project.package.targets.iter();
    targets.any(|target| binary.file_stem() == Some(target.name.as_ref()))
}

fn dependency_names(project: &Project, kind: DependencyKind) -> impl Iterator<Item = &str> {
    let dependencies = project.package.dependencies.iter();
    dependencies
        .filter(move |dependency| dependency.kind == kind)
        .map(|dependency| dependency.name.as_str())
}

/// What the members of a workspace share.
pub(super) struct Workspace<'a> {
    projects: &'a [Project],
    selector: &'a Selector,
    builds: Builds,
    graph: OnceCell<Option<Graph>>,
}

impl<'a> Workspace<'a> {
    pub fn new(projects: &'a [Project], selector: &'a Selector, builds: Builds) -> Workspace<'a> {
        Workspace {
            projects,
            selector,
            builds,
            graph: OnceCell::new(),
        }
    }

    /// Runs cargo on first use, so it is called only where Cargo.lock is not enough.
    fn graph(&self) -> Option<&Graph> {
        let resolve = || Graph::resolve(self.projects, self.selector);
        self.graph.get_or_init(resolve).as_ref()
    }

    /// Describes a package. Asks cargo if the features of other crates decide on torch-sys.
    fn describe(&self, project: &Project, context: &Context) -> Package {
        let mut package = project.describe(context);
        if package.torch_sys == TorchSys::Possible
            && let Some(graph) = self.graph()
        {
            let is_linked = graph.reachable(project.name()).contains("torch-sys");
            package.torch_sys = if is_linked {
                TorchSys::Certain
            } else {
                TorchSys::SwitchedOff
            };
            package.downloads = is_linked && graph.has_feature("torch-sys", "download-libtorch");
            package.doc_only = is_linked && graph.has_feature("torch-sys", "doc-only");
        }
        package
    }

    /// Returns the package's dependencies, at any depth, that use cuda-link.
    fn cuda_link_users<'p>(&self, project: &'p Project) -> Vec<&'p str> {
        let lockfile = &project.lockfile;
        let mut users = Vec::from_iter(lockfile.below(dependency_names(project, Normal)));
        users.retain(|user| *user != project.name() && lockfile.uses_cuda_link(user));
        if !users.is_empty()
            && let Some(graph) = self.graph()
        {
            let enabled = graph.reachable(project.name());
            users.retain(|user| enabled.contains(user));
        }
        users
    }

    /// Returns whether the link that `user` sets up can reach its dependents on macOS. Only
    /// libraries linked by full path do, and only if no other of the `users` above overrides them.
    fn reaches_dependents_on_macos(&self, lockfile: &Lockfile, user: &str, users: &[&str]) -> bool {
        let overrides = |above: &&str| {
            let run = self.builds.last_run(above);
            run.is_some_and(ScriptRun::has_undone_pins)
                && lockfile.reaches(above, &[user], &|_, _| true)
        };
        self.builds.last_run(user).is_none_or(ScriptRun::has_pinned) && !users.iter().any(overrides)
    }
}

/// Whether a build script sets up the link of a package's programs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LinkSetUp {
    Configured,
    Absent,
    /// A script could call `configure()`, but has not run successfully since it was last edited.
    Unknown,
}

impl LinkSetUp {
    /// `runs` has the last run, if any, of each script that could set up the link.
    fn of(runs: &[Option<&ScriptRun>]) -> LinkSetUp {
        if runs.iter().flatten().any(|run| run.has_configured()) {
            LinkSetUp::Configured
        } else if runs.iter().any(|run| run.is_none_or(ScriptRun::has_failed)) {
            LinkSetUp::Unknown
        } else {
            LinkSetUp::Absent
        }
    }
}

/// What a package tells about a binary that it built. Empty for a binary of unknown origin.
#[derive(Default)]
pub(super) struct BuildInfo {
    /// How to fix a bad link, for a package that may call `configure()` already.
    pub fix: Option<String>,
    pub omits_gpu_backend: bool,
    /// The folders of libraries that are to be shipped with the binary.
    pub shipped_dirs: Vec<PathBuf>,
    /// The package's `cuda-libs`.
    pub cuda_libs: Vec<String>,
}

pub(super) struct Member<'a> {
    pub project: &'a Project,
    pub context: &'a Context,
    pub builds: &'a Builds,
    pub request: Request,
    pub link_set_up: LinkSetUp,
    /// The last run of the package's build script, unless the script has been edited since.
    pub run: Option<&'a ScriptRun>,
    /// The package's dependencies that use cuda-link.
    cuda_link_users: Vec<&'a str>,
    /// The last runs of those dependencies' build scripts.
    pub dependency_runs: Vec<&'a ScriptRun>,
}

impl<'a> Member<'a> {
    pub fn read(project: &'a Project, context: &'a Context, workspace: &'a Workspace<'_>) -> Self {
        let builds = &workspace.builds;
        let script = project.build_script();
        let run = script.as_deref().and_then(|script| {
            let run = builds.last_run(project.name());
            run.filter(|run| files::modified(script) <= Some(run.started))
        });
        let choices = run.map(ScriptRun::script_choices).unwrap_or_default();
        let request = Request::for_package(context, workspace.describe(project, context), &choices);

        let users = workspace.cuda_link_users(project);
        let mut dependency_runs = Vec::new();
        let mut linking_runs = Vec::new();
        for user in &users {
            dependency_runs.extend(builds.last_run(user));
            if context.machine.target.os != Os::Apple
                || workspace.reaches_dependents_on_macos(&project.lockfile, user, &users)
            {
                linking_runs.push(builds.last_run(user));
            }
        }
        if script.is_some() && dependency_names(project, Build).any(|name| name == CUDA_LINK) {
            linking_runs.push(run);
        }
        Member {
            project,
            context,
            builds,
            request,
            link_set_up: LinkSetUp::of(&linking_runs),
            run,
            cuda_link_users: users,
            dependency_runs,
        }
    }

    pub fn name(&self) -> &str {
        self.project.name()
    }

    /// Returns whether Cargo.lock has all of the package's dependencies.
    pub fn is_locked(&self) -> bool {
        dependency_names(self.project, Normal).all(|name| self.project.lockfile.has(name))
    }

    /// Returns the runs of the package's build script and of its dependencies' scripts.
    pub fn runs(&self) -> impl Iterator<Item = &ScriptRun> {
        self.run.iter().chain(&self.dependency_runs).copied()
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.runs().flat_map(|run| &run.calls)
    }

    /// Returns the command that cleans all that depends on libtorch, in the build that has `file`.
    pub fn clean_command(&self, file: &Path) -> String {
        let mut packages = Vec::new();
        if self.request.package.links_torch_sys() {
            packages.push("torch-sys");
        }
        packages.extend(&self.cuda_link_users);
        packages.push(self.name());
        let flags = self.builds.flags_for(file);
        format!("cargo clean -p {}{flags}", packages.join(" -p "))
    }

    /// Returns whether `binary` is one of the package's programs, where cargo put it.
    pub fn has_built(&self, binary: &Path) -> bool {
        let programs = self.builds.programs(self.project);
        self.builds.contains(binary) && programs.iter().any(|path| files::same(path, binary))
    }

    pub fn may_have_built(&self, binary: &Path) -> bool {
        has_target_named_like(self.project, binary)
            || files::real(binary).starts_with(files::real(&self.project.target_dir))
    }

    pub fn build_info(&self, binary: &Path) -> BuildInfo {
        let choices = &self.request.choices;
        BuildInfo {
            fix: self.link_fix(binary),
            omits_gpu_backend: !choices.keeps_gpu() || built::all_omit_gpu_backend(self.runs()),
            shipped_dirs: Vec::new(),
            cuda_libs: choices.cuda_libs.clone(),
        }
    }

    /// Returns how to fix a bad link of `binary`, or `None` if no script calls `configure()`.
    fn link_fix(&self, binary: &Path) -> Option<String> {
        if self.link_set_up == LinkSetUp::Absent {
            return None;
        }
        let mut rebuild = "build it again".to_owned();
        if files::parent(binary).ends_with("examples") {
            rebuild += ", with --examples";
        }
        // A dependency's rpath does not reach this package's programs. Its full paths do.
        let finds_libraries = self.context.machine.target.os == Os::Windows
            || self.run.is_some_and(ScriptRun::has_configured)
            || self.dependency_runs.iter().any(|run| run.has_pinned());
        Some(if binary.with_file_name(BUNDLE_LIST).exists() {
            "run `cargo cuda-link bundle` again".to_owned()
        } else if self.link_set_up == LinkSetUp::Unknown {
            format!("{rebuild} with the project's present set-up")
        } else if self.request.package.downloads {
            "add torch-sys to [dependencies], or set LIBTORCH".to_owned()
        } else if finds_libraries {
            let clean = self.clean_command(binary);
            format!("run `{clean}`, and {rebuild} with the project's present set-up")
        } else {
            format!(
                "run `cargo cuda-link init -p {}`, \
                 which has this package call cuda_link::configure() too, and {rebuild}",
                self.name()
            )
        })
    }
}
