//! Where a compiler writes, under names that survive its shell.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use super::cache::depfile;
use crate::base::{Code, Finding, Os, Result, digest, files};
use crate::context::Machine;
use crate::plan::path_text;

/// A folder for files in the making, which is removed whatever happens.
pub(super) struct Scratch {
    dir: PathBuf,
    host: Os,
}

/// nvcc and hipcc put file names in a shell command inside double quotes.
fn is_shell_safe(host: Os, path: &Path) -> bool {
    host == Os::Windows || !path.to_string_lossy().contains(['$', '`', '"', '\\'])
}

impl Scratch {
    pub fn new(machine: &Machine, parent: &Path) -> Result<Scratch> {
        // An interrupted run leaves its own behind, and its compilers may still be writing there.
        files::matching(parent, "scratch-*").iter().for_each(|old| drop(fs::remove_dir_all(old)));
        let (host, name) =
            (machine.host.os, format!("scratch-{}", digest::short(&(parent, std::process::id(), SystemTime::now()))));
        let dir = if is_shell_safe(host, parent) { parent.join(name) } else { std::env::temp_dir().join(name) };
        fs::create_dir(&dir).map_err(|error| Finding::unwritable(&dir, &error))?;
        Ok(Scratch { dir, host })
    }

    pub fn file(&self, index: usize, extension: &str) -> PathBuf {
        self.dir.join(format!("{index}.{extension}"))
    }

    /// The source under a name that the shell leaves alone: its own, its path in the package, or a file that includes it.
    pub fn source(&self, index: usize, source: &Path, package: &Path) -> Result<PathBuf> {
        let within = Path::new(".").join(source.strip_prefix(package).unwrap_or(source));
        if let Some(safe) = [source, &within].into_iter().find(|path| is_shell_safe(self.host, path)) {
            return Ok(safe.to_owned());
        }
        let full = package.join(source);
        let path = path_text(&full)?;
        if path.contains('"') {
            let what = format!("{path:?} has a double quote in it, which nvcc cannot take");
            return Err(Finding::fault(Code::BadPath, what).fix("rename it"));
        }
        let wrapper = self.file(index, &source.extension().unwrap_or_default().to_string_lossy());
        fs::write(&wrapper, format!("#include \"{path}\"\n")).map_err(|error| Finding::unwritable(&wrapper, &error))?;
        Ok(wrapper)
    }

    /// What the compiler says that it read, as it spells it. It ran in `package`.
    pub fn files_read(&self, index: usize, package: &Path) -> io::Result<Vec<PathBuf>> {
        let mut read = Vec::new();
        for path in depfile::parse(&files::read_text(&self.file(index, "d"))?) {
            // clang doubles a dollar sign, and nvcc does not.
            let is_doubled = path.contains("$$") && !package.join(&path).exists();
            read.push(PathBuf::from(if is_doubled { path.replace("$$", "$") } else { path }));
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
