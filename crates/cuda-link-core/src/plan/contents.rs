//! The [`Plan`]: everything that one call will tell cargo and write to the disk.

use std::path::PathBuf;

use super::directive::Directive;
use super::record::Record;
use crate::base::Finding;
use crate::package::Linker;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub directives: Vec<Directive>,
    /// Files to write, each with its contents.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Large files to copy, each from the first path to the second.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// DLLs to put in each of `program_dirs`.
    pub dlls: Vec<PathBuf>,
    pub program_dirs: Vec<PathBuf>,
    /// Files and folders that those DLLs expect beside them.
    pub data: Vec<PathBuf>,
    /// Libraries that some call of this script has to link, each with the warning to print if none
    /// does.
    pub expected: Vec<(String, Finding)>,
    pub record: Record,
}

impl Plan {
    pub(crate) fn arg(&mut self, arg: impl Into<String>) {
        self.directives.push(Directive::Arg(arg.into()));
    }

    /// Passes options to the linker. Uses `-Xlinker`, since `-Wl,` would split them at commas.
    pub(crate) fn linker_args(&mut self, linker: Linker, args: &[&str]) {
        for &arg in args {
            if linker != Linker::Bare {
                self.arg("-Xlinker");
            }
            self.arg(arg);
        }
    }

    /// Passes files, `-l` and `-L` to the linker. zig does not accept those after `-Xlinker`.
    pub(crate) fn linker_inputs(&mut self, linker: Linker, inputs: &[&str]) {
        match linker {
            Linker::Zig => self.linker_args(Linker::Bare, inputs),
            _ => self.linker_args(linker, inputs),
        }
    }

    /// Passes a library that the linker must keep even if nothing uses it. `keep_symbol` is one of
    /// the library's symbols.
    pub(crate) fn force_link(
        &mut self,
        linker: Linker,
        inputs: &[&str],
        keep_symbol: Option<&str>,
    ) {
        if linker == Linker::Zig {
            self.linker_args(linker, &["--no-as-needed"]);
            self.linker_inputs(linker, inputs);
            self.linker_args(linker, &["--as-needed"]);
            return;
        }
        self.linker_args(linker, &["--push-state", "--no-as-needed"]);
        self.linker_inputs(linker, inputs);
        self.linker_args(linker, &["--pop-state"]);
        // mold ignores the second mention of a library, so it needs a reason to keep the first.
        if let Some(symbol) = keep_symbol {
            self.linker_args(linker, &[&format!("--undefined={symbol}")]);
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
        self.copies.append(&mut other.copies);
        self.dlls.append(&mut other.dlls);
        self.data.append(&mut other.data);
        self.program_dirs.append(&mut other.program_dirs);
        self.expected.append(&mut other.expected);
        self.record.append(other.record);
    }
}
