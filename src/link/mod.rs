//! Turns found libraries and choices into directives and files. It is pure: nothing here touches the disk.

mod apple;
mod directive;
mod elf;
pub(crate) mod elf_objects;
mod msvc;

use std::path::PathBuf;

pub(crate) use directive::{Directive, path_text};

use crate::check::Result;
use crate::choices::Rpath;
use crate::target::{Os, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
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
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Anchor {
    Own(String),
    /// For a library that exports nothing: a symbol of another library, which a stub claims for this one.
    Borrowed(String),
}

impl Anchor {
    fn symbol(&self) -> &str {
        let (Anchor::Own(symbol) | Anchor::Borrowed(symbol)) = self;
        symbol
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Library {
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

/// Which programs must get the libraries. Link arguments reach only the package's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reach {
    OwnTargets,
    /// Only the targets that link torch-sys, which is a dev-dependency.
    TorchUsers,
    /// Dependents too. Pinned ones record each library's full path, and so need no rpath.
    Dependents {
        pinned: bool,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Inputs {
    pub target: Target,
    pub libraries: Vec<Library>,
    /// Libraries that torch-sys names, and that must not get into the program.
    pub left_out: Vec<String>,
    pub reach: Reach,
    pub rpath: Rpath,
    /// The folders for an absolute rpath.
    pub run_dirs: Vec<PathBuf>,
    pub runpath: bool,
    /// rustc runs the linker itself, with no C compiler in between.
    pub bare_linker: bool,
    pub elf_flags: u32,
    /// Where the plan's files go.
    pub work_dir: PathBuf,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub directives: Vec<Directive>,
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// DLLs to put beside the programs, and the folders where those are.
    pub dlls: Vec<PathBuf>,
    pub program_dirs: Vec<PathBuf>,
}

impl Plan {
    /// Passes each argument to the linker whole. `-Wl,` would split it at commas.
    pub fn linker_args(&mut self, bare_linker: bool, args: &[&str]) {
        for &arg in args {
            self.directives.extend((!bare_linker).then(|| Directive::Arg("-Xlinker".into())));
            self.directives.push(Directive::Arg(arg.into()));
        }
    }

    pub fn search(&mut self, dir: impl Into<PathBuf>) {
        self.directives.push(Directive::Search(dir.into()));
    }

    /// `spec` is what follows `rustc-link-lib=`.
    pub fn library(&mut self, spec: impl Into<String>) {
        self.directives.push(Directive::Library(spec.into()));
    }

    pub fn append(&mut self, mut other: Plan) {
        self.directives.append(&mut other.directives);
        self.files.append(&mut other.files);
        self.dlls.append(&mut other.dlls);
        self.program_dirs.append(&mut other.program_dirs);
    }

    /// Links a library by its plain name.
    fn by_name(&mut self, library: &Library) {
        if !library.in_system {
            self.search(crate::files::parent(&library.link));
        }
        self.library(format!("dylib={}", library.name));
    }
}

pub(crate) fn plan(inputs: &Inputs) -> Result<Plan> {
    match inputs.target.os {
        _ if inputs.libraries.is_empty() => Ok(Plan::default()),
        Os::Windows => msvc::plan(inputs),
        Os::Apple => apple::plan(inputs),
        Os::Linux | Os::Other => elf::plan(inputs),
    }
}

/// For a libtorch that torch-sys has yet to download: flags that need no path.
pub(crate) fn plan_without_paths(target: &Target, bare_linker: bool, anchor: Option<&str>) -> Plan {
    let mut plan = Plan::default();
    match (target.os, anchor) {
        (Os::Windows, Some(anchor)) => plan.directives.push(Directive::Arg(format!("/INCLUDE:{anchor}"))),
        (Os::Linux, Some(anchor)) => {
            let undefined = format!("--undefined={anchor}");
            plan.linker_args(
                bare_linker,
                &["--push-state", "--no-as-needed", "-ltorch_cuda", "--pop-state", &undefined],
            );
        }
        _ => {}
    }
    plan
}
