//! A folder for a compiler to write in, under names that survive its shell.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use cuda_link_core::base::{Code, Encoding, Finding, Os, Result, files, text};
use cuda_link_core::discover::cuda::temporary;
use cuda_link_core::plan::path_text;
use tempfile::TempDir;

use super::{path_limits, quoting};

/// The name of each scratch folder starts with this.
pub const PREFIX: &str = "scratch-";

/// It is removed when it is dropped.
pub struct Scratch {
    dir: TempDir,
    pub(super) host: Os,
    /// nvcc.exe cannot use the usual temporary folder, and has to use this one.
    replaces_temp_dir: bool,
}

impl Scratch {
    /// Makes it in `parent` if the compiler can work there, else in the temporary folder or
    /// `fallback`.
    pub fn new(host: Os, parent: &Path, fallback: Option<&Path>) -> Result<Scratch> {
        let temp_dir = std::env::temp_dir();
        let is_reachable =
            |dir: &Path| path_limits::is_reachable(host, &dir.join("scratch-123456"));
        let suits_as_temp_dir = |dir: &Path| is_reachable(dir) && temporary::suits(host, dir);
        let replaces_temp_dir = host == Os::Windows && !suits_as_temp_dir(&temp_dir);

        let places = Vec::from_iter([parent, &temp_dir].into_iter().chain(fallback));
        let suits = |dir: &&&Path| {
            if replaces_temp_dir {
                suits_as_temp_dir(dir)
            } else {
                is_reachable(dir)
            }
        };
        let Some(place) = places.iter().find(suits) else {
            let variable = if host == Os::Windows { "TMP" } else { "TMPDIR" };
            let what = format!(
                "the compiler can write to none of {}",
                text::join_paths(&places)
            );
            return Err(Finding::fault(Code::BadPath, what)
                .why("each path is too long for it, or has a character that it cannot take")
                .fix(format!(
                    "set {variable} to a folder with a short and plain path"
                )));
        };
        let dir = TempDir::with_prefix_in(PREFIX, place)
            .map_err(|error| Finding::unwritable(place, &error))?;
        Ok(Scratch {
            dir,
            host,
            replaces_temp_dir,
        })
    }

    /// Runs `make` in `dir`, which has the `objects`. If Windows' tools cannot work there, it runs
    /// in this folder on copies, and what it makes is copied back.
    pub fn run_among<T>(
        &self,
        dir: &Path,
        objects: &[PathBuf],
        make: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<T> {
        if self.host != Os::Windows || path_limits::is_reachable(self.host, dir) {
            return make(dir);
        }
        for object in objects {
            copy_into(object, self.dir.path())?;
        }
        let value = make(self.dir.path())?;
        for file in files::list(self.dir.path()) {
            if !objects.contains(&dir.join(files::name(&file))) {
                copy_into(&file, dir)?;
            }
        }
        Ok(value)
    }

    /// Has the compiler keep its temporary files here.
    pub fn set_temp_dir(&self, command: &mut Command, has_launcher: bool) {
        let dir = self.dir.path();
        if self.replaces_temp_dir {
            // A launcher may start a server, which goes on using that folder after this one is
            // gone.
            let lasting = if has_launcher {
                files::parent(dir)
            } else {
                dir
            };
            command.envs(temporary::VARIABLES.map(|name| (name, lasting)));
        } else if self.host != Os::Windows
            && !has_launcher
            && quoting::is_plain(&dir.to_string_lossy())
        {
            // The usual one is often small, and a compiler that is killed would leave its files
            // there.
            command.env("TMPDIR", dir);
        }
    }

    pub(super) fn contains(&self, path: &Path) -> bool {
        path.starts_with(self.dir.path())
    }

    pub(super) fn file(&self, extension: &str) -> PathBuf {
        self.dir.path().join(format!("unit.{extension}"))
    }

    /// Writes a file for the compiler to read.
    pub(super) fn write(&self, extension: &str, text: &str) -> Result<PathBuf> {
        let file = self.file(extension);
        let bytes = Encoding::Local
            .encode(text)
            .ok_or_else(|| io::Error::other("the code page lacks a character"));
        bytes
            .and_then(|bytes| fs::write(&file, bytes))
            .map_err(|error| Finding::unwritable(&file, &error))?;
        Ok(file)
    }

    /// A name for the source that the compiler's shell leaves alone: its own, its path from
    /// `working_dir`, or that of a file which includes it.
    pub(super) fn safe_source(&self, source: &Path, working_dir: &Path) -> Result<PathBuf> {
        let full = working_dir.join(source);
        let path = path_text(&full)?;
        if self.host == Os::Windows {
            path_limits::require_reachable(&full)?;
        }
        let relative = Path::new(".").join(source.strip_prefix(working_dir).unwrap_or(source));
        if let Some(safe) = [source, &relative]
            .into_iter()
            .find(|path| quoting::is_shell_safe(self.host, path))
        {
            return Ok(safe.to_owned());
        }
        if path.contains('"') {
            let what = format!("{path:?} has a double quote in it, which nvcc cannot take");
            return Err(Finding::fault(Code::BadPath, what).fix("rename it"));
        }
        let extension = source.extension().unwrap_or_default().to_string_lossy();
        self.write(&extension, &format!("#include \"{path}\"\n"))
    }
}

fn copy_into(file: &Path, dir: &Path) -> Result<()> {
    let copy = dir.join(files::name(file));
    files::retry_while_locked(|| fs::copy(file, &copy).map(drop))
        .map_err(|error| Finding::unwritable(&copy, &error))
}
