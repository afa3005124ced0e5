//! The inputs of a platform's plan: the libraries to link, and the facts about the build.

use std::path::{Path, PathBuf};

use crate::base::{Result, Target, files};
use crate::link::deployment::{Deployment, Place};
use crate::package::Linker;
use crate::plan::Plan;

/// Why a library is linked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// One of libtorch's libraries that the program calls. The linker finds it with `-l`.
    Core,
    /// The program calls it, but `-l` cannot be used: its folder has only versioned files, or must
    /// stay off the search path.
    Named,
    /// Nothing calls it, so the linker would drop it. A GPU backend is such a library.
    ForceLinked,
    /// The GPU driver or its stub. It is linked, but each machine loads its own copy.
    Driver,
}

/// A symbol that the program is made to refer to, so that the linker keeps a library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeepSymbol {
    /// The library exports this symbol.
    Exported(String),
    /// The library exports nothing, so a stub of it defines this symbol of another library.
    Borrowed(String),
}

impl KeepSymbol {
    pub fn name(&self) -> &str {
        match self {
            KeepSymbol::Exported(name) | KeepSymbol::Borrowed(name) => name,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Library {
    /// The file that the linker opens.
    pub link: PathBuf,
    /// The file that the loader opens.
    pub shared: PathBuf,
    /// The name that `-l` takes.
    pub name: String,
    pub soname: Option<String>,
    pub keep_symbol: Option<KeepSymbol>,
    pub role: Role,
    /// Whether the library is in one of the system's default folders.
    pub in_system: bool,
}

impl Library {
    /// Returns the keep symbol, unless it is borrowed.
    pub(super) fn exported_symbol(&self) -> Option<&str> {
        match &self.keep_symbol {
            Some(KeepSymbol::Exported(name)) => Some(name),
            _ => None,
        }
    }

    /// Whether the real file is enough to get the library recorded by its SONAME, with no stub.
    pub(super) fn needs_no_stub(&self) -> bool {
        self.soname.is_some() && self.exported_symbol().is_some()
    }

    pub(super) fn link_by_name(&self, plan: &mut Plan) {
        if !self.in_system {
            plan.search(files::parent(&self.link));
        }
        plan.library(format!("dylib={}", self.name));
    }
}

#[derive(Clone, Debug)]
pub struct Inputs {
    pub target: Target,
    pub libraries: Vec<Library>,
    /// Libraries that torch-sys names, and that must not get into the program.
    pub left_out: Vec<String>,
    pub deployment: Deployment,
    /// The folders that the libraries are installed in.
    pub run_dirs: Vec<PathBuf>,
    /// For a wheel, the relative paths from the extension's folder to the libraries' folders.
    pub wheel_dirs: Vec<String>,
    /// For a pinned link, the names of all libraries in those folders, linked or not.
    pub neighbours: Vec<String>,
    pub has_cdylib: bool,
    pub linker: Linker,
    /// The libraries' `e_flags`, which generated ELF files have to match.
    pub elf_flags: u32,
    /// Where the plan's files go.
    pub work_dir: PathBuf,
}

impl Inputs {
    /// Returns every library but the driver.
    pub(super) fn without_driver(&self) -> impl Iterator<Item = &Library> {
        let libraries = self.libraries.iter();
        libraries.filter(|library| library.role != Role::Driver)
    }

    /// Returns the folders of the rpath. `origin` is the loader's token for the binary's folder,
    /// and `text` checks the path of an installed folder.
    pub(super) fn rpath(
        &self,
        origin: &str,
        text: fn(&Path) -> Result<&str>,
    ) -> Result<Vec<String>> {
        let installed = |dir: &PathBuf| Ok(text(dir)?.to_owned());
        let relative = |dir: &String| format!("{origin}/{dir}");
        match self.deployment.place {
            Place::Installed => self.run_dirs.iter().map(installed).collect(),
            Place::Bundle => Ok(vec![format!("{origin}/lib"), origin.to_owned()]),
            Place::Wheel => Ok(self.wheel_dirs.iter().map(relative).collect()),
            Place::System => Ok(Vec::new()),
        }
    }
}
