//! A compiler, with the folder and the variables that it runs with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use cuda_link_core::base::{Encoding, Target, process};

/// Which command line a compiler takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Nvcc,
    Hipcc,
    /// gcc and clang, for plain C++.
    Gcc,
}

/// What a compile makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Object,
    Ptx,
    Cubin,
    Fatbin,
}

impl Action {
    pub fn flag(self, dialect: Dialect) -> &'static str {
        match (self, dialect) {
            (Action::Object, _) | (_, Dialect::Gcc) => "-c",
            (Action::Ptx, Dialect::Nvcc) => "-ptx",
            (Action::Cubin, Dialect::Nvcc) => "-cubin",
            (Action::Fatbin, Dialect::Nvcc) => "-fatbin",
            (_, Dialect::Hipcc) => "--genco",
        }
    }
}

#[derive(Clone)]
pub struct Compiler {
    pub dialect: Dialect,
    pub program: PathBuf,
    /// The root of its toolkit, or of the library that it compiles against.
    pub root: PathBuf,
    /// The folder of links that `program` lies in, if it is started from one.
    pub view: Option<PathBuf>,
    pub version: String,
    /// The toolkit's folders of headers.
    pub include_dirs: Vec<PathBuf>,
    /// The machine that it runs on.
    pub host: Target,
    pub working_dir: PathBuf,
    /// The whole environment. Nothing is inherited from this process.
    pub env: BTreeMap<OsString, OsString>,
}

impl Compiler {
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// The encoding of its messages.
    pub fn encoding(&self) -> Encoding {
        match self.dialect {
            Dialect::Nvcc | Dialect::Gcc => Encoding::Local,
            Dialect::Hipcc => Encoding::Utf8,
        }
    }

    /// A command that runs `program` in the compiler's folder and environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&self.env)
            .current_dir(&self.working_dir);
        process::let_outlive_pipes(&mut command);
        command
    }
}
