//! Decides whether a toolkit needs a view, and where that is.

use std::io;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{Finding, Os, Result, digest, files, private, text};
use cuda_link_core::context::{Context, Machine};
use cuda_link_core::discover::Toolkit;
use cuda_link_core::discover::cuda::view_origin::{self, ORIGIN, VIEWS};
use cuda_link_core::loader::System;

use super::contents::{ABSENT, Contents, Entry, target_dir};
use super::sources::{self, Companion};
use super::{folder, wrappers};
use crate::host::{self, glibc};

/// Another arrangement gets other folders, so that two releases never rebuild each other's.
const FORMAT: u32 = 1;
/// Ends the name of a view that has [`glibc::CURE`].
const NEW_GLIBC: &str = "-new-glibc";

/// A toolkit in the installer's layout: one of our folders, or the toolkit itself.
pub struct ToolkitDir {
    pub root: PathBuf,
    pub(super) nvcc: Option<PathBuf>,
    /// For the loader. No stub is in these.
    pub(super) run_dirs: Vec<PathBuf>,
    pub(super) link_dirs: Vec<PathBuf>,
    /// Only where `include` does not have all the headers.
    pub(super) include_dirs: Vec<PathBuf>,
    /// Its nvcc and its linkers are [`wrappers`].
    pub is_wrapped: bool,
}

impl ToolkitDir {
    fn at(root: PathBuf, toolkit: &Toolkit) -> ToolkitDir {
        let (lib, nvcc) = (
            root.join("lib64"),
            toolkit.nvcc.as_ref().map(|_| root.join("bin/nvcc")),
        );
        ToolkitDir {
            nvcc,
            run_dirs: vec![lib.clone()],
            link_dirs: vec![lib.clone(), lib.join("stubs")],
            include_dirs: Vec::new(),
            is_wrapped: false,
            root,
        }
    }

    /// One of our folders.
    fn view(root: PathBuf, toolkit: &Toolkit, is_wrapped: bool) -> ToolkitDir {
        let mut view = ToolkitDir::at(root, toolkit);
        view.link_dirs.push(view.root.join(ABSENT));
        view.is_wrapped = is_wrapped;
        view
    }

    /// On Windows a symbolic link takes a privilege, and libraries need no other names. So only
    /// lists lead to the parts.
    fn in_place(toolkit: &Toolkit, companions: &[Companion]) -> ToolkitDir {
        let Toolkit {
            root,
            nvcc,
            runtime_dirs,
            lib_dirs,
            include_dirs,
            ..
        } = toolkit.clone();
        let mut view = ToolkitDir {
            root,
            nvcc,
            run_dirs: runtime_dirs,
            link_dirs: lib_dirs,
            include_dirs,
            is_wrapped: false,
        };
        for Companion {
            dir,
            headers,
            import_dirs,
            ..
        } in companions
        {
            view.run_dirs.push(dir.clone());
            view.link_dirs.extend_from_slice(import_dirs);
            view.include_dirs.extend(
                headers
                    .first()
                    .map(|header| files::parent(header).to_owned()),
            );
        }
        view
    }
}

/// For a build script. If that runs with the wrappers for this toolkit, so do the tools that it
/// starts.
pub fn provide(context: &Context, toolkit: &Toolkit) -> Result<ToolkitDir> {
    let companions = sources::companions(context, toolkit);
    let (plain, _) = plain(context, toolkit, &companions)?;
    let nvcc = context.env.folder("NVCC").unwrap_or_default();
    match view_origin::view_of(&nvcc) {
        Some(view) if view.ends_with(wrapped_name(context, toolkit, &companions, &plain)) => {
            Ok(ToolkitDir::view(view.to_owned(), toolkit, true))
        }
        _ => Ok(plain),
    }
}

/// Makes a view whose nvcc and linkers go through `command`. Windows gets the toolkit as it is.
pub fn provide_wrapped(context: &Context, toolkit: &Toolkit, command: &Path) -> Result<ToolkitDir> {
    let machine = &context.machine;
    let companions = sources::companions(context, toolkit);
    let (plain, contents) = plain(context, toolkit, &companions)?;
    if machine.target.os == Os::Windows {
        return Ok(plain);
    }
    let system = System::new(machine, &machine.target);
    let mut contents = match contents {
        Some(contents) => contents,
        None => Contents::of(machine, &system, toolkit, &companions)?,
    };
    wrappers::add_scripts(&mut contents, command, plain.nvcc.as_deref())?;
    wrappers::add_linker_files(&mut contents, machine, &system, toolkit, &companions)?;
    let root = make(
        context,
        &wrapped_name(context, toolkit, &companions, &plain),
        &contents,
    )?;
    Ok(ToolkitDir::view(root, toolkit, true))
}

/// Makes the folder whose C++ wrapper and linkers go through `command`. It serves every libtorch.
pub fn provide_for_libtorch(context: &Context, command: &Path) -> Result<PathBuf> {
    let mut contents = Contents::default();
    wrappers::add_scripts(&mut contents, command, None)?;
    wrappers::add_cxx_script(&mut contents, command)?;
    make(context, wrappers::FOR_LIBTORCH, &contents)
}

/// The toolkit itself if it serves as it is, and otherwise a view without wrappers, with its contents.
fn plain(
    context: &Context,
    toolkit: &Toolkit,
    companions: &[Companion],
) -> Result<(ToolkitDir, Option<Contents>)> {
    let Context {
        machine, journal, ..
    } = context;
    if machine.target.os == Os::Windows {
        return Ok((ToolkitDir::in_place(toolkit, companions), None));
    }
    let strays = stray_folders(toolkit, companions);
    let system = System::new(machine, &machine.target);
    let needs_cure = glibc::needs_cure(context, toolkit, || {
        host::accepted_host(context, toolkit, &[]).ok()
    });
    if !needs_cure
        && has_layout(machine, toolkit)
        && strays.iter().all(|dir| system.is_default_folder(dir))
    {
        journal.note("view: the toolkit has the installer's layout".to_owned());
        let itself = ToolkitDir {
            nvcc: toolkit.nvcc.clone(),
            ..ToolkitDir::at(toolkit.root.clone(), toolkit)
        };
        return Ok((itself, None));
    }
    let mut contents = Contents::of(machine, &system, toolkit, companions)?;
    let mut name = name(context, toolkit, companions);
    if needs_cure {
        // nvcc puts this folder first on the include path. A build with another host compiler keeps its own view.
        let header = target_dir(machine).join("include").join(glibc::CURE_PATH);
        contents.add(header, Entry::File(glibc::CURE.into()));
        name += NEW_GLIBC;
    }
    let root = make(context, &name, &contents)?;
    journal.note(format!("view: {}", root.display()));
    journal.watch(root.join(ORIGIN));
    Ok((ToolkitDir::view(root, toolkit, false), Some(contents)))
}

/// Another compiler gets another name, which makes cargo rebuild. A part that is added later does
/// not.
fn name(context: &Context, toolkit: &Toolkit, companions: &[Companion]) -> String {
    let identity = (
        FORMAT,
        files::real(&toolkit.root),
        toolkit.nvcc.as_deref().map(files::real),
        toolkit.version.to_string(),
        context.machine.target.cpu,
        stray_folders(toolkit, companions),
    );
    let release = text::release(&toolkit.version);
    format!("cuda-{release}-{}", digest::short(&identity))
}

fn wrapped_name(
    context: &Context,
    toolkit: &Toolkit,
    companions: &[Companion],
    plain: &ToolkitDir,
) -> String {
    let is_cured = files::name(&plain.root).ends_with(NEW_GLIBC);
    let suffix = if is_cured { NEW_GLIBC } else { "" };
    format!("{}{suffix}-wrapped", name(context, toolkit, companions))
}

/// In the user's data folder, or else among the temporary files. Not in `OUT_DIR`: cargo puts the link
/// folders there on the run-time path, and so would the stubs.
fn make(
    Context {
        env,
        machine,
        journal,
        ..
    }: &Context,
    name: &str,
    contents: &Contents,
) -> Result<PathBuf> {
    if let Some(data) = machine.data_dir(env) {
        match make_in(&data, name, contents) {
            Ok(root) => return Ok(root),
            Err(error) => journal.note(format!("view: {} does not serve: {error}", data.display())),
        }
    }
    let temporary =
        files::tidy(&std::env::temp_dir()).join(format!("cuda-link-views-{}", private::user()));
    let made = private::ensure_dir(&temporary).and_then(|()| make_in(&temporary, name, contents));
    made.map_err(|error| Finding::unwritable(&temporary, &error))
}

fn make_in(home: &Path, name: &str, contents: &Contents) -> io::Result<PathBuf> {
    let views = home.join(VIEWS);
    private::ensure_dir(&views)?;
    folder::update(&views.join(name), contents)?;
    folder::remove_abandoned(&views.join(name));
    Ok(views.join(name))
}

/// The folders of the companions that were not installed together with the toolkit.
fn stray_folders(toolkit: &Toolkit, companions: &[Companion]) -> Vec<PathBuf> {
    let home = files::real(
        toolkit
            .environment()
            .or(toolkit.site_packages())
            .unwrap_or(&toolkit.root),
    );
    let is_stray = |dir: &&PathBuf| !dir.starts_with(&home);
    companions
        .iter()
        .map(|companion| &companion.dir)
        .filter(is_stray)
        .cloned()
        .collect()
}

fn has_layout(machine: &Machine, toolkit: &Toolkit) -> bool {
    let has = |path: &str| toolkit.root.join(path).is_file();
    let is_its_nvcc = |nvcc: &Path| files::same(nvcc, &toolkit.root.join("bin/nvcc"));
    !sources::is_prefix(machine, &toolkit.root)
        && toolkit.nvcc.as_deref().is_none_or(is_its_nvcc)
        && [
            "include/cuda_runtime.h",
            "lib64/libcudart.so",
            "lib64/stubs/libcuda.so",
        ]
        .into_iter()
        .all(has)
}
