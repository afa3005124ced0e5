//! Puts DLLs and their data beside the programs, since Windows has no rpath.
//!
//! Each staged file has a stamp: an empty file in `.cuda-link`, named after the staged file's name,
//! size and time. A file without a stamp is the user's, and is never replaced. The stamp is written
//! before the file appears, so parallel builds need no lock.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::base::{Code, Finding, Result, files};
use crate::context::Journal;

const STAMP_DIR: &str = ".cuda-link";

/// Stages each DLL in each folder.
pub(super) fn dlls(journal: &Journal, dlls: &[PathBuf], program_dirs: &[PathBuf]) -> Result<()> {
    if dlls.is_empty() {
        return Ok(());
    }
    for dll in dlls {
        // After one copy across volumes, the other folders can hard-link to that copy.
        let mut sources = vec![files::real(dll)];
        for dir in program_dirs {
            let staged = dir.join(files::name(dll));
            let is_ours = stage(&sources, &staged).map_err(Finding::writing(&staged))?;
            journal.watch(&staged);
            if is_ours {
                sources.push(staged);
            } else {
                journal.warn(in_the_way(&staged, dll));
            }
        }
    }
    for dir in program_dirs {
        for retired in files::matching(&dir.join(STAMP_DIR), "*.retired") {
            // This fails while a program has the DLL loaded. A later build tries again.
            let _ = fs::remove_file(retired);
        }
    }
    Ok(())
}

/// Stages files and whole folders. A folder may have thousands of files, so it gets at most one
/// warning.
pub(super) fn data(journal: &Journal, sources: &[PathBuf], program_dirs: &[PathBuf]) -> Result<()> {
    for source in sources {
        journal.watch(source);
        if let Some(foreign) = stage_tree(source, program_dirs)? {
            journal.warn(in_the_way(&foreign, source));
        }
    }
    Ok(())
}

/// Returns one of the user's files that were in the way, if there were any.
fn stage_tree(source: &Path, dirs: &[PathBuf]) -> Result<Option<PathBuf>> {
    let places = Vec::from_iter(dirs.iter().map(|dir| dir.join(files::name(source))));
    let mut foreign = None;
    if source.is_dir() {
        for entry in files::list(source) {
            foreign = foreign.or(stage_tree(&entry, &places)?);
        }
        return Ok(foreign);
    }
    let mut copies = vec![files::real(source)];
    for place in places {
        if stage(&copies, &place).map_err(Finding::writing(&place))? {
            copies.push(place);
        } else {
            foreign = Some(place);
        }
    }
    Ok(foreign)
}

fn in_the_way(foreign: &Path, source: &Path) -> Finding {
    let (foreign, source) = (foreign.display(), source.display());
    let what = format!("{foreign} was not put there by cuda-link, and stays");
    let why = format!("programs in that folder load it in place of {source}");
    Finding::warning(Code::ForeignDll, what)
        .why(why)
        .fix("delete it, or set CUDA_LINK_STAGE_DLLS=0 if you manage the DLLs yourself")
}

/// Makes `staged` a hard link to, or a copy of, the first of `sources`. The others are copies of
/// that file. Returns `false` if a file of the user's is in the way.
fn stage(sources: &[PathBuf], staged: &Path) -> io::Result<bool> {
    let name = files::name(staged);
    let stamp_dir = files::parent(staged).join(STAMP_DIR);
    let stamp_for = |file: &Path| Some(stamp_dir.join(format!("{name}.{}", files::stamp(file)?)));
    let is_current = || files::stamp(staged) == files::stamp(&sources[0]);
    if staged.symlink_metadata().is_ok() {
        if is_current() {
            // Overwriting a source in place changes its hard link too, which then needs a new
            // stamp.
            let any_stamp = format!("{}.*", glob::Pattern::escape(&name));
            if let Some(stamp) = stamp_for(staged)
                && !stamp.exists()
                && files::has_match(&stamp_dir, &any_stamp)
            {
                File::create(stamp)?;
            }
            return Ok(true);
        }
        if !stamp_for(staged).is_some_and(|stamp| stamp.exists()) {
            return Ok(false);
        }
    }
    fs::create_dir_all(&stamp_dir)?;
    let result = link_or_copy(sources, &stamp_dir).and_then(|partial| {
        File::create(stamp_for(&partial).ok_or(io::ErrorKind::NotFound)?)?;
        replace(partial, staged)
    });
    match result {
        Err(error) if !is_current() => Err(error),
        // After an error, a parallel build may have staged the same file.
        _ => Ok(true),
    }
}

/// Makes a temporary file in `dir`: a hard link to one of `sources`, or else a copy of the first.
fn link_or_copy(sources: &[PathBuf], dir: &Path) -> io::Result<TempPath> {
    let builder = tempfile::Builder::new();
    for source in sources {
        if let Ok(link) = builder.make_in(dir, |path| fs::hard_link(source, path)) {
            return Ok(link.into_temp_path());
        }
    }
    let mut source = files::open(&sources[0])?;
    let mut copy = builder.make_in(dir, |path| File::create_new(path))?;
    io::copy(&mut source, copy.as_file_mut())?;
    let modified = source.metadata()?.modified()?;
    copy.as_file().set_modified(modified)?;
    Ok(copy.into_temp_path())
}

/// Renames `partial` to `staged`. If both are hard links to one file the rename does nothing, and
/// dropping `partial` removes that name.
fn replace(partial: TempPath, staged: &Path) -> io::Result<()> {
    if fs::rename(&partial, staged).is_ok() {
        return Ok(());
    }
    // A DLL that a running program has loaded cannot be replaced, but it can be moved aside.
    fs::rename(staged, partial.with_extension("retired"))?;
    fs::rename(&partial, staged)
}
