//! Everything that a platform's plan is made from.

use std::path::PathBuf;

use crate::base::{Target, files};
use crate::link::deployment::Deployment;
use crate::package::Linker;
use crate::plan::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The program calls into it, and the linker finds it by its plain name.
    Core,
    /// The program calls into it, but its folder has no file of its plain name, or must stay off the search path.
    Named,
    /// Nothing calls into it, so the linker would drop it.
    Kept,
    /// The GPU driver, or its stub: it is linked, and each machine loads its own.
    Driver,
}

/// A symbol whose use makes the linker keep a library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Anchor {
    Own(String),
    /// For a library that exports nothing: a symbol of another library, which a stub claims for this one.
    Borrowed(String),
}

#[derive(Clone, Debug)]
pub struct Library {
    /// The file that the linker opens.
    pub link: PathBuf,
    /// The file that the loader opens.
    pub shared: PathBuf,
    /// What `-l` would call it.
    pub name: String,
    /// The name that it gives itself, if any.
    pub own_name: Option<String>,
    pub anchor: Option<Anchor>,
    pub role: Role,
    /// It is in one of the system's default folders.
    pub in_system: bool,
}

impl Library {
    pub fn anchor_symbol(&self) -> Option<&str> {
        self.anchor
            .as_ref()
            .map(|(Anchor::Own(symbol) | Anchor::Borrowed(symbol))| symbol.as_str())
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
    /// In a wheel, the ways from an extension's folder to them.
    pub wheel_dirs: Vec<String>,
    /// The names of all that is installed beside the libraries, if only programs are pinned.
    pub neighbours: Vec<String>,
    pub has_cdylib: bool,
    pub linker: Linker,
    pub elf_flags: u32,
    /// Where the plan's files go.
    pub work_dir: PathBuf,
}

impl Inputs {
    pub(super) fn has_libtorch(&self) -> bool {
        self.libraries
            .iter()
            .any(|library| library.role == Role::Core)
    }

    /// All but the driver, which each machine has its own of.
    pub(super) fn kept_libraries(&self) -> impl Iterator<Item = &Library> {
        self.libraries
            .iter()
            .filter(|library| library.role != Role::Driver)
    }
}
