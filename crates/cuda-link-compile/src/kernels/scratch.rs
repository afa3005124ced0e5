//! Where a compiler writes, under names that survive its shell.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{fs, io};

use cuda_link_core::base::{Code, Encoding, Finding, Os, Result, digest, files, text};
use cuda_link_core::context::Machine;
use cuda_link_core::discover::cuda::temporary;
use cuda_link_core::plan::path_text;

use super::cache::depfile;
use super::reach::{is_reachable, is_shell_safe, require_reachable};
use super::toolchain::{Unit, quoting};

/// A folder for files in the making, which is removed whatever happens.
pub(super) struct Scratch {
    dir: PathBuf,
    pub host: Os,
    /// nvcc cannot use the usual temporary folder, so this one stands in.
    is_lent: bool,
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
        files::patiently(|| fs::copy(file, &copy).map(drop))
            .map_err(|error| Finding::unwritable(&copy, &error))
    };
    objects
        .iter()
        .try_for_each(|object| copy(object, &scratch.dir))?;
    let outcome = make(&scratch.dir, &scratch)?;
    let is_new = |file: &&PathBuf| !objects.contains(&dir.join(files::name(file)));
    files::list(&scratch.dir)
        .iter()
        .filter(is_new)
        .try_for_each(|made| copy(made, dir))?;
    Ok(outcome)
}

impl Scratch {
    pub fn new(machine: &Machine, parent: &Path) -> Result<Scratch> {
        // An interrupted run leaves its own behind, and its compilers may still be writing there.
        files::matching(parent, "scratch-*")
            .iter()
            .for_each(|old| drop(fs::remove_dir_all(old)));
        let (host, name) = (
            machine.host.os,
            format!(
                "scratch-{}",
                digest::short(&(parent, std::process::id(), SystemTime::now()))
            ),
        );
        let usual = std::env::temp_dir();
        let is_lent =
            host == Os::Windows && !(is_reachable(host, &usual) && temporary::suits(host, &usual));
        let places = Vec::from_iter(
            [parent.to_owned(), usual]
                .into_iter()
                .chain(temporary::of_windows(machine)),
        );
        let serves =
            |dir: &PathBuf| is_reachable(host, dir) && (!is_lent || temporary::suits(host, dir));
        let dir = places
            .iter()
            .map(|place| place.join(&name))
            .find(serves)
            .ok_or_else(|| {
                let variable = if host == Os::Windows { "TMP" } else { "TMPDIR" };
                Finding::fault(
                    Code::BadPath,
                    format!(
                        "the compiler can write to none of {}",
                        text::join_paths(&places)
                    ),
                )
                .why("each path is too long for it, or has a character that it cannot take")
                .fix(format!(
                    "set {variable} to a folder with a short and plain path"
                ))
            })?;
        fs::create_dir(&dir).map_err(|error| Finding::unwritable(&dir, &error))?;
        Ok(Scratch { dir, host, is_lent })
    }

    /// Gives nvcc a temporary folder that it can use. A server that a compiler cache starts keeps the one that
    /// it is given, so with a launcher it is the folder above, which stays.
    pub fn lend_to(&self, command: &mut Command, has_launcher: bool) {
        if self.is_lent {
            let dir = if has_launcher {
                files::parent(&self.dir)
            } else {
                &self.dir
            };
            command.envs(temporary::VARIABLES.map(|name| (name, dir)));
        } else if self.host != Os::Windows
            && !has_launcher
            && quoting::is_plain(&self.dir.to_string_lossy())
        {
            // The usual one is often small, and a compiler that is killed would leave its files there.
            command.env("TMPDIR", &self.dir);
        }
    }

    pub fn file(&self, index: usize, extension: &str) -> PathBuf {
        self.dir.join(format!("{index}.{extension}"))
    }

    /// Writes a file for the compiler to read.
    pub fn write(&self, index: usize, extension: &str, text: &str) -> Result<PathBuf> {
        let file = self.file(index, extension);
        let bytes = Encoding::Local
            .encode(text)
            .ok_or_else(|| io::Error::other("the code page lacks a character"));
        bytes
            .and_then(|bytes| fs::write(&file, bytes))
            .map_err(|error| Finding::unwritable(&file, &error))?;
        Ok(file)
    }

    /// The source under a name that the shell leaves alone: its own, its path in the package, or a file that includes it.
    pub fn source(&self, index: usize, source: &Path, package: &Path) -> Result<PathBuf> {
        let full = package.join(source);
        let path = path_text(&full)?;
        if self.host == Os::Windows {
            require_reachable(&full)?;
        }
        let within = Path::new(".").join(source.strip_prefix(package).unwrap_or(source));
        if let Some(safe) = [source, &within]
            .into_iter()
            .find(|path| is_shell_safe(self.host, path))
        {
            return Ok(safe.to_owned());
        }
        if path.contains('"') {
            let what = format!("{path:?} has a double quote in it, which nvcc cannot take");
            return Err(Finding::fault(Code::BadPath, what).fix("rename it"));
        }
        self.write(
            index,
            &source.extension().unwrap_or_default().to_string_lossy(),
            &format!("#include \"{path}\"\n"),
        )
    }

    /// What the compiler says that it read, as it spells it. It ran in `package`.
    pub fn files_read(
        &self,
        index: usize,
        unit: &Unit,
        package: &Path,
    ) -> io::Result<Vec<PathBuf>> {
        let mut read = Vec::new();
        for path in depfile::parse(&files::read_in(unit.encoding, &self.file(index, "d"))?) {
            // clang doubles a dollar sign, and nvcc does not.
            let is_doubled = path.contains("$$") && !package.join(&path).exists();
            read.push(PathBuf::from(if is_doubled {
                path.replace("$$", "$")
            } else {
                path
            }));
        }
        if self.host == Os::Windows {
            // The first is the source, which nvcc spells in its own encoding. The others have `/` and `..` in them.
            read = read.iter().skip(1).map(|path| files::tidy(path)).collect();
        }
        read.retain(|path| !path.starts_with(&self.dir));
        Ok(read)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.dir);
    }
}
