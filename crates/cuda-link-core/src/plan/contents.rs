//! All that one call will tell cargo and put on the disk.

use std::path::PathBuf;

use super::directive::Directive;
use super::record::Record;
use crate::base::Finding;
use crate::package::Linker;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub directives: Vec<Directive>,
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Large files to copy, each from the first path to the second.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// DLLs to put beside the programs, and the folders where those are.
    pub dlls: Vec<PathBuf>,
    pub program_dirs: Vec<PathBuf>,
    /// Folders that those DLLs seek beside themselves.
    pub data: Vec<PathBuf>,
    /// Libraries that some call of this script has to link, each with the warning for when none does.
    pub expected: Vec<(String, Finding)>,
    pub record: Record,
}

impl Plan {
    /// Passes each argument to the linker whole. `-Wl,` would split it at commas.
    pub fn linker_args(&mut self, linker: Linker, args: &[&str]) {
        for &arg in args {
            self.directives
                .extend((linker != Linker::Bare).then(|| Directive::Arg("-Xlinker".into())));
            self.directives.push(Directive::Arg(arg.into()));
        }
    }

    /// Passes files, `-l` and `-L`, which zig takes only as its own arguments.
    pub fn linker_inputs(&mut self, linker: Linker, inputs: &[&str]) {
        self.linker_args(
            if linker == Linker::Zig {
                Linker::Bare
            } else {
                linker
            },
            inputs,
        );
    }

    /// Passes inputs that are to be kept even if nothing uses them. `anchor` is a symbol of theirs.
    pub fn keep_inputs(&mut self, linker: Linker, inputs: &[&str], anchor: Option<&str>) {
        let is_zig = linker == Linker::Zig;
        self.linker_args(
            linker,
            if is_zig {
                &["--no-as-needed"]
            } else {
                &["--push-state", "--no-as-needed"]
            },
        );
        self.linker_inputs(linker, inputs);
        self.linker_args(
            linker,
            &[if is_zig { "--as-needed" } else { "--pop-state" }],
        );
        // mold ignores the second mention of a library, so it also needs a reason to keep the first.
        if let Some(symbol) = anchor.filter(|_| !is_zig) {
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
