//! One finished binary, resolved as its platform's loader would.

use std::path::{Path, PathBuf};

use cuda_link_core::base::{Code, Cpu, Finding, Os, Result, Severity, Target, files, text};
use cuda_link_core::binary::{self, Symbols, names, short_name};
use cuda_link_core::check;
use cuda_link_core::context::{Derived, Machine, Variables};
use cuda_link_core::discover::cuda::{self, view_mark};
use cuda_link_core::discover::python;
use cuda_link_core::discover::torch::{self, BACKENDS, Libtorch};
use cuda_link_core::link::locate;
use cuda_link_core::loader::{Closure, Loader, Missing, Route, System, provider};

use super::examination::Examination;
use super::needs::Needs;
use super::{copies, extension, parts, repair};
use crate::owner::BUNDLE_LIST;

const CONFIGURE: &str =
    "call cuda_link::configure() in build.rs; `cargo cuda-link init` sets that up";

/// What a binary's project tells of it.
#[derive(Default)]
pub(super) struct Origin {
    /// The cure for a bad link, where the project does call `configure()`.
    pub fix: Option<String>,
    pub leaves_backend_out: bool,
    /// Folders that whoever ships it has to supply.
    pub folders: Vec<PathBuf>,
    /// The CUDA libraries that the package names.
    pub cuda_libs: Vec<String>,
}

fn variable_folders(env: &Variables, machine: &Machine, target: &Target) -> Vec<PathBuf> {
    // Under wine the Windows PATH is kept in WINEPATH.
    let is_wine = target.os == Os::Windows && machine.host.os != Os::Windows;
    match env.raw("WINEPATH").filter(|_| is_wine) {
        Some(list) => list
            .to_string_lossy()
            .split(';')
            .map(PathBuf::from)
            .collect(),
        None => {
            // The program is judged as it will be run, which is not under `exec`. That adds one folder at the end.
            let (name, derived) = (
                target.library_path_variable(),
                Derived::read(env.raw(Derived::VARIABLE)),
            );
            let mut folders = env.folders(name);
            if target.os == Os::Linux && env.raw(name).is_some_and(|list| derived.has(name, list)) {
                folders.pop();
            }
            folders.retain(|dir| view_mark::view_of(dir).is_none());
            folders
        }
    }
}

pub(super) fn examine(exam: &mut Examination<'_>, path: &Path, origin: &Origin) -> Result<Needs> {
    let context = exam.context;
    // $ORIGIN is the folder of the real file, not of a link to it.
    let path = files::real(path);
    let binary = binary::read(&path, context.machine.target.cpu).map_err(|error| {
        Finding::unreadable(&path, &error).fix("name a program or library that has been built")
    })?;
    let target = Target::usual(binary.os, binary.cpu);
    if target.cpu == Cpu::Other {
        let what = format!(
            "{} is for a CPU that libtorch and CUDA do not support",
            path.display()
        );
        return Err(Finding::fault(Code::WrongCpu, what));
    }
    exam.fact(
        "program",
        format!("{}, for {}", path.display(), target.triple),
    );
    let system = System::new(&context.machine, &target);
    let mut loader = Loader::new(&system);
    loader.search.variable = variable_folders(&context.env, &context.machine, &target);
    loader.search.program_folder = Some(files::parent(&path).to_owned());
    loader.search.last_resort = origin.folders.clone();
    let is_extension = extension::uses_libtorch(&binary) && extension::is_extension(&binary);
    if is_extension && target.os == Os::Windows {
        // `import torch` adds its folder to those that Windows searches.
        loader
            .search
            .variable
            .extend(python::site_of(&path).map(|site| site.join("torch/lib")));
    }
    let mut closure = loader.resolve(&[binary]);
    closure
        .missing
        .retain(|own| !(is_extension && short_name(&own.name).starts_with("python3")));
    exam.record_tree(&closure);
    // A pinned library that has moved stops the program, and explains all else that is missing.
    if closure
        .missing
        .iter()
        .any(|missing| missing.name.starts_with('/'))
    {
        closure
            .missing
            .retain(|missing| missing.name.starts_with('/') || provider::is_driver(&missing.name));
    }
    if let Some(library) = closure
        .loaded
        .iter()
        .find(|own| own.route == Route::Added && !is_extension)
    {
        let what = format!(
            "{} was built to be shipped with {}, so its start was not checked",
            files::name(&path),
            library.name
        );
        let fix = format!(
            "to run it here, add {} to {}",
            library.folder().display(),
            target.library_path_variable()
        );
        exam.unchecked(what, fix);
    }

    let libtorch = torch::search::hint(context)
        .or_else(|| torch::search::installed(context).into_iter().next());
    let installed = libtorch
        .as_ref()
        .map(|own| locate::installed_with(&context.machine, own))
        .unwrap_or_default();
    let is_among_sources = is_extension && python::site_of(&path).is_none();
    let fix = |missing: &Missing| match is_among_sources && missing.name.contains("torch") {
        true => {
            "import torch before it, or run `cargo cuda-link init` and build it again".to_owned()
        }
        false if is_bundled(&path, &missing.name) => {
            "run `cargo cuda-link bundle` again, or copy the bundle whole".to_owned()
        }
        false if missing.needed_by > 0 && missing.name.starts_with('/') => {
            check::closure::at_fixed_path(&closure, missing)
        }
        false => naming_cuda_libraries(&closure, missing, &origin.cuda_libs)
            .unwrap_or_else(|| advice(&loader, missing, &installed, origin)),
    };
    repair::check_files(exam, &closure, &system, Severity::Fault, &fix);
    let in_doubt = exam.in_doubt();
    let lacking_parts = parts::check(&closure, &mut exam.owners, in_doubt);
    exam.report_all(lacking_parts);
    exam.report_all(
        closure
            .loaded
            .iter()
            .find_map(|library| check::libtorch::release_runtime(&library.binary).err()),
    );
    repair::check_symbols(exam, &closure, &system);
    exam.report_all(copies::check(
        &closure,
        &system,
        &loader.search.variable,
        &installed,
    ));
    exam.report_all(executable_stacks(&closure));
    match is_extension {
        // `import torch` loads the backend.
        true => extension::examine_installed(exam, &closure),
        false => backend(exam, &closure, &target, libtorch.as_ref(), origin),
    }

    let tried = loader
        .search
        .candidates(&system, &closure, 0, "libcuda.so.1")
        .into_iter();
    // On Windows the runtime takes the driver only from System32.
    let ahead = tried
        .filter(|(_, route)| *route != Route::System && target.os != Os::Windows)
        .map(|(path, _)| files::parent(&path).to_owned());
    Ok(Needs {
        ahead: ahead.collect(),
        ..Needs::of_program(&closure, &target)
    })
}

/// Whether `program` is in a bundle that was made with this library.
fn is_bundled(program: &Path, library: &str) -> bool {
    let list = files::read_text(&program.with_file_name(BUNDLE_LIST)).unwrap_or_default();
    list.lines().any(|name| Path::new(name).ends_with(library))
}

/// The advice for a CUDA library that another crate has linked. `configure()` leads only to those that are `named`.
pub(crate) fn naming_cuda_libraries(
    closure: &Closure,
    missing: &Missing,
    named: &[String],
) -> Option<String> {
    let unnamed = |missing: &Missing| {
        let short = short_name(&missing.name);
        let mut known = cuda::parts::LIBRARIES
            .iter()
            .flat_map(|part| part.libraries);
        let name = known.find(|name| name.eq_ignore_ascii_case(&short))?;
        let is_for_libtorch = missing.needed_by > 0 && closure.by_short_name("torch_cpu").is_some();
        let is_named = named.iter().any(|asked| names::bare_name(asked) == *name);
        (!is_for_libtorch && !is_named && !missing.name.starts_with('/')).then_some(*name)
    };
    unnamed(missing)?;
    let all = named
        .iter()
        .map(String::as_str)
        .chain(closure.missing.iter().filter_map(unnamed));
    Some(format!(
        "put `cuda-libs = {:?}` under [package.metadata.cuda-link] in the program's Cargo.toml, run `cargo cuda-link init` there, and build it again",
        files::unique(all.collect())
    ))
}

/// Says where a missing library really is, if it is anywhere near.
fn advice(
    loader: &Loader<'_>,
    missing: &Missing,
    installed: &[PathBuf],
    origin: &Origin,
) -> String {
    let (target, file) = (&loader.system.target, files::name(missing.name.as_ref()));
    let inside = |dir| {
        ["lib", "bin", "bin/x64", "lib64"]
            .into_iter()
            .flat_map(move |name| files::matching(dir, name))
    };
    let below = loader.search.variable.iter().flat_map(|dir| inside(dir));
    let found = installed
        .iter()
        .cloned()
        .chain(below)
        .find(|dir| loader.existing(dir.join(&file)).is_some());
    if missing.name.starts_with('/') {
        return "it has moved since the program was built: build again, or put it back".to_owned();
    }
    let rebuild = origin.fix.as_deref().unwrap_or(
        "build with cuda_link::configure() in the build.rs of the program's own package",
    );
    match found.as_deref().map(Path::display) {
        Some(dir) if target.os == Os::Apple => {
            format!("it is in {dir}: {rebuild}, which sets the rpath")
        }
        Some(dir) => format!(
            "{rebuild}, or add {dir} to {}",
            target.library_path_variable()
        ),
        None if target.os == Os::Apple => format!("install it and {rebuild}"),
        None => {
            format!("install it and {rebuild}; `cargo cuda-link bundle` ships it with the program")
        }
    }
}

/// The backend registers itself, so a program links and runs without it and then sees no GPU.
fn backend(
    exam: &mut Examination<'_>,
    closure: &Closure,
    target: &Target,
    selected: Option<&Libtorch>,
    origin: &Origin,
) {
    let is_named = |name: &&str| {
        closure.by_short_name(name).is_some()
            || closure
                .missing
                .iter()
                .any(|missing| short_name(&missing.name) == *name)
    };
    let core = closure
        .by_short_name("torch_cpu")
        .map(|library| &library.binary.path);
    exam.so_far
        .facts
        .extend(core.map(|path| ("libtorch", files::parent(path).display().to_string())));
    if let Some((backend, _)) = BACKENDS
        .iter()
        .find(|(_, names)| names.iter().all(is_named))
    {
        return exam.fact("backend", format!("{backend}, kept"));
    }
    if !is_named(&"torch_cpu") || target.os == Os::Apple {
        return;
    }
    // A staged DLL is a link to the file in the libtorch that it came from.
    let stamp = |own: &Libtorch| files::stamp(&own.shared_library(target, "torch_cpu"));
    let source = selected.filter(|own| core.is_none_or(|path| files::stamp(path) == stamp(own)));
    let dirs = core
        .map(|path| files::parent(path))
        .into_iter()
        .chain(source.map(|own| own.runtime_dir.as_path()));
    let mut candidates = dirs.flat_map(|dir| {
        BACKENDS
            .iter()
            .map(move |(_, names)| dir.join(target.shared_library(names[0])))
    });
    let is_chosen =
        origin.leaves_backend_out || exam.context.env.flag("CUDA_LINK_GPU") == Ok(Some(false));
    let severity = exam.without_gpu();
    let finding = match candidates.find(|path| path.exists()) {
        Some(_) if is_chosen => Finding::new(
            severity,
            Code::BackendDropped,
            "the GPU backend was left out by choice",
        ),
        Some(backend) => Finding::fault(
            Code::BackendDropped,
            format!(
                "{} does not load {}, so it sees no GPU",
                files::name(&closure.loaded[0].binary.path),
                files::name(&backend)
            ),
        )
        .why(format!(
            "nothing calls into {}, so the linker dropped it",
            backend.display()
        ))
        .fix(origin.fix.as_deref().unwrap_or(CONFIGURE)),
        None if core.is_none() => return,
        None => Finding::new(
            severity,
            Code::CpuBuild,
            "the program's libtorch has no GPU backend",
        )
        .fix("for a GPU, build against a GPU build of torch"),
    };
    exam.report(finding);
}

/// From 2.41 on, glibc's `dlopen` refuses to make the stack executable.
pub(super) fn executable_stacks(closure: &Closure) -> Vec<Finding> {
    let versions = closure.get("libc.so.6").and_then(|libc| {
        Symbols::open(&libc.binary.path)
            .ok()?
            .versions_defined()
            .ok()
    });
    let newest = versions
        .iter()
        .flatten()
        .filter_map(|name| text::version(name.strip_prefix("GLIBC_")?))
        .max();
    let Some(glibc) = newest.filter(|version| (version.major, version.minor) >= (2, 41)) else {
        return Vec::new();
    };
    let glibc = text::release(&glibc);
    let why = format!(
        "under glibc {glibc} a cdylib that uses it, such as a Python extension, cannot be loaded"
    );
    let warning = |path: &str| {
        Finding::warning(
            Code::ExecutableStack,
            format!("{path} asks for an executable stack"),
        )
        .why(&why)
        .fix(format!(
            "upgrade it, or run `patchelf --clear-execstack {}`",
            text::shell_quote(path)
        ))
    };
    let asking = closure
        .loaded
        .iter()
        .filter(|library| library.binary.executable_stack);
    asking
        .map(|library| warning(&library.binary.path.to_string_lossy()))
        .collect()
}
