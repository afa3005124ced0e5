//! Selects the libraries that one program links, and resolves their dependencies as the loader
//! would.

use std::path::{Path, PathBuf};

use super::deployment::Deployment;
use super::locate::{self, LibraryFiles};
use super::platform::Role;
use super::{archives, cuda_libraries};
use crate::base::{Code, Finding, Os, Result, Severity, Target, files};
use crate::binary::{self, Binary, names, short_name};
use crate::check;
use crate::context::Context;
use crate::discover::{Backend, Libtorch, Toolkit};
use crate::loader::{Closure, Loader, Missing, System, provider};
use crate::package::Choices;

/// A library that the program links directly.
pub struct Wanted {
    /// The name that `-l` takes.
    pub name: String,
    pub files: LibraryFiles,
    pub role: Role,
}

/// The libraries that a program asks for.
pub struct Requested<'a> {
    pub libtorch: Option<&'a Libtorch>,
    pub keeps_gpu: bool,
    /// Libraries that the caller has already found.
    pub found: Vec<Wanted>,
    pub keep: &'a [PathBuf],
    pub cuda_libs: &'a [String],
    /// The toolkit that compiled the caller's kernels. A new search could find another release.
    pub toolkit: Option<&'a Toolkit>,
}

impl<'a> Requested<'a> {
    pub fn of(choices: &'a Choices, libtorch: Option<&'a Libtorch>) -> Requested<'a> {
        // The `keep` libraries extend libtorch, so a build without libtorch drops them. The
        // exception is a user who turned libtorch off and still lists some.
        let uses_keep = libtorch.is_some() || choices.libtorch == Some(false);
        Requested {
            libtorch,
            keeps_gpu: choices.keeps_gpu(),
            found: Vec::new(),
            keep: if uses_keep { &choices.keep } else { &[] },
            cuda_libs: &choices.cuda_libs,
            toolkit: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.libtorch.is_none()
            && self.found.is_empty()
            && self.keep.is_empty()
            && self.cuda_libs.is_empty()
    }
}

pub struct Selection {
    pub deployment: Deployment,
    pub wanted: Vec<Wanted>,
    /// The GPU backend's libraries, if the user turned the GPU off.
    pub left_out: Vec<String>,
    pub closure: Closure,
    /// Static libraries, each before those that it needs.
    pub archives: Vec<PathBuf>,
    /// What is missing or damaged. The other libraries are selected regardless.
    pub findings: Vec<Finding>,
}

/// Selects the libraries, and checks that they can be loaded.
pub fn select(
    context: &Context,
    system: &System,
    request: Requested<'_>,
    deployment: Deployment,
) -> Selection {
    let mut selection = resolve(context, system, request, deployment);
    let findings = check_closure(&selection.closure, system, deployment);
    selection.findings.extend(findings);
    selection
}

/// Like [`select`], but without the checks. `cargo cuda-link doctor` runs more thorough ones.
pub fn resolve(
    context: &Context,
    system: &System,
    request: Requested<'_>,
    deployment: Deployment,
) -> Selection {
    let mut selector = Selector {
        context,
        libtorch: request.libtorch,
        toolkit: request.toolkit,
        loader: Loader::new(system),
        has_fallback_dirs: false,
        selection: Selection {
            deployment,
            wanted: Vec::new(),
            left_out: Vec::new(),
            closure: Closure::default(),
            archives: Vec::new(),
            findings: Vec::new(),
        },
    };
    if let Some(libtorch) = request.libtorch
        && !libtorch.is_static
    {
        selector.add_libtorch(libtorch, request.keeps_gpu);
    }
    selector.selection.wanted.extend(request.found);
    for name in request.keep {
        let found = locate::to_keep(&context.machine, request.libtorch, name);
        selector.add(found, Role::ForceLinked);
    }
    selector.resolve();
    // These come second, because they are sought beside the CUDA libraries in the closure so far.
    if !request.cuda_libs.is_empty() {
        selector.add_cuda_libraries(request.cuda_libs);
        selector.resolve();
    }

    for library in selector.selection.closure.installed() {
        let (name, path, route) = (&library.name, &library.binary.path, library.route);
        let note = format!("libraries: {name} is {} ({route:?})", path.display());
        context.journal.note(note);
        context.journal.watch(path);
    }
    selector.selection
}

/// Builds a [`Selection`].
struct Selector<'a> {
    context: &'a Context,
    libtorch: Option<&'a Libtorch>,
    toolkit: Option<&'a Toolkit>,
    loader: Loader<'a>,
    /// Whether the loader's search has been widened by [`locate::fallback_dirs`].
    has_fallback_dirs: bool,
    selection: Selection,
}

impl Selector<'_> {
    fn add_libtorch(&mut self, libtorch: &Libtorch, keeps_gpu: bool) {
        let system = self.loader.system;
        let library = |name: &str, role| Wanted {
            name: name.to_owned(),
            files: LibraryFiles::of_libtorch(libtorch, &system.target, name),
            role,
        };
        let selection = &mut self.selection;
        if keeps_gpu {
            for name in libtorch.backend_libraries {
                selection.wanted.push(library(name, Role::ForceLinked));
            }
        } else if libtorch.backend != Backend::Cpu {
            // libtorch.so holds no code, only a dependency on the backend.
            let names = libtorch.backend_libraries.iter().chain(&["torch"]);
            selection.left_out = names.map(|&name| name.to_owned()).collect();
        }
        selection.wanted.push(library("torch_cpu", Role::Core));
        selection.wanted.push(library("c10", Role::Core));
        let dirs = locate::installed_with(&self.context.machine, libtorch);
        self.loader.search.preferred = system.usable(dirs);
    }

    /// Adds a library unless it is selected already, or records why it was not found.
    fn add(&mut self, found: Result<LibraryFiles>, role: Role) {
        let wanted = &mut self.selection.wanted;
        match found {
            Ok(files) if wanted.iter().any(|known| known.files.link == files.link) => {}
            Ok(files) => {
                let name = names::link_name(&files.link);
                wanted.push(Wanted { name, files, role });
            }
            Err(fault) => self.selection.findings.push(fault),
        }
    }

    fn add_cuda_libraries(&mut self, asked: &[String]) {
        let mut beside = Vec::new();
        for library in &self.selection.closure.loaded {
            if short_name(&library.name).starts_with("cu") {
                beside.push(library.folder().to_owned());
            }
        }
        beside.extend(self.loader.search.preferred.iter().cloned());
        let (mut statics, mut shared) = (Vec::new(), Vec::new());
        for name in asked.iter().map(|name| names::bare_name(name)) {
            match archives::static_name(name) {
                Some(name) => statics.push(name),
                None => shared.push(name),
            }
        }
        if let Err(fault) = self.add_archives(&statics, &mut shared) {
            self.selection.findings.push(fault);
        }
        for name in shared {
            let role = if provider::is_driver(name) {
                Role::Driver
            } else {
                Role::Named
            };
            let found = match self.toolkit {
                Some(toolkit) => cuda_libraries::in_toolkit(self.context, toolkit, &beside, name),
                None => cuda_libraries::find(self.context, self.libtorch, &beside, name),
            };
            self.add(found.map(|files| self.prefer_loaded(files, name)), role);
        }
    }

    /// Adds the archives `asked` for, and those that they need. If the program has the shared CUDA
    /// runtime, through libtorch or through `shared`, the archives use that one.
    fn add_archives(&mut self, asked: &[&str], shared: &mut Vec<&str>) -> Result<()> {
        if asked.is_empty() {
            return Ok(());
        }
        let toolkit = cuda_libraries::toolkit_for(self.context, self.libtorch)?;
        let backend = self.libtorch.map(|libtorch| libtorch.backend);
        let has_shared_runtime = backend == Some(Backend::Cuda) || shared.contains(&"cudart");
        for name in archives::with_needs(asked) {
            let is_asked = asked.contains(&name);
            if name == "cudart" && has_shared_runtime && !is_asked {
                shared.push("cudart");
            } else if let Some(archive) = archives::find(self.context, &toolkit, name, is_asked)? {
                self.selection.archives.push(archive);
            }
        }
        Ok(())
    }

    /// If libtorch already loads the CUDA library `name`, the program must link that same copy.
    fn prefer_loaded(&self, mut found: LibraryFiles, name: &str) -> LibraryFiles {
        let closure = &self.selection.closure;
        if found.shared.is_some()
            && let Some(loaded) = closure.by_short_name(&name.to_ascii_lowercase())
        {
            let path = loaded.binary.path.clone();
            match loaded.binary.os {
                Os::Windows => found.shared = Some(path),
                _ => found = LibraryFiles::one(path),
            }
        }
        found
    }

    /// Resolves the closure of the libraries selected so far. Widens the search, once, if a
    /// dependency is absent or damaged.
    fn resolve(&mut self) {
        let system = self.loader.system;
        let Some(roots) = self.read_roots() else {
            return;
        };
        let mut preferred = self.loader.search.preferred.clone();
        for root in &roots {
            preferred.push(files::parent(&root.path).to_owned());
        }
        self.loader.search.preferred = system.usable(preferred);

        let mut closure = self.closure_of(&roots);
        let is_complete =
            closure.damaged.is_empty() && check::closure::absent(&closure, system).is_empty();
        if !is_complete && !self.has_fallback_dirs {
            let findings = &mut self.selection.findings;
            let dirs = locate::fallback_dirs(self.context, self.libtorch, findings);
            self.loader.search.last_resort = system.usable(dirs);
            self.has_fallback_dirs = true;
            closure = self.closure_of(&roots);
        }
        self.selection.closure = closure;
    }

    /// Reads the selected libraries, and skips the damaged ones. Returns `None` at the first that
    /// does not suit the target, so that a wrong install is not reported once for each library.
    fn read_roots(&mut self) -> Option<Vec<Binary>> {
        let mut roots = Vec::new();
        for wanted in &self.selection.wanted {
            let Some(path) = &wanted.files.shared else {
                continue;
            };
            match read_root(path, &self.loader.system.target) {
                Ok(binary) => roots.push(binary),
                Err(fault) => {
                    let is_unsuitable = fault.code != Code::DamagedFile;
                    self.selection.findings.push(fault);
                    if is_unsuitable {
                        return None;
                    }
                }
            }
        }
        Some(roots)
    }

    /// On Windows the closure includes the DLLs that are opened on first use. Those have to be
    /// staged too, since a DLL has no rpath to find them by.
    fn closure_of(&self, roots: &[Binary]) -> Closure {
        match self.loader.system.target.os {
            Os::Windows => self.loader.resolve_with_parts(roots),
            _ => self.loader.resolve(roots),
        }
    }
}

fn read_root(path: &Path, target: &Target) -> Result<Binary> {
    let binary = binary::read(path, target.cpu).map_err(Finding::reading(path))?;
    check::libtorch::linkable(&binary)?;
    check::libtorch::platform(&binary, target)?;
    check::libtorch::release_runtime(&binary)?;
    Ok(binary)
}

/// A missing library is only a warning if the program will run on another machine, which may have
/// it.
pub fn severity_of_absence(system: &System, deployment: Deployment) -> Severity {
    if system.visible && deployment.is_in_place() {
        Severity::Fault
    } else {
        Severity::Warning
    }
}

/// Returns the fix for a missing library.
pub fn advice_for_absent(closure: &Closure, system: &System, missing: &Missing) -> String {
    if missing.name.starts_with('/') {
        return check::closure::at_fixed_path(closure, missing);
    }
    format!(
        "install the package that has it beside torch, or put its folder on {} for the build",
        system.target.library_path_variable()
    )
}

/// Checks that every library is there, and that the C++ runtime and glibc are new enough.
fn check_closure(closure: &Closure, system: &System, deployment: Deployment) -> Vec<Finding> {
    let severity = severity_of_absence(system, deployment);
    let mut advice = |missing: &Missing| advice_for_absent(closure, system, missing);
    let mut findings = check::closure::loadable(closure, system, severity, &mut advice);
    let lacking = match system.target.os {
        Os::Windows => check::symbols::imports(closure, |dll| provider::is_vc_runtime(&dll.name())),
        Os::Linux if system.visible => check::symbols::versions(closure),
        _ => Ok(Vec::new()),
    };
    match lacking {
        Ok(lacks) => findings.extend(lacks.iter().map(|lack| lack.finding(closure, severity))),
        Err(fault) => findings.push(fault),
    }
    findings
}
