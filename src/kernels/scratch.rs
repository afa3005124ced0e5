//! Where a compiler writes, under names that survive its shell.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{fs, io};

use super::cache::depfile;
use super::toolchain::flag::{self, Flag};
use super::toolchain::{Unit, quoting};
use crate::base::{Code, Encoding, Finding, Os, Result, digest, files, text};
use crate::context::Machine;
use crate::plan::path_text;

/// The longest path that nvcc and Microsoft's tools open.
const MAX_PATH: usize = 259;
/// The longest name that we give a file, with its separator.
const MAX_NAME: usize = 64;
/// Windows takes a command of 32767 characters, with its quotes.
const MAX_COMMAND: usize = 30_000;

/// A folder for files in the making, which is removed whatever happens.
pub(super) struct Scratch {
    dir: PathBuf,
    host: Os,
}

/// nvcc and hipcc put file names in a shell command inside double quotes.
fn is_shell_safe(host: Os, path: &Path) -> bool {
    let special: &[char] = if host == Os::Windows { &['%'] } else { &['$', '`', '"', '\\'] };
    !path.to_string_lossy().contains(special)
}

fn length(path: &Path) -> usize {
    path.to_string_lossy().encode_utf16().count()
}

/// Whether the compilers can reach our files in this folder by their full paths.
fn is_reachable(host: Os, dir: &Path) -> bool {
    let suits_windows = || length(dir) + MAX_NAME <= MAX_PATH && quoting::require_whole(&dir.to_string_lossy()).is_ok();
    is_shell_safe(host, dir) && (host != Os::Windows || suits_windows())
}

/// Runs `make` in `dir`, which has the `objects`. If Windows' tools cannot work there, it runs in a folder of copies.
pub(super) fn among<T>(
    machine: &Machine,
    dir: &Path,
    objects: &[PathBuf],
    make: impl FnOnce(&Path, &Scratch) -> Result<T>,
) -> Result<T> {
    let scratch = Scratch::new(machine, dir)?;
    if machine.host.os != Os::Windows || is_reachable(Os::Windows, dir) {
        return make(dir, &scratch);
    }
    let copy = |file: &Path, to: &Path| {
        let copy = to.join(files::name(file));
        files::patiently(|| fs::copy(file, &copy).map(drop)).map_err(|error| Finding::unwritable(&copy, &error))
    };
    objects.iter().try_for_each(|object| copy(object, &scratch.dir))?;
    let outcome = make(&scratch.dir, &scratch)?;
    let is_new = |file: &&PathBuf| !objects.contains(&dir.join(files::name(file)));
    files::list(&scratch.dir).iter().filter(is_new).try_for_each(|made| copy(made, dir))?;
    Ok(outcome)
}

impl Scratch {
    pub fn new(machine: &Machine, parent: &Path) -> Result<Scratch> {
        // An interrupted run leaves its own behind, and its compilers may still be writing there.
        files::matching(parent, "scratch-*").iter().for_each(|old| drop(fs::remove_dir_all(old)));
        let (host, name) =
            (machine.host.os, format!("scratch-{}", digest::short(&(parent, std::process::id(), SystemTime::now()))));
        let places = [parent.to_owned(), std::env::temp_dir()];
        let dir =
            places.iter().map(|place| place.join(&name)).find(|dir| is_reachable(host, dir)).ok_or_else(|| {
                let variable = if host == Os::Windows { "TMP" } else { "TMPDIR" };
                Finding::fault(
                    Code::BadPath,
                    format!("the compiler can write to neither of {}", text::join_paths(&places)),
                )
                .why("each path is too long for it, or has a character that it cannot take")
                .fix(format!("set {variable} to a folder with a short and plain path"))
            })?;
        fs::create_dir(&dir).map_err(|error| Finding::unwritable(&dir, &error))?;
        Ok(Scratch { dir, host })
    }

    /// nvcc makes files of its own among the temporary ones, which it may be unable to reach.
    pub fn lend_to(&self, command: &mut Command) {
        if self.host == Os::Windows && !is_reachable(self.host, &std::env::temp_dir()) {
            command.env("TMP", &self.dir).env("TEMP", &self.dir);
        }
    }

    /// nvcc's arguments, with folders, defines and objects moved into files if Windows would find the command too long.
    pub fn shortened(&self, index: usize, args: &[String]) -> Result<Vec<String>> {
        let size =
            |args: &[String]| args.iter().map(|own| own.len() + own.matches(['"', '\\']).count() + 3).sum::<usize>();
        if self.host != Os::Windows || size(args) <= MAX_COMMAND {
            return Ok(args.to_vec());
        }
        // No spelling gets a quote through such a file.
        let fits = |flag: &Flag<'_>| match flag.words {
            [word] if word.contains('"') || word.ends_with('\\') => false,
            [word] => {
                (word.len() > 2 && ["-I", "-D", "-Xcompiler="].iter().any(|own| word.starts_with(own)))
                    || (word.ends_with(".o") && !word.starts_with('-'))
            }
            _ => false,
        };
        let mut short = Vec::new();
        for (number, run) in flag::parse(args).chunk_by(|a, b| fits(a) == fits(b)).enumerate() {
            let words = Vec::from_iter(run.iter().flat_map(|flag| flag.words).cloned());
            let file = self.file(index, &format!("{number}.options"));
            let option = format!("--options-file=\"{}\"", file.display());
            if !fits(&run[0]) || size(&words) < option.len() {
                short.extend(words);
                continue;
            }
            let lines = String::from_iter(words.iter().map(|word| format!("\"{word}\"\r\n")));
            fs::write(&file, Encoding::Local.encode(&lines).unwrap_or_default())
                .map_err(|error| Finding::unwritable(&file, &error))?;
            short.push(option);
        }
        if size(&short) > MAX_COMMAND {
            return Err(Finding::fault(Code::BadValue, "the compiler's command is longer than Windows allows")
                .why(format!("{} of its arguments cannot go into a file, as they need quotes", short.len()))
                .fix("put the defines in a header, and pass that with .flags([\"-include\", \"that.h\"])"));
        }
        Ok(short)
    }

    pub fn file(&self, index: usize, extension: &str) -> PathBuf {
        self.dir.join(format!("{index}.{extension}"))
    }

    /// The source under a name that the shell leaves alone: its own, its path in the package, or a file that includes it.
    pub fn source(&self, index: usize, source: &Path, package: &Path) -> Result<PathBuf> {
        let full = package.join(source);
        let path = path_text(&full)?;
        if self.host == Os::Windows {
            require_reachable(&full)?;
        }
        let within = Path::new(".").join(source.strip_prefix(package).unwrap_or(source));
        if let Some(safe) = [source, &within].into_iter().find(|path| is_shell_safe(self.host, path)) {
            return Ok(safe.to_owned());
        }
        if path.contains('"') {
            let what = format!("{path:?} has a double quote in it, which nvcc cannot take");
            return Err(Finding::fault(Code::BadPath, what).fix("rename it"));
        }
        let wrapper = self.file(index, &source.extension().unwrap_or_default().to_string_lossy());
        let text = Encoding::Local.encode(&format!("#include \"{path}\"\n")).unwrap_or_default();
        fs::write(&wrapper, text).map_err(|error| Finding::unwritable(&wrapper, &error))?;
        Ok(wrapper)
    }

    /// What the compiler says that it read, as it spells it. It ran in `package`.
    pub fn files_read(&self, index: usize, unit: &Unit, package: &Path) -> io::Result<Vec<PathBuf>> {
        let mut read = Vec::new();
        for path in depfile::parse(&files::read_in(unit.encoding, &self.file(index, "d"))?) {
            // clang doubles a dollar sign, and nvcc does not.
            let is_doubled = path.contains("$$") && !package.join(&path).exists();
            read.push(PathBuf::from(if is_doubled { path.replace("$$", "$") } else { path }));
        }
        if self.host == Os::Windows {
            // The first is the source, which nvcc spells in its own encoding. The others have `/` and `..` in them.
            read = read.iter().skip(1).map(|path| files::tidy(path)).collect();
        }
        read.retain(|path| !path.starts_with(&self.dir));
        Ok(read)
    }
}

fn require_reachable(source: &Path) -> Result<()> {
    if length(source) > MAX_PATH {
        return Err(Finding::fault(Code::BadPath, format!("{} is too long a path for the compiler", source.display()))
            .why(format!("it has {} characters, and the limit is {MAX_PATH}", length(source)))
            .fix("move it or the package to a shorter path, or give a folder above it a drive letter with `subst`"));
    }
    quoting::require_whole(&source.to_string_lossy())
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.dir);
    }
}
