//! What compiles with the same arguments have in common: where they look for headers, and the
//! parts of their cache keys.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use cuda_link_core::base::files::{self, Identity};

use super::digests::Contents;
use super::includes::{self, Form, Mention};
use super::key::Key;
use super::location::FORMAT;
use crate::engine::arguments::Arguments;
use crate::engine::compiler::{Compiler, Dialect};
use crate::engine::compiler_info::CompilerInfo;
use crate::engine::flags::{Flag, Kind};
use crate::engine::path_map::PathMap;
use crate::engine::policy::{PathsInResults, Policy};

/// One version of the compilers, as it was when it was hashed.
pub struct CompilerVersion {
    pub(super) info: CompilerInfo,
    pub(super) key: String,
    identities: Vec<Option<Identity>>,
}

impl CompilerVersion {
    pub(super) fn new(info: CompilerInfo, contents: &Contents) -> CompilerVersion {
        let identities = Vec::from_iter(info.parts.iter().map(|part| files::identity(part)));
        let mut key = Key::default().field(FORMAT).list(&info.settings);
        for (part, identity) in info.parts.iter().zip(&identities) {
            let digest = identity.and_then(|identity| contents.digest(part, identity, true));
            // A program that may be run but not read is known by its size and time.
            key = key.field(digest.or_else(|| files::stamp(part)).unwrap_or_default());
        }
        CompilerVersion {
            info,
            key: key.finish(),
            identities,
        }
    }

    pub(super) fn is_replaced(&self) -> bool {
        !self
            .info
            .parts
            .iter()
            .map(|part| files::identity(part))
            .eq(self.identities.iter().copied())
    }
}

pub struct Scope {
    pub arguments: Arc<Arguments>,
    pub paths: PathMap,
    pub paths_in_results: PathsInResults,
    /// See [`Compiler::view`].
    pub(super) view: Option<PathBuf>,
    pub(super) compiler: Arc<CompilerVersion>,
    pub(super) arguments_key: String,
    /// Every folder on the include path, as the compiler gets it. Their order does not matter here.
    pub(super) include_dirs: Vec<PathBuf>,
    /// The headers that flags and defines may make any source include.
    pub(super) mentions: Vec<Mention>,
    /// Why no earlier result may be used.
    pub(super) uncacheable: Option<String>,
    /// hipcc writes its depfile anew in each pass, and so reports only the headers of the last.
    pub(super) omits_headers: bool,
    /// The folders of the toolkit, libtorch and the system, which nobody edits.
    installed_dirs: Vec<PathBuf>,
}

impl Scope {
    /// `source_dir` is the folder of the source, if that is named by its full path.
    pub(super) fn new(
        compiler: &Compiler,
        version: Arc<CompilerVersion>,
        arguments: Arc<Arguments>,
        source_dir: Option<&Path>,
        policy: &Policy,
    ) -> Scope {
        let (effects, info) = (&arguments.effects, &version.info);
        let mut roots = Vec::new();
        let has_roots = match policy.paths_in_results {
            PathsInResults::Shortened => info.maps_prefixes && !arguments.records_paths(),
            PathsInResults::Exact => !arguments.records_paths(),
            PathsInResults::OfFirstCompile => true,
        };
        if has_roots {
            roots.push(compiler.root.as_path());
            roots.extend(compiler.view.as_deref());
            let named = effects
                .include_dirs
                .iter()
                .filter(|dir| !info.system_dirs.contains(dir));
            roots.extend(named.map(PathBuf::as_path).chain(source_dir));
        }
        let paths = PathMap::new(&compiler.working_dir, &roots);
        let mut include_dirs = [&effects.include_dirs[..], &info.system_dirs].concat();
        // nvcc searches its own folders unasked.
        if compiler.view.is_some() {
            include_dirs.extend_from_slice(&compiler.include_dirs);
        }
        let include_dirs = files::unique(include_dirs);

        let forced = effects.forced_includes.iter().cloned();
        let mut mentions = Vec::from_iter(forced.map(|name| Mention {
            form: Form::Forced,
            name,
        }));
        mentions.extend(
            effects
                .defines
                .iter()
                .flat_map(|define| includes::names_in_macro(define)),
        );

        let mut uncacheable = effects.uncacheable.clone().or(info.uncacheable.clone());
        // Only a host compiler's probe shows what such a flag means on this machine.
        if let (Dialect::Hipcc, Some(flag)) = (compiler.dialect, &effects.native_flag) {
            uncacheable = Some(format!("the flags have {flag}"));
        }
        Scope {
            arguments_key: Key::default()
                .field([policy.paths_in_results as u8])
                .field(arguments_key(compiler, &arguments, &paths, &include_dirs))
                .finish(),
            installed_dirs: installed_dirs(compiler, info, &policy.installed_dirs),
            paths_in_results: policy.paths_in_results,
            view: compiler.view.clone(),
            omits_headers: compiler.dialect == Dialect::Hipcc,
            compiler: version,
            arguments,
            paths,
            include_dirs,
            mentions,
            uncacheable,
        }
    }

    /// The user's roots whose paths must be exact and show in an output. A sanitizer or an installed
    /// header's macro can put them there, which no scan of the sources would find.
    pub fn roots_named_in(&self, output: &Path) -> Vec<&Path> {
        let mut roots = Vec::from_iter(self.paths.roots().filter(|root| !self.is_installed(root)));
        if self.paths_in_results != PathsInResults::Exact || roots.is_empty() {
            return Vec::new();
        }
        if let Ok(bytes) = std::fs::read(output) {
            roots.retain(|root| bytes.contains_str(root.as_os_str().as_encoded_bytes()));
        }
        roots
    }

    pub(super) fn is_system_header(&self, path: &Path) -> bool {
        let dirs = &self.compiler.info.system_dirs;
        dirs.iter().any(|dir| path.starts_with(dir))
    }

    pub(super) fn is_installed(&self, path: &Path) -> bool {
        // This runs for every header, and comparing bytes first is much faster than by components.
        let bytes = path.as_os_str().as_encoded_bytes();
        let is_below = |dir: &PathBuf| {
            bytes.starts_with(dir.as_os_str().as_encoded_bytes()) && path.starts_with(dir)
        };
        self.installed_dirs.iter().any(is_below)
    }

    /// The full path of a file that the compiler gets or reports.
    pub fn full_path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.paths.working_dir.join(path)
    }
}

fn installed_dirs(compiler: &Compiler, info: &CompilerInfo, others: &[PathBuf]) -> Vec<PathBuf> {
    let mut dirs = [others, &compiler.include_dirs, &info.system_dirs].concat();
    // nvcc adds the toolkit's folders under these spellings too.
    dirs.extend(["../include", "../targets"].map(|dir| compiler.program.with_file_name(dir)));
    dirs.retain(|dir| dir.has_root());
    dirs.extend(Vec::from_iter(dirs.iter().map(|dir| files::real(dir))));
    dirs.retain(|dir| !compiler.working_dir.starts_with(dir));
    files::unique(dirs)
}

fn arguments_key(
    compiler: &Compiler,
    arguments: &Arguments,
    paths: &PathMap,
    include_dirs: &[PathBuf],
) -> String {
    let words =
        |flags: &[Flag]| Vec::from_iter(flags.iter().flat_map(|flag| words_in_key(flag, paths)));
    let portable =
        |list: &[PathBuf]| Vec::from_iter(list.iter().map(|path| paths.to_portable(path)));
    Key::default()
        .field(arguments.action.flag(compiler.dialect))
        .list(&words(&arguments.flags))
        .list(&words(&arguments.host_flags))
        .list(&portable(include_dirs))
        .list(&portable(&arguments.effects.named_files))
        .finish()
}

fn words_in_key(flag: &Flag, paths: &PathMap) -> Vec<String> {
    match flag.kind {
        Kind::IncludeDir | Kind::OtherIncludeDir => {
            vec![
                flag.name().to_owned(),
                paths.to_portable(flag.value().as_ref()),
            ]
        }
        // The key knows the host compiler by its contents, but its name decides the language.
        Kind::HostCompiler => vec![flag.name().to_owned(), files::name(flag.value().as_ref())],
        Kind::Threads => Vec::new(),
        // These are in the key as host flags, but those do not show what the shell would expand.
        Kind::ForHost if !flag.value().contains(['$', '`']) => Vec::new(),
        _ => flag.words.clone(),
    }
}
