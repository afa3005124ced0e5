//! Examines one binary: resolves its libraries as its platform's loader would, and checks them.

use std::path::{Path, PathBuf};

use cuda_link_core::base::{Code, Cpu, Finding, Os, Result, Severity, Target, files};
use cuda_link_core::binary::{self, Binary, short_name};
use cuda_link_core::check;
use cuda_link_core::context::Context;
use cuda_link_core::discover::cuda::view_origin;
use cuda_link_core::discover::{Libtorch, python, torch};
use cuda_link_core::link::locate;
use cuda_link_core::loader::{Closure, Loader, Missing, Route, System, provider};

use super::examination::Examination;
use super::member::BuildInfo;
use super::missing::{self, Adviser};
use super::requirements::Requirements;
use super::{backend, copies, exec_stack, extension, first_use, run_time, symbols};

/// Reports the binary's problems, and returns what it needs of a driver and a GPU.
pub(super) fn examine(
    exam: &mut Examination<'_>,
    path: &Path,
    build_info: &BuildInfo,
) -> Result<Requirements> {
    let context = exam.context;
    // `$ORIGIN` is the folder of the real file, not of a link to it.
    let path = &files::real(path);
    let binary = read(context, path)?;
    let target = &Target::usual(binary.os, binary.cpu);
    let is_extension = extension::uses_libtorch(&binary) && extension::is_extension(&binary);
    let triple = &target.triple;
    exam.fact("program", format!("{}, for {triple}", path.display()));

    let system = &System::new(&context.machine, target);
    let mut loader = Loader::new(system);
    loader.search.variable = library_path(context, target);
    loader.search.program_folder = Some(files::parent(path).to_owned());
    loader.search.last_resort = build_info.shipped_dirs.clone();
    let mut closure = if is_extension {
        resolve_extension(&mut loader, binary)
    } else {
        loader.resolve(&[binary])
    };
    exam.add_tree(&closure);
    drop_follow_on_failures(&mut closure);
    let closure = &closure;
    if !is_extension {
        report_if_shipped(exam, closure, target);
    }

    let libtorch = current_libtorch(context);
    let libtorch_dirs = &match &libtorch {
        Some(libtorch) => locate::installed_with(&context.machine, libtorch),
        None => Vec::new(),
    };
    let adviser = Adviser {
        loader: &loader,
        closure,
        build_info,
        libtorch_dirs,
        is_uninstalled_extension: is_extension && python::site_of(path).is_none(),
    };
    let advice = |missing: &Missing| adviser.advice(missing);
    missing::check(exam, closure, system, Severity::Fault, &advice);
    first_use::report(exam, closure);
    exam.report_all(run_time::check_headers(context, closure));
    exam.report_all(debug_runtime(closure));
    symbols::check(exam, closure, system);
    let path_dirs = &loader.search.variable;
    exam.report_all(copies::check(closure, system, path_dirs, libtorch_dirs));
    exam.report_all(exec_stack::check(closure));
    if is_extension {
        // An extension need not keep the GPU backend, since `import torch` loads that.
        extension::check_installed(exam, closure);
    } else {
        backend::check(exam, closure, target, libtorch.as_ref(), build_info);
    }

    let mut requirements = Requirements::of_program(closure, target);
    requirements.driver_dirs = driver_dirs(&loader, closure);
    Ok(requirements)
}

fn read(context: &Context, path: &Path) -> Result<Binary> {
    let binary = binary::read(path, context.machine.target.cpu).map_err(|error| {
        Finding::unreadable(path, &error).fix("name a program or library that has been built")
    })?;
    if binary.cpu == Cpu::Other {
        let path = path.display();
        let what = format!("{path} is for a CPU that libtorch and CUDA do not support");
        return Err(Finding::fault(Code::WrongCpu, what));
    }
    Ok(binary)
}

/// Returns the folders in `LD_LIBRARY_PATH` or its equivalent, without those that `exec` added.
/// The program is judged as it will run outside `cargo cuda-link exec`.
pub(super) fn library_path(context: &Context, target: &Target) -> Vec<PathBuf> {
    let env = &context.env;
    // Wine keeps the Windows `PATH` in `WINEPATH`.
    if target.os == Os::Windows
        && context.machine.host.os != Os::Windows
        && let Some(list) = env.raw("WINEPATH")
    {
        let list = list.to_string_lossy();
        return list.split(';').map(PathBuf::from).collect();
    }
    let name = target.library_path_variable();
    let mut dirs = env.folders(name);
    dirs.retain(|dir| view_origin::view_of(dir).is_none());
    dirs
}

/// Resolves a Python extension as it is loaded: by Python, after `import torch`.
fn resolve_extension(loader: &mut Loader<'_>, extension: Binary) -> Closure {
    // On Windows, `import torch` adds torch's folder to the search path.
    if extension.os == Os::Windows
        && let Some(site) = python::site_of(&extension.path)
    {
        loader.search.variable.push(site.join("torch/lib"));
    }
    let mut closure = loader.resolve(&[extension]);
    let is_python = |library: &Missing| short_name(&library.name).starts_with("python3");
    closure.missing.retain(|library| !is_python(library));
    closure
}

/// If a library that was linked by its full path has moved, that explains every other missing
/// library but the driver. Removes those others.
fn drop_follow_on_failures(closure: &mut Closure) {
    let has_full_path = |library: &Missing| library.name.starts_with('/');
    if closure.missing.iter().any(has_full_path) {
        let is_cause =
            |library: &Missing| has_full_path(library) || provider::is_driver(&library.name);
        closure.missing.retain(is_cause);
    }
}

/// Reports that the start was not checked, if a library was found only in `shipped_dirs`.
fn report_if_shipped(exam: &mut Examination<'_>, closure: &Closure, target: &Target) {
    let mut libraries = closure.loaded.iter();
    if let Some(library) = libraries.find(|library| library.route == Route::Added) {
        let what = format!(
            "{} was built to be shipped with {}, so its start was not checked",
            files::name(&closure.loaded[0].binary.path),
            library.name
        );
        let dir = library.folder().display();
        let variable = target.library_path_variable();
        exam.unchecked(what, format!("to run it here, add {dir} to {variable}"));
    }
}

/// Returns the libtorch that the variables name, or else the first that is installed.
fn current_libtorch(context: &Context) -> Option<Libtorch> {
    torch::search::hint(context).or_else(|| torch::search::installed(context).into_iter().next())
}

/// Returns a fault if a library needs the debug build of MSVC's runtime.
fn debug_runtime(closure: &Closure) -> Option<Finding> {
    let mut libraries = closure.loaded.iter();
    libraries.find_map(|library| check::libtorch::release_runtime(&library.binary).err())
}

/// Returns the folders that the loader would search for the driver before the system's folders.
fn driver_dirs(loader: &Loader<'_>, closure: &Closure) -> Vec<PathBuf> {
    let Loader { system, search, .. } = loader;
    // On Windows, the CUDA runtime loads the driver only from System32.
    if system.target.os == Os::Windows {
        return Vec::new();
    }
    search
        .candidates(system, closure, 0, "libcuda.so.1")
        .into_iter()
        .filter(|(_, route)| *route != Route::System)
        .map(|(path, _)| files::parent(&path).to_owned())
        .collect()
}
