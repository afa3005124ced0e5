//! One finished binary, resolved as its platform's loader would.

use std::path::{Path, PathBuf};

use super::Doctor;
use super::gpus::Needs;
use crate::binary::elf::Symbols;
use crate::binary::loader::{Closure, Loader, Missing, Route};
use crate::binary::system::{self, System};
use crate::binary::{Binary, short_name};
use crate::check::{self, Code, Finding, Result, Severity};
use crate::choices::Choices;
use crate::configure::Request;
use crate::discover::libtorch::{BACKENDS, Libtorch};
use crate::discover::{libraries, libtorch_search, toolkit_search};
use crate::target::{Os, Target};
use crate::{files, text};

/// The platform that `binary` is for.
fn target_of(binary: &Binary) -> Target {
    let rest = match binary.os {
        Os::Windows => "pc-windows-msvc",
        Os::Apple => "apple-darwin",
        Os::Linux | Os::Other => "unknown-linux-gnu",
    };
    Target { triple: format!("{}-{rest}", binary.cpu), os: binary.os, cpu: binary.cpu }
}

impl Doctor<'_> {
    pub(super) fn program(&mut self, path: &Path) -> Result<()> {
        let context = self.context;
        // $ORIGIN is the folder of the real file, not of a link to it.
        let path = files::real(path);
        let binary = Binary::read(&path, context.env.target.cpu)
            .map_err(|error| Finding::unreadable(&path, &error).fix("name a program or library that has been built"))?;
        let target = target_of(&binary);
        if target.cpu == crate::target::Cpu::Other {
            return Err(Finding::fault(
                Code::WrongCpu,
                format!("{} is for a CPU that libtorch and CUDA do not support", path.display()),
            ));
        }
        self.facts.push(("program", format!("{}, for {}", path.display(), target.triple)));
        let system = System::new(context, &target);
        let mut loader = Loader::new(&system);
        // Under wine the Windows PATH is kept in WINEPATH.
        let is_wine = target.os == Os::Windows && context.env.host.os != Os::Windows;
        loader.variable = match context.env.raw("WINEPATH").filter(|_| is_wine) {
            Some(list) => list.to_string_lossy().split(';').map(PathBuf::from).collect(),
            None => context.env.folders(target.library_path_variable()),
        };
        loader.program_folder = Some(files::parent(&path).to_owned());
        let closure = loader.resolve(std::slice::from_ref(&binary));
        self.record_tree(&closure);

        let libtorch =
            toolkit_search::libtorch_hint(context).or_else(|| libtorch_search::installed(context).into_iter().next());
        let installed =
            libtorch.as_ref().map(|libtorch| libraries::installed_with(context, libtorch)).unwrap_or_default();
        let fix = |missing: &Missing| self.advice(&loader, missing, &installed);
        let mut findings = check::closure::loadable(&closure, &system, Severity::Fault, &fix);
        findings.extend(
            closure.loaded.iter().filter_map(|library| check::libtorch::release_runtime(&library.binary).err()).take(1),
        );
        findings.extend(self.symbols(&closure, &system, &binary));
        findings.into_iter().for_each(|finding| context.report(finding));
        self.copies(&closure, &system, &loader.variable, &installed);
        self.executable_stacks(&closure);
        self.backend(&closure, &target, libtorch.as_ref());

        let mut needs = Needs::of(&closure, None);
        needs.needs_driver = closure.missing.iter().any(|missing| system::is_driver(&missing.name));
        let ahead =
            loader.candidates(&closure, 0, "libcuda.so.1").into_iter().filter(|(_, route)| *route != Route::System);
        self.machine(&system, &needs, &ahead.map(|(path, _)| files::parent(&path).to_owned()).collect::<Vec<_>>());
        if let Some(project) = self.project.filter(|_| context.has_fault()) {
            self.build_script(project, &crate::package::Package::read(context));
        }
        Ok(())
    }

    fn symbols(&self, closure: &Closure, system: &System, binary: &Binary) -> Vec<Finding> {
        let mut checks = Vec::new();
        if binary.os == Os::Linux {
            checks.push(check::symbols::versions(closure, Severity::Fault));
        }
        // In ELF a name may be in any library, so with one of them absent nothing can be said.
        if binary.os != Os::Linux || (closure.missing.is_empty() && closure.damaged.is_empty() && system.visible) {
            checks.push(check::symbols::imports(closure, Severity::Fault, &|_| true));
        }
        checks.into_iter().flat_map(|found| found.unwrap_or_else(|fault| vec![fault])).collect()
    }

    /// Says where a missing library really is, if it is anywhere near.
    fn advice(&self, loader: &Loader<'_>, missing: &Missing, installed: &[PathBuf]) -> String {
        let (target, file) = (&loader.system.target, files::name(missing.name.as_ref()));
        let below = loader
            .variable
            .iter()
            .flat_map(|dir| ["lib", "bin", "bin/x64", "lib64"].iter().flat_map(|name| files::matching(dir, name)));
        let found = installed.iter().cloned().chain(below).find(|dir| loader.existing(dir.join(&file)).is_some());
        const REBUILD: &str = "build with cuda_link::configure() in build.rs";
        match found {
            _ if missing.name.starts_with('/') => {
                "it has moved since the program was built: build again, or put it back".to_owned()
            }
            Some(dir) if target.os == Os::Apple => {
                format!("it is in {}: {REBUILD}, which sets the rpath", dir.display())
            }
            Some(dir) => format!("{REBUILD}, or add {} to {}", dir.display(), target.library_path_variable()),
            None => format!("install it and {REBUILD}; `cargo cuda-link bundle` ships it with the program"),
        }
    }

    /// The backend registers itself, so a program links and runs without it and then sees no GPU.
    fn backend(&mut self, closure: &Closure, target: &Target, selected: Option<&Libtorch>) {
        let is_named = |name: &&str| {
            closure.by_short_name(name).is_some()
                || closure.missing.iter().any(|missing| short_name(&missing.name) == *name)
        };
        let core = closure.by_short_name("torch_cpu").map(|library| &library.binary.path);
        self.facts.extend(core.map(|path| ("libtorch", files::parent(path).display().to_string())));
        if let Some((backend, _)) = BACKENDS.iter().find(|(_, names)| names.iter().all(is_named)) {
            return self.facts.push(("backend", format!("{backend}, kept")));
        }
        if !is_named(&"torch_cpu") || target.os == Os::Apple {
            return;
        }
        // A staged DLL is a link to the file in the libtorch that it came from.
        let origin = selected.filter(|own| {
            core.is_none_or(|path| files::stamp(path) == files::stamp(&own.shared_library(target, "torch_cpu")))
        });
        let dirs = core.map(|path| files::parent(path)).into_iter().chain(origin.map(|own| own.runtime_dir.as_path()));
        let mut candidates =
            dirs.flat_map(|dir| BACKENDS.iter().map(move |(_, names)| dir.join(target.shared_library(names[0]))));
        let is_chosen = || {
            let request = Request::new(self.context, &Choices::default());
            request.is_ok_and(|request| request.choices.gpu == Some(false))
                || self.project.is_some_and(|project| project.build_script_code().contains("gpu(false)"))
        };
        self.context.report(match candidates.find(|path| path.exists()) {
            Some(_) if is_chosen() => {
                Finding::new(self.without_gpu(), Code::BackendDropped, "the GPU backend was left out by choice")
            }
            Some(backend) => Finding::fault(
                Code::BackendDropped,
                format!("the program does not load {}, so it sees no GPU", files::name(&backend)),
            )
            .why(format!("nothing calls into {}, so the linker dropped it", backend.display()))
            .fix("call cuda_link::configure() in build.rs; `cargo cuda-link init` sets that up"),
            None if core.is_none() => return,
            None => Finding::new(self.without_gpu(), Code::CpuBuild, "the program's libtorch has no GPU backend")
                .fix("for a GPU, build against a GPU build of torch"),
        });
    }

    /// From 2.41 on, glibc's `dlopen` refuses to make the stack executable.
    pub(super) fn executable_stacks(&self, closure: &Closure) {
        let versions = closure
            .get("libc.so.6")
            .and_then(|libc| Symbols::open(&libc.binary.path).and_then(|own| own.versions_defined()).ok());
        let newest = versions.iter().flatten().filter_map(|name| text::version(name.strip_prefix("GLIBC_")?)).max();
        let Some(glibc) = newest.filter(|version| (version.major, version.minor) >= (2, 41)) else { return };
        for library in closure.loaded.iter().filter(|library| library.binary.executable_stack) {
            let path = library.binary.path.to_string_lossy();
            self.context.report(
                Finding::warning(Code::ExecutableStack, format!("{path} asks for an executable stack"))
                    .why(format!(
                        "under glibc {} a cdylib that uses it, such as a Python extension, cannot be loaded",
                        text::release(&glibc)
                    ))
                    .fix(format!("upgrade it, or run `patchelf --clear-execstack {}`", text::shell_quote(&path))),
            );
        }
    }
}
