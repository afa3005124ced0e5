//! Decides whether a toolkit needs a view, and where that is.

use std::io;
use std::path::{Path, PathBuf};

use super::contents::{ABSENT, Contents};
use super::folder;
use super::sources::{self, Companion};
use crate::base::{Finding, Os, Result, digest, files, private, text};
use crate::context::{Context, Machine};
use crate::discover::Toolkit;
use crate::discover::cuda::view_mark::{ORIGIN, VIEWS};

/// Another arrangement gets other folders, so that two releases never rebuild each other's.
const FORMAT: u32 = 1;

/// A toolkit in the installer's layout: one of our folders, or the toolkit itself.
pub(crate) struct View {
    pub root: PathBuf,
    pub(super) nvcc: Option<PathBuf>,
    /// For the loader. No stub is in these.
    pub(super) run_dirs: Vec<PathBuf>,
    pub(super) link_dirs: Vec<PathBuf>,
}

impl View {
    fn at(root: PathBuf, toolkit: &Toolkit) -> View {
        let (lib, nvcc) = (root.join("lib64"), toolkit.nvcc.as_ref().map(|_| root.join("bin/nvcc")));
        View { nvcc, run_dirs: vec![lib.clone()], link_dirs: vec![lib.clone(), lib.join("stubs")], root }
    }
}

pub(crate) fn provide(context: &Context, toolkit: &Toolkit) -> Result<View> {
    let Context { env, machine, journal, .. } = context;
    if machine.target.os == Os::Windows {
        let Toolkit { root, nvcc, runtime_dirs, .. } = toolkit.clone();
        return Ok(View { root, nvcc, run_dirs: runtime_dirs, link_dirs: Vec::new() });
    }
    let companions = sources::companions(context, toolkit);
    let strays = stray_folders(toolkit, &companions);
    if has_layout(machine, toolkit) && strays.iter().all(|dir| dir.starts_with(machine.system_path("/usr"))) {
        journal.note("view: the toolkit has the installer's layout".to_owned());
        return Ok(View { nvcc: toolkit.nvcc.clone(), ..View::at(toolkit.root.clone(), toolkit) });
    }

    // Another compiler gets another path, which makes cargo rebuild. A part that is added later does not.
    let nvcc = toolkit.nvcc.as_deref().map(files::real);
    let identity = (FORMAT, files::real(&toolkit.root), nvcc, toolkit.version.to_string(), machine.target.cpu, strays);
    let name = format!("cuda-{}-{}", text::release(&toolkit.version), digest::short(&identity));
    let contents = Contents::of(machine, toolkit, &companions)?;
    let make = |home: PathBuf| -> io::Result<PathBuf> {
        private::claim(&home.join(VIEWS))?;
        let root = home.join(VIEWS).join(&name);
        folder::update(&root, &contents).map(|()| root)
    };
    let in_cache = machine.cache_dir(env).map(make).and_then(|made| {
        made.inspect_err(|error| journal.note(format!("view: the user's cache folder does not serve: {error}"))).ok()
    });
    // Not OUT_DIR: cargo puts the link folders there on the run-time path, and so would the stubs.
    let temporary = files::tidy(&std::env::temp_dir()).join(format!("cuda-link-views-{}", private::user()));
    let in_temporary = || private::claim(&temporary).and_then(|()| make(temporary.clone()));
    let root = in_cache.map_or_else(in_temporary, Ok).map_err(|error| Finding::unwritable(&temporary, &error))?;
    journal.note(format!("view: {}", root.display()));
    journal.watch(root.join(ORIGIN));

    let mut view = View::at(root, toolkit);
    view.link_dirs.push(view.root.join(ABSENT));
    Ok(view)
}

/// The folders of the companions that were not installed together with the toolkit.
fn stray_folders(toolkit: &Toolkit, companions: &[Companion]) -> Vec<PathBuf> {
    let environment = toolkit.root.ancestors().take(3).find(|dir| dir.join("conda-meta").is_dir());
    let home = files::real(toolkit.site_packages().or(environment).unwrap_or(&toolkit.root));
    let is_stray = |dir: &&PathBuf| !dir.starts_with(&home);
    companions.iter().map(|companion| &companion.dir).filter(is_stray).cloned().collect()
}

fn has_layout(machine: &Machine, toolkit: &Toolkit) -> bool {
    let has = |path: &str| toolkit.root.join(path).is_file();
    let is_own = |nvcc: &Path| files::same(nvcc, &toolkit.root.join("bin/nvcc"));
    !sources::is_prefix(machine, &toolkit.root)
        && toolkit.nvcc.as_deref().is_none_or(is_own)
        && ["include/cuda_runtime.h", "lib64/libcudart.so", "lib64/stubs/libcuda.so"].into_iter().all(has)
}
