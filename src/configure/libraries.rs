//! Selects the shared libraries of one program: those asked for, and those that the loader needs help with.

use std::path::PathBuf;

use super::anchors;
use crate::binary::loader::{Closure, Loaded, Loader, Route};
use crate::binary::system::{self, System};
use crate::binary::{Binary, short_name};
use crate::check::{self, Code, Finding, Result, Severity};
use crate::choices::{Choices, Rpath};
use crate::context::Context;
use crate::discover::libraries::{self, LibraryFiles};
use crate::discover::libtorch::{Backend, Libtorch};
use crate::files;
use crate::lean::Gather;
use crate::link::{Library, Reach, Role};
use crate::target::Os;

/// A library that the program is to have.
pub(crate) struct Wanted {
    /// What `-l` would call it.
    pub name: String,
    pub files: LibraryFiles,
    pub role: Role,
}

pub(crate) struct Selection {
    wanted: Vec<Wanted>,
    /// The backend's libraries, when the user leaves the backend out.
    pub left_out: Vec<String>,
    pub closure: Closure,
}

/// The name between `lib` and `.so`, or before `.lib`.
fn link_name(path: &std::path::Path) -> String {
    let file = files::name(path);
    file.strip_suffix(".lib").unwrap_or_else(|| libraries::bare_name(&file)).to_owned()
}

impl Selection {
    /// Reports what is missing or damaged, and selects the rest. `wanted` is what the caller needs besides.
    pub fn new(
        context: &Context,
        system: &System,
        choices: &Choices,
        libtorch: Option<&Libtorch>,
        extra: Vec<Wanted>,
    ) -> Selection {
        let target = &context.env.target;
        let mut selection = Selection { wanted: Vec::new(), left_out: Vec::new(), closure: Closure::default() };
        let mut loader = Loader::new(system);
        if let Some(libtorch) = libtorch.filter(|libtorch| !libtorch.is_static) {
            let mut backend = libtorch.backend_libraries;
            if choices.gpu == Some(false) && libtorch.backend != Backend::Cpu {
                // libtorch.so holds nothing but the need for the backend.
                selection.left_out =
                    std::mem::take(&mut backend).iter().chain(&["torch"]).map(|&name| name.to_owned()).gather();
            }
            let names =
                backend.iter().map(|&name| (name, Role::Kept)).chain([("torch_cpu", Role::Core), ("c10", Role::Core)]);
            let own = |(name, role): (&str, Role)| Wanted {
                name: name.into(),
                files: LibraryFiles::of_libtorch(libtorch, target, name),
                role,
            };
            selection.wanted.extend(names.map(own));
            loader.preferred = libraries::usable(system, libraries::installed_with(context, libtorch));
        }
        selection.wanted.extend(extra);
        for name in &choices.keep {
            selection.want(context, libraries::kept(context, libtorch, name), Role::Kept);
        }
        let mut further = false;
        selection.resolve(context, &mut loader, libtorch, &mut further);
        if !choices.cuda_libs.is_empty() {
            let in_use = selection.closure.loaded.iter().filter(|library| short_name(&library.name).starts_with("cu"));
            let mut beside = in_use.map(|library| files::parent(&library.binary.path).to_owned()).gather();
            beside.extend(loader.preferred.iter().cloned());
            for name in choices.cuda_libs.iter().map(|name| libraries::bare_name(name)) {
                let role = if system::is_driver(name) { Role::Driver } else { Role::Named };
                let found = libraries::cuda_library(context, system, libtorch, &beside, name);
                selection.want(context, found.map(|files| selection.as_loaded(files, name)), role);
            }
            selection.resolve(context, &mut loader, libtorch, &mut further);
        }
        selection.check(context, system, choices);
        selection
    }

    /// If libtorch already loads this CUDA library, the program must link that very copy.
    fn as_loaded(&self, found: LibraryFiles, name: &str) -> LibraryFiles {
        let loaded = self.closure.by_short_name(&name.to_ascii_lowercase());
        match loaded.map(|library| &library.binary) {
            _ if found.shared.is_none() => found,
            Some(binary) if binary.os == Os::Windows => LibraryFiles { shared: Some(binary.path.clone()), ..found },
            Some(binary) => LibraryFiles { shared: Some(binary.path.clone()), link: binary.path.clone() },
            None => found,
        }
    }

    fn want(&mut self, context: &Context, found: Result<LibraryFiles>, role: Role) {
        match found {
            Ok(files) if self.wanted.iter().any(|known| known.files.link == files.link) => {}
            Ok(files) => self.wanted.push(Wanted { name: link_name(&files.link), files, role }),
            Err(fault) => context.report(fault),
        }
    }

    fn resolve(&mut self, context: &Context, loader: &mut Loader<'_>, libtorch: Option<&Libtorch>, further: &mut bool) {
        let (system, target) = (loader.system, &context.env.target);
        let read = |path: &PathBuf| {
            let binary = Binary::read(path, target.cpu).map_err(|error| Finding::unreadable(path, &error))?;
            check::libtorch::platform(&binary, target).and(check::libtorch::release_runtime(&binary)).map(|()| binary)
        };
        let mut roots = Vec::new();
        for path in self.wanted.iter().filter_map(|wanted| wanted.files.shared.as_ref()) {
            match read(path) {
                Ok(binary) => roots.push(binary),
                // One wrong install would otherwise be reported once for each of its libraries.
                Err(fault) if fault.code != Code::DamagedFile => return context.report(fault),
                Err(fault) => context.report(fault),
            }
        }
        let own_folders = roots.iter().map(|root| files::parent(&root.path).to_owned());
        loader.preferred = libraries::usable(system, loader.preferred.iter().cloned().chain(own_folders).gather());
        // On Windows nothing leads from a DLL to the parts that it opens later, so those are staged too.
        let resolve = |loader: &Loader<'_>| {
            if target.os == Os::Windows { loader.resolve_with_parts(&roots) } else { loader.resolve(&roots) }
        };
        self.closure = resolve(loader);
        let is_absent =
            !check::closure::loadable(&self.closure, system, Severity::Fault, &|_| String::new()).is_empty();
        if is_absent && !std::mem::replace(further, true) {
            loader.last_resort = libraries::usable(system, libraries::further_afield(context, libtorch));
            self.closure = resolve(loader);
        }
    }

    fn check(&self, context: &Context, system: &System, choices: &Choices) {
        // A program that is built for another machine may find there what is absent here.
        let runs_here = system.visible && choices.rpath.unwrap_or_default() == Rpath::Absolute;
        let severity = if runs_here { Severity::Fault } else { Severity::Warning };
        let variable = system.target.library_path_variable();
        let fix = |_: &_| {
            format!("install the package that has it beside torch, or put its folder on {variable} for the build")
        };
        let mut findings = check::closure::loadable(&self.closure, system, severity, &fix);
        let lacking = match system.target.os {
            Os::Windows => {
                check::symbols::imports(&self.closure, severity, &|provider| system::is_vc_runtime(&provider.name()))
            }
            Os::Linux if system.visible => check::symbols::versions(&self.closure, severity),
            _ => Ok(Vec::new()),
        };
        findings.extend(lacking.unwrap_or_else(|fault| vec![fault]));
        findings.into_iter().for_each(|finding| context.report(finding));
        for library in self.own(system) {
            context.note(format!(
                "libraries: {} is {} ({:?})",
                library.name,
                library.binary.path.display(),
                library.route
            ));
            context.watch(&library.binary.path);
        }
    }

    /// The libraries that do not come with the system or the driver.
    fn own<'a>(&'a self, system: &'a System) -> impl Iterator<Item = &'a Loaded> {
        self.closure.loaded.iter().filter(|library| {
            let folder = files::parent(&library.binary.path);
            !system::is_os_library(system.target.os, &library.name)
                && !system::is_driver(&library.name)
                && library.route != Route::System
                && !system::is_driver_folder(folder)
                && !system.is_default_folder(folder)
        })
    }

    /// The dependencies that the program has to name itself, so that these copies load whatever the environment says.
    fn helped<'a>(&'a self, system: &'a System) -> impl Iterator<Item = &'a Loaded> {
        let needs_help = |library: &&Loaded| library.exposed || system::is_compiler_runtime(&library.name);
        self.own(system)
            .filter(|library| system.target.os == Os::Linux && library.route != Route::Root)
            .filter(needs_help)
    }

    pub fn shipped(&self, system: &System) -> Vec<PathBuf> {
        self.own(system).map(|library| library.binary.path.clone()).gather()
    }

    pub fn run_dirs(&self, system: &System) -> Vec<PathBuf> {
        let direct = self.own(system).filter(|library| matches!(library.route, Route::Root | Route::Added));
        files::unique(
            direct.chain(self.helped(system)).map(|library| files::parent(&library.binary.path).to_owned()).gather(),
        )
    }

    pub fn for_link(&self, context: &Context, system: &System, reach: Reach) -> Result<Vec<Library>> {
        let library = |name: String, link: &PathBuf, loaded: Option<&Loaded>, role| {
            let shared = loaded.map_or(link, |loaded| &loaded.binary.path);
            // The link to a library's current version outlives the versioned file, and `libcudart.so` is not what loads.
            let own_name = loaded.and_then(|loaded| loaded.binary.own_name.clone());
            let by_own_name =
                own_name.as_ref().map(|name| shared.with_file_name(name)).filter(|path| files::same(path, shared));
            let in_system = system.is_default_folder(files::parent(link));
            Library {
                name,
                link: link.clone(),
                shared: by_own_name.unwrap_or(shared.clone()),
                own_name,
                anchor: None,
                role,
                in_system,
            }
        };
        let mut selected = Vec::new();
        for Wanted { name, files, role } in &self.wanted {
            let loaded = files.shared.as_ref().and_then(|path| self.closure.get(&files::real(path).to_string_lossy()));
            selected.push(library(name.clone(), &files.link, loaded, *role));
        }
        for helped in self.helped(system) {
            selected.push(library(link_name(helped.name.as_ref()), &helped.binary.path, Some(helped), Role::Kept));
        }
        match system.target.os {
            Os::Windows => {
                for library in selected.iter_mut() {
                    let anchor = anchors::for_import_library(&library.link, &library.name);
                    library.anchor = anchor.map_err(|error| Finding::unreadable(&library.link, &error))?;
                }
            }
            Os::Apple => return Ok(selected),
            Os::Linux | Os::Other => anchors::for_elf(&mut selected, reach != Reach::OwnTargets)
                .map_err(|(index, error)| Finding::unreadable(&selected[index].link, &error))?,
        }
        let needs_anchor = system.target.os == Os::Windows || reach != Reach::OwnTargets;
        for library in
            selected.iter().filter(|library| needs_anchor && library.role == Role::Kept && library.anchor.is_none())
        {
            context.report(
                Finding::warning(Code::NoAnchor, format!("the linker may drop {}", library.shared.display()))
                    .why(format!("{} has no known symbol to keep it by", library.link.display()))
                    .fix("open the library at the start of main, for example with the libloading crate"),
            );
        }
        Ok(selected)
    }
}
