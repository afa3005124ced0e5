//! Reports the libraries that are missing or damaged, each with advice on how to get it back.

use std::path::{Path, PathBuf};

use cuda_link_core::base::{Finding, Os, Severity, files};
use cuda_link_core::binary::{names, short_name};
use cuda_link_core::check;
use cuda_link_core::discover::cuda;
use cuda_link_core::loader::{Closure, Loader, Missing, System};
use itertools::Itertools;

use super::examination::Examination;
use super::member::BuildInfo;
use super::{build_script, repair};
use crate::owner::BUNDLE_LIST;

const CONFIGURE: &str =
    "build with cuda_link::configure() in the build.rs of the program's own package";

/// `advice` gives the fix for a missing library that no installed package accounts for.
pub(super) fn check(
    exam: &mut Examination<'_>,
    closure: &Closure,
    system: &System,
    severity: Severity,
    advice: &dyn Fn(&Missing) -> String,
) {
    for (path, error) in &closure.damaged {
        let fault =
            repair::advise_reinstall(Finding::unreadable(path, error), path, &mut exam.owners);
        exam.report(fault);
    }
    let mut fix = |missing: &Missing| {
        if missing.name.contains("torch") {
            return advice(missing);
        }
        let dependent = &closure.loaded[missing.needed_by].binary.path;
        repair::restore_dependency(&mut exam.owners, dependent, &missing.name)
            .unwrap_or_else(|| advice(missing))
    };
    let findings = check::closure::all_present(closure, system, severity, &mut fix);
    exam.report_all(findings);
}

/// Gives advice on the missing libraries of one binary.
pub(super) struct Adviser<'a> {
    pub loader: &'a Loader<'a>,
    pub closure: &'a Closure,
    pub build_info: &'a BuildInfo,
    /// The library folders of the libtorch that a build would use now.
    pub libtorch_dirs: &'a [PathBuf],
    /// The binary is a Python extension outside `site-packages`.
    pub is_uninstalled_extension: bool,
}

impl Adviser<'_> {
    pub fn advice(&self, missing: &Missing) -> String {
        let name = &missing.name;
        let is_libtorch = name.contains("torch") || name.contains("c10");
        if self.is_uninstalled_extension && name.contains("torch") {
            "import torch before it, or run `cargo cuda-link init` and build it again".to_owned()
        } else if self.was_bundled(name) {
            "run `cargo cuda-link bundle` again, or copy the bundle whole".to_owned()
        } else if name.starts_with('/') && missing.needed_by > 0 {
            check::closure::at_fixed_path(self.closure, missing)
        } else if name.starts_with('/') {
            "it has moved since the program was built: build again, or put it back".to_owned()
        } else if is_libtorch && self.build_info.fix.is_none() {
            build_script::or_exec(&self.rebuild_advice(name), &self.loader.system.target)
        } else {
            cuda_libs_advice(self.closure, missing, &self.build_info.cuda_libs)
                .unwrap_or_else(|| self.rebuild_advice(name))
        }
    }

    /// Returns whether the binary is in a bundle that was made with this library.
    fn was_bundled(&self, library: &str) -> bool {
        let binary = &self.closure.loaded[0].binary.path;
        let list = files::read_text(&binary.with_file_name(BUNDLE_LIST)).unwrap_or_default();
        list.lines().any(|name| Path::new(name).ends_with(library))
    }

    fn rebuild_advice(&self, library: &str) -> String {
        let target = &self.loader.system.target;
        let rebuild = self.build_info.fix.as_deref().unwrap_or(CONFIGURE);
        match self.find_nearby(library).as_deref().map(Path::display) {
            Some(dir) if target.os == Os::Apple => {
                format!("it is in {dir}: {rebuild}, which sets the rpath")
            }
            Some(dir) => {
                let variable = target.library_path_variable();
                format!("{rebuild}, or add {dir} to {variable}")
            }
            None if target.os == Os::Apple => format!("install it and {rebuild}"),
            None => format!(
                "install it and {rebuild}; `cargo cuda-link bundle` ships it with the program"
            ),
        }
    }

    /// Looks for the library in libtorch's folders, and just below those on the search path.
    fn find_nearby(&self, library: &str) -> Option<PathBuf> {
        let mut dirs = self.libtorch_dirs.to_vec();
        for dir in &self.loader.search.variable {
            for subfolder in ["lib", "bin", "bin/x64", "lib64"] {
                dirs.extend(files::matching(dir, subfolder));
            }
        }
        let file = files::name(library.as_ref());
        let has_library = |dir: &PathBuf| self.loader.existing(dir.join(&file)).is_some();
        dirs.into_iter().find(has_library)
    }
}

/// Advises adding to `cuda-libs`, if `missing` is a CUDA library that a crate such as cudarc has
/// linked. `configure()` sets a path only to the libraries that are `listed` there.
pub(crate) fn cuda_libs_advice(
    closure: &Closure,
    missing: &Missing,
    listed: &[String],
) -> Option<String> {
    let unlisted_name = |missing: &Missing| {
        let name = cuda_library_name(&missing.name)?;
        let is_for_libtorch = missing.needed_by > 0 && closure.by_short_name("torch_cpu").is_some();
        let is_listed = listed.iter().any(|entry| names::bare_name(entry) == name);
        if is_for_libtorch || is_listed || missing.name.starts_with('/') {
            return None;
        }
        Some(name)
    };
    unlisted_name(missing)?;
    let unlisted = closure.missing.iter().filter_map(unlisted_name);
    let all = listed.iter().map(String::as_str).chain(unlisted);
    Some(format!(
        "put `cuda-libs = {:?}` under [package.metadata.cuda-link] in the program's Cargo.toml, \
         run `cargo cuda-link init` there, and build it again",
        all.unique().collect_vec()
    ))
}

/// Returns the link name of one of the toolkit's libraries: `cublasLt` for `libcublasLt.so.13`.
fn cuda_library_name<'a>(file: &str) -> Option<&'a str> {
    let short = short_name(file);
    let known = cuda::parts::LIBRARIES
        .iter()
        .flat_map(|part| part.libraries);
    known
        .copied()
        .find(|name| name.eq_ignore_ascii_case(&short))
}
