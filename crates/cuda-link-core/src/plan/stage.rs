//! Puts DLLs beside the programs, since Windows has no rpath.
//!
//! Each staged file has an empty receipt, named after its size and time, which is written before the file appears.
//! So there is no lock to wait for and no list to corrupt, and a file without a receipt is somebody else's.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::base::{Code, Finding, Result, files};
use crate::context::Journal;

const RECEIPTS: &str = ".cuda-link";

pub(super) fn dlls(journal: &Journal, dlls: &[PathBuf], program_dirs: &[PathBuf]) -> Result<()> {
    for dll in dlls {
        // After one copy across volumes, the other folders can link to that copy.
        let mut sources = vec![files::real(dll)];
        for dir in program_dirs {
            let staged = dir.join(files::name(dll));
            let is_ours =
                stage(&sources, &staged).map_err(|error| Finding::unwritable(&staged, &error))?;
            journal.watch(&staged);
            if is_ours {
                sources.push(staged);
            } else {
                journal.warn(in_the_way(&staged, dll));
            }
        }
    }
    for dir in program_dirs.iter().filter(|_| !dlls.is_empty()) {
        for retired in files::matching(&dir.join(RECEIPTS), "*.retired") {
            // One that is still loaded goes at a later build.
            let _ = fs::remove_file(retired);
        }
    }
    Ok(())
}

/// Files and whole folders. A folder may have thousands of files, so it gets one warning at most.
pub(super) fn data(journal: &Journal, sources: &[PathBuf], program_dirs: &[PathBuf]) -> Result<()> {
    for source in sources {
        journal.watch(source);
        if let Some(foreign) = stage_tree(source, program_dirs)? {
            journal.warn(in_the_way(&foreign, source));
        }
    }
    Ok(())
}

/// Returns one of the files that are somebody else's, if any.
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
        if stage(&copies, &place).map_err(|error| Finding::unwritable(&place, &error))? {
            copies.push(place);
        } else {
            foreign = Some(place);
        }
    }
    Ok(foreign)
}

fn in_the_way(foreign: &Path, source: &Path) -> Finding {
    Finding::warning(
        Code::ForeignDll,
        format!(
            "{} was not put there by cuda-link, and stays",
            foreign.display()
        ),
    )
    .why(format!(
        "programs in that folder load it in place of {}",
        source.display()
    ))
    .fix("delete it, or set CUDA_LINK_STAGE_DLLS=0 if you manage the DLLs yourself")
}

/// Returns false if somebody else's file is in the way.
fn stage(sources: &[PathBuf], staged: &Path) -> io::Result<bool> {
    let receipts = files::parent(staged).join(RECEIPTS);
    let receipt = |path: &Path| {
        files::stamp(path).map(|stamp| receipts.join(format!("{}.{stamp}", files::name(staged))))
    };
    let is_current = || files::stamp(staged) == files::stamp(&sources[0]);
    let present = staged.symlink_metadata().is_ok();
    if present && is_current() {
        // A source that is overwritten in place changes our link to it too, which then needs a new receipt.
        let was_ours = || {
            !files::matching(
                &receipts,
                &format!("{}.*", glob::Pattern::escape(&files::name(staged))),
            )
            .is_empty()
        };
        receipt(staged)
            .filter(|receipt| !receipt.exists() && was_ours())
            .map(File::create)
            .transpose()?;
        return Ok(true);
    }
    if present && !receipt(staged).is_some_and(|receipt| receipt.exists()) {
        return Ok(false);
    }
    fs::create_dir_all(&receipts)?;
    let partial = files::temporary(&receipts.join(files::name(staged)));
    let result = link_or_copy(sources, &partial).and_then(|()| {
        File::create(receipt(&partial).ok_or(io::ErrorKind::NotFound)?)?;
        // A DLL that a running program has loaded cannot be replaced, but it can be moved aside.
        fs::rename(&partial, staged).or_else(|_| {
            fs::rename(staged, partial.with_extension("retired"))?;
            fs::rename(&partial, staged)
        })
    });
    // Renaming onto another link to the same file, as a parallel build may have made, leaves both names.
    let _ = fs::remove_file(&partial);
    result
        .map(|()| true)
        .or_else(|error| if is_current() { Ok(true) } else { Err(error) })
}

fn link_or_copy(sources: &[PathBuf], partial: &Path) -> io::Result<()> {
    // What an interrupted run left may be a link to the user's own file, which copying would overwrite.
    let _ = fs::remove_file(partial);
    if sources
        .iter()
        .any(|source| fs::hard_link(source, partial).is_ok())
    {
        return Ok(());
    }
    let (mut source, mut copy) = (files::open(&sources[0])?, File::create_new(partial)?);
    io::copy(&mut source, &mut copy)?;
    copy.set_modified(source.metadata()?.modified()?)
}
