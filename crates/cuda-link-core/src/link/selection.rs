//! Selects the shared libraries of one program, and resolves their closure.

use std::path::PathBuf;

use super::deployment::Deployment;
use super::locate::{self, LibraryFiles};
use super::platform::Role;
use super::{archives, cuda_libraries};
use crate::base::{Code, Finding, Os, Result, Severity, files};
use crate::binary::{self, Binary, names, short_name};
use crate::check;
use crate::context::Context;
use crate::discover::{Backend, Libtorch, Toolkit};
use crate::loader::{Closure, Loader, Missing, System, provider};
use crate::package::Choices;

/// A library that the program is to have.
pub struct Wanted {
    /// What `-l` would call it.
    pub name: String,
    pub files: LibraryFiles,
    pub role: Role,
}

/// What a program asks for.
pub struct Wishes<'a> {
    pub libtorch: Option<&'a Libtorch>,
    pub keeps_gpu: bool,
    /// Libraries that the caller has found itself.
    pub found: Vec<Wanted>,
    pub keep: &'a [PathBuf],
    pub cuda_libs: &'a [String],
    /// The toolkit that compiled the caller's kernels. A second search could end at another release.
    pub toolkit: Option<&'a Toolkit>,
}

impl<'a> Wishes<'a> {
    pub fn of(choices: &'a Choices, libtorch: Option<&'a Libtorch>) -> Wishes<'a> {
        // What is kept for libtorch's sake goes when libtorch does, unless the user took libtorch out themselves.
        let keep: &[PathBuf] = if libtorch.is_some() || choices.libtorch == Some(false) {
            &choices.keep
        } else {
            &[]
        };
        let (keeps_gpu, cuda_libs) = (choices.keeps_gpu(), &choices.cuda_libs);
        Wishes {
            libtorch,
            keeps_gpu,
            found: Vec::new(),
            keep,
            cuda_libs,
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
    /// The backend's libraries, when the user leaves the backend out.
    pub left_out: Vec<String>,
    pub closure: Closure,
    /// Static libraries, each before those that it needs.
    pub archives: Vec<PathBuf>,
    /// What is missing or damaged. The rest is selected all the same.
    pub findings: Vec<Finding>,
}

impl Selection {
    fn empty(deployment: Deployment) -> Selection {
        let (wanted, left_out, closure, archives, findings) = Default::default();
        Selection {
            deployment,
            wanted,
            left_out,
            closure,
            archives,
            findings,
        }
    }
}

pub fn select(
    context: &Context,
    system: &System,
    wishes: Wishes<'_>,
    deployment: Deployment,
) -> Selection {
    let mut selection = resolve(context, system, wishes, deployment);
    selection
        .findings
        .extend(check_closure(&selection.closure, system, deployment));
    selection
}

/// [`select`] for doctor, which has more to say about the closure than a build script has.
pub fn resolve(
    context: &Context,
    system: &System,
    wishes: Wishes<'_>,
    deployment: Deployment,
) -> Selection {
    let mut selector = Selector {
        context,
        libtorch: wishes.libtorch,
        toolkit: wishes.toolkit,
        loader: Loader::new(system),
        has_looked_further: false,
        selection: Selection::empty(deployment),
    };
    if let Some(libtorch) = wishes.libtorch.filter(|libtorch| !libtorch.is_static) {
        selector.want_libtorch(libtorch, wishes.keeps_gpu);
    }
    selector.selection.wanted.extend(wishes.found);
    for name in wishes.keep {
        selector.want(
            locate::kept(&context.machine, wishes.libtorch, name),
            Role::Kept,
        );
    }
    selector.resolve();
    // These are sought beside the CUDA libraries that are loaded so far, so they come second.
    if !wishes.cuda_libs.is_empty() {
        selector.want_cuda_libraries(wishes.cuda_libs);
        selector.resolve();
    }

    let selection = selector.selection;
    for library in selection.closure.installed() {
        let path = &library.binary.path;
        context.journal.note(format!(
            "libraries: {} is {} ({:?})",
            library.name,
            path.display(),
            library.route
        ));
        context.journal.watch(path);
    }
    selection
}

/// A selection in the making.
struct Selector<'a> {
    context: &'a Context,
    libtorch: Option<&'a Libtorch>,
    toolkit: Option<&'a Toolkit>,
    loader: Loader<'a>,
    has_looked_further: bool,
    selection: Selection,
}

impl Selector<'_> {
    fn want_libtorch(&mut self, libtorch: &Libtorch, keeps_gpu: bool) {
        let system = self.loader.system;
        let own = |name: &&str, role| Wanted {
            name: (*name).to_owned(),
            files: LibraryFiles::of_libtorch(libtorch, &system.target, name),
            role,
        };
        if keeps_gpu {
            self.selection.wanted.extend(
                libtorch
                    .backend_libraries
                    .iter()
                    .map(|name| own(name, Role::Kept)),
            );
        } else if libtorch.backend != Backend::Cpu {
            // libtorch.so holds nothing but the need for the backend.
            let names = libtorch.backend_libraries.iter().chain(&["torch"]);
            self.selection.left_out = names.map(|&name| name.to_owned()).collect();
        }
        self.selection.wanted.extend(
            ["torch_cpu", "c10"]
                .iter()
                .map(|name| own(name, Role::Core)),
        );
        self.loader.search.preferred =
            system.usable(locate::installed_with(&self.context.machine, libtorch));
    }

    fn want(&mut self, found: Result<LibraryFiles>, role: Role) {
        let Selection {
            wanted, findings, ..
        } = &mut self.selection;
        match found {
            Ok(files) if wanted.iter().any(|known| known.files.link == files.link) => {}
            Ok(files) => wanted.push(Wanted {
                name: names::link_name(&files.link),
                files,
                role,
            }),
            Err(fault) => findings.push(fault),
        }
    }

    fn want_cuda_libraries(&mut self, asked: &[String]) {
        let in_use = self
            .selection
            .closure
            .loaded
            .iter()
            .filter(|own| short_name(&own.name).starts_with("cu"));
        let mut beside: Vec<_> = in_use.map(|library| library.folder().to_owned()).collect();
        beside.extend(self.loader.search.preferred.iter().cloned());
        let mut shared: Vec<_> = asked.iter().map(|name| names::bare_name(name)).collect();
        let statics: Vec<_> = shared
            .iter()
            .filter_map(|name| archives::static_name(name))
            .collect();
        shared.retain(|name| archives::static_name(name).is_none());
        if let Err(fault) = self.want_archives(&statics, &mut shared) {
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
            self.want(found.map(|files| self.as_loaded(files, name)), role);
        }
    }

    /// Where libtorch or the `shared` list brings the shared CUDA runtime, the archives use it too.
    fn want_archives(&mut self, asked: &[&str], shared: &mut Vec<&str>) -> Result<()> {
        if asked.is_empty() {
            return Ok(());
        }
        let toolkit = cuda_libraries::toolkit_for(self.context, self.libtorch)?;
        let shares_runtime = self
            .libtorch
            .is_some_and(|own| own.backend == Backend::Cuda)
            || shared.contains(&"cudart");
        for name in archives::with_needs(asked) {
            let is_asked = asked.contains(&name);
            if name == "cudart" && shares_runtime && !is_asked {
                shared.push("cudart");
            } else {
                self.selection.archives.extend(archives::find(
                    self.context,
                    &toolkit,
                    name,
                    is_asked,
                )?);
            }
        }
        Ok(())
    }

    /// If libtorch already loads this CUDA library, the program must link that very copy.
    fn as_loaded(&self, found: LibraryFiles, name: &str) -> LibraryFiles {
        match self
            .selection
            .closure
            .by_short_name(&name.to_ascii_lowercase())
            .map(|library| &library.binary)
        {
            _ if found.shared.is_none() => found,
            Some(binary) if binary.os == Os::Windows => LibraryFiles {
                shared: Some(binary.path.clone()),
                ..found
            },
            Some(binary) => LibraryFiles::one(binary.path.clone()),
            None => found,
        }
    }

    /// Resolves the closure of all that is wanted so far, and widens the search once if something is absent.
    fn resolve(&mut self) {
        let system = self.loader.system;
        let Some(roots) = self.read_roots() else {
            return;
        };
        let mut preferred = std::mem::take(&mut self.loader.search.preferred);
        preferred.extend(
            roots
                .iter()
                .map(|root| files::parent(&root.path).to_owned()),
        );
        self.loader.search.preferred = system.usable(preferred);

        let mut closure = self.closure_of(&roots);
        let is_whole =
            closure.damaged.is_empty() && check::closure::absent(&closure, system).is_empty();
        if !is_whole && !self.has_looked_further {
            let (folders, fault) = locate::further_afield(self.context, self.libtorch);
            self.selection.findings.extend(fault);
            self.loader.search.last_resort = system.usable(folders);
            self.has_looked_further = true;
            closure = self.closure_of(&roots);
        }
        self.selection.closure = closure;
    }

    /// The wanted libraries that can be read, or nothing if one is for another platform or runtime.
    fn read_roots(&mut self) -> Option<Vec<Binary>> {
        let target = &self.loader.system.target;
        let read = |path: &PathBuf| {
            let binary = binary::read(path, target.cpu).map_err(Finding::reading(path))?;
            check::libtorch::linkable(&binary)?;
            check::libtorch::platform(&binary, target)
                .and(check::libtorch::release_runtime(&binary))
                .map(|()| binary)
        };
        let mut roots = Vec::new();
        for path in self
            .selection
            .wanted
            .iter()
            .filter_map(|wanted| wanted.files.shared.as_ref())
        {
            match read(path) {
                Ok(binary) => roots.push(binary),
                Err(fault) if fault.code == Code::DamagedFile => {
                    self.selection.findings.push(fault)
                }
                // One wrong install would otherwise be reported once for each of its libraries.
                Err(fault) => {
                    self.selection.findings.push(fault);
                    return None;
                }
            }
        }
        Some(roots)
    }

    /// On Windows nothing leads from a DLL to the parts that it opens later, so those are staged too.
    fn closure_of(&self, roots: &[Binary]) -> Closure {
        let loader = &self.loader;
        if loader.system.target.os == Os::Windows {
            loader.resolve_with_parts(roots)
        } else {
            loader.resolve(roots)
        }
    }
}

/// A program that is built for another machine may find there what is absent here.
pub fn severity_of_absence(system: &System, deployment: Deployment) -> Severity {
    if system.visible && deployment.is_in_place() {
        Severity::Fault
    } else {
        Severity::Warning
    }
}

pub fn advice_for_absent(closure: &Closure, system: &System, missing: &Missing) -> String {
    if missing.name.starts_with('/') {
        return check::closure::at_fixed_path(closure, missing);
    }
    format!(
        "install the package that has it beside torch, or put its folder on {} for the build",
        system.target.library_path_variable()
    )
}

fn check_closure(closure: &Closure, system: &System, deployment: Deployment) -> Vec<Finding> {
    let severity = severity_of_absence(system, deployment);
    let mut findings = check::closure::loadable(closure, system, severity, &mut |missing| {
        advice_for_absent(closure, system, missing)
    });
    let lacking = match system.target.os {
        Os::Windows => {
            check::symbols::imports(closure, |library| provider::is_vc_runtime(&library.name()))
        }
        Os::Linux if system.visible => check::symbols::versions(closure),
        _ => Ok(Vec::new()),
    };
    match lacking {
        Ok(lacks) => findings.extend(lacks.iter().map(|lack| lack.finding(closure, severity))),
        Err(fault) => findings.push(fault),
    }
    findings
}
