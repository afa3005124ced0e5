//! Where a compiler writes, under names that survive its shell.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use super::cache::depfile;
use crate::base::{Code, Finding, Os, Result, digest, files};
use crate::context::Machine;
use crate::plan::path_text;

/// nvcc and hipcc put file names in a shell command inside double quotes.
fn is_shell_safe(machine: &Machine, path: &Path) -> bool {
    machine.host.os == Os::Windows || !path.to_string_lossy().contains(['$', '`', '"', '\\'])
}

/// A folder for files in the making, which is removed whatever happens.
pub(super) struct Scratch(PathBuf);

impl Scratch {
    pub fn new(machine: &Machine, dir: &Path) -> Result<Scratch> {
        // An interrupted run leaves its own behind, and its compilers may still be writing there.
        files::matching(dir, "scratch-*").iter().for_each(|old| drop(fs::remove_dir_all(old)));
        let name = format!("scratch-{}", digest::short(&(dir, std::process::id(), SystemTime::now())));
        let scratch = if is_shell_safe(machine, dir) { dir.join(name) } else { std::env::temp_dir().join(name) };
        let made = fs::create_dir_all(dir).and_then(|()| fs::create_dir(&scratch));
        made.map_err(|error| Finding::unwritable(&scratch, &error))?;
        Ok(Scratch(scratch))
    }

    pub fn file(&self, index: usize, extension: &str) -> PathBuf {
        self.0.join(format!("{index}.{extension}"))
    }

    /// The source under a name that the shell leaves alone: its path within the package, or a file that includes it.
    pub fn source(&self, machine: &Machine, index: usize, source: &Path) -> Result<PathBuf> {
        let within = Path::new(".").join(source.strip_prefix(&machine.package_dir).unwrap_or(source));
        if let Some(safe) = [source, &within].into_iter().find(|path| is_shell_safe(machine, path)) {
            return Ok(safe.to_owned());
        }
        let path = path_text(source)?;
        if path.contains('"') {
            let what = format!("{path:?} has a double quote in it, which nvcc cannot take");
            return Err(Finding::fault(Code::BadPath, what).fix("rename it"));
        }
        let wrapper = self.file(index, &source.extension().unwrap_or_default().to_string_lossy());
        fs::write(&wrapper, format!("#include \"{path}\"\n")).map_err(|error| Finding::unwritable(&wrapper, &error))?;
        Ok(wrapper)
    }

    /// What the compiler says that it read.
    pub fn inputs(&self, machine: &Machine, index: usize) -> io::Result<Vec<String>> {
        let package = &machine.package_dir;
        let mut listed = depfile::parse(&files::read_text(&self.file(index, "d"))?);
        for path in &mut listed {
            if !Path::new(path).has_root() {
                *path = package.join(&path).to_string_lossy().into_owned();
            }
            // clang doubles a dollar sign, and nvcc does not.
            if path.contains("$$") && !Path::new(path).exists() {
                *path = path.replace("$$", "$");
            }
        }
        let own = self.0.to_string_lossy();
        listed.retain(|path| !path.starts_with(&*own));
        Ok(listed)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
