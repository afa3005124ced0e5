//! What a toolkit's folder of links holds, as a value.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{Result, files};
use cuda_link_core::context::Machine;
use cuda_link_core::discover::Toolkit;
use cuda_link_core::discover::cuda::parts::{self, Release};
use cuda_link_core::discover::cuda::{layout, view_origin};
use cuda_link_core::link::driver_stub;
use cuda_link_core::loader::{System, provider};
use cuda_link_core::plan::path_text;

use super::sources::{self, Companion};

/// Has a linker script for each library that is not installed. Only the linker looks there, and
/// last of all.
pub const ABSENT: &str = "absent";

pub(super) enum Entry {
    Link(PathBuf),
    File(Vec<u8>),
    Script(String),
}

/// By their paths in the view. The first entry for a path stays.
#[derive(Default)]
pub(super) struct Contents(pub BTreeMap<PathBuf, Entry>);

/// The folder in a view that has `include` and `lib`.
pub(super) fn target_dir(machine: &Machine) -> PathBuf {
    Path::new("targets").join(layout::target_folders(machine).first().unwrap_or(&"linux"))
}

impl Contents {
    pub fn of(
        machine: &Machine,
        system: &System,
        toolkit: &Toolkit,
        companions: &[Companion],
    ) -> Result<Contents> {
        let target = target_dir(machine);
        let (include, lib) = (target.join("include"), target.join("lib"));
        let mut contents = Contents::default();
        contents.add(
            view_origin::ORIGIN,
            Entry::File(path_text(&files::real(&toolkit.root))?.into()),
        );
        contents.add_compiler(machine, toolkit, &target);

        for companion in companions {
            contents.link_all(&include, &companion.headers);
            contents.add_libraries(&lib, companion.libraries.clone());
        }
        contents.link_all(&include, &sources::headers(machine, toolkit));
        contents.add_libraries(&lib, sources::libraries(machine, &toolkit.lib_dirs));
        contents.add_stubs(machine, toolkit, &lib.join("stubs"));
        contents.add_absent(system, toolkit, &lib);

        // pip's nvcc looks in `lib`, and everything else in `lib64`.
        for (name, dir) in [("include", &include), ("lib", &lib), ("lib64", &lib)] {
            contents.add(name, Entry::Link(dir.clone()));
        }
        Ok(contents)
    }

    pub fn add(&mut self, path: impl Into<PathBuf>, entry: Entry) {
        self.0.entry(path.into()).or_insert(entry);
    }

    fn link_all(&mut self, dir: &Path, originals: &[PathBuf]) {
        for original in originals {
            self.add(
                dir.join(files::name(original)),
                Entry::Link(original.clone()),
            );
        }
    }

    /// nvcc finds its parts from the path that it is started by, so through these links it uses the
    /// whole view.
    fn add_compiler(&mut self, machine: &Machine, toolkit: &Toolkit, target: &Path) {
        let mut roots = vec![toolkit.root.as_path()];
        if let Some(nvcc) = &toolkit.nvcc {
            self.add(
                "bin/nvcc",
                Entry::Link(files::real(files::parent(nvcc)).join(files::name(nvcc))),
            );
            self.link_all("bin".as_ref(), &sources::programs(machine, toolkit));
            roots.insert(0, files::parent(files::parent(nvcc)));
        }
        for name in ["nvvm", "extras", "version.json"] {
            let found = roots
                .iter()
                .flat_map(|root| files::matching(&files::real(root), name));
            self.link_all("".as_ref(), &Vec::from_iter(found));
        }
        // conda's nvcc takes the target's folder for its root.
        if toolkit.nvcc.is_some() {
            for name in ["bin", "nvvm"] {
                self.add(
                    target.join(name),
                    Entry::Link(Path::new("../..").join(name)),
                );
            }
        }
    }

    /// Each shared library also gets its name without a version.
    fn add_libraries(&mut self, lib: &Path, mut originals: Vec<PathBuf>) {
        // This folder is searched at run time, where each machine has its own driver.
        originals
            .retain(|path| !path.ends_with("stubs") && !provider::is_driver(&files::name(path)));
        self.link_all(lib, &originals);
        // The shortest name is the link that the package itself points at its current version.
        originals.sort_by_key(|path| files::name(path).len());
        for original in originals {
            if let Some((stem, _)) = files::name(&original).split_once(".so.") {
                self.add(lib.join(format!("{stem}.so")), Entry::Link(original));
            }
        }
    }

    fn add_stubs(&mut self, machine: &Machine, toolkit: &Toolkit, stubs: &Path) {
        for dir in &toolkit.lib_dirs {
            self.link_all(stubs, &files::matching(&files::real(dir), "stubs/*.so"));
        }
        let driver = stubs.join("libcuda.so");
        if !self.0.contains_key(&driver)
            && let Some(stub) = driver_stub::contents(machine, toolkit)
        {
            self.add(driver, Entry::File(stub));
        }
    }

    /// A crate that links one of these gets a linker error which names the package to install.
    fn add_absent(&mut self, system: &System, toolkit: &Toolkit, lib: &Path) {
        let release = Release::of(toolkit);
        for part in parts::LIBRARIES {
            for file in part
                .libraries
                .iter()
                .map(|name| system.target.shared_library(name))
            {
                if self.0.contains_key(&lib.join(&file))
                    || system.candidates(&file).iter().any(|path| path.exists())
                {
                    continue;
                }
                // A linker script cannot spell a double quote.
                let commands = release.commands(part).replace('"', "'");
                let script = format!(
                    "INPUT(\"{}, which is not installed. Run {commands}. If you build without exec, \
                     then run `cargo cuda-link init`\")\n",
                    part.title
                );
                self.add(Path::new(ABSENT).join(file), Entry::File(script.into()));
            }
        }
    }
}
