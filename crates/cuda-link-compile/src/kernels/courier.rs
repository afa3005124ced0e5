//! Carries whole results through sccache, under our own key.
//!
//! sccache keys each of nvcc's steps on the full paths of the source and the toolkit, so it never serves another
//! checkout. Here it is shown a compiler whose preprocessed text is our key, and whose object is a parcel: a result
//! with its notes. Without a parcel to hand over that compiler fails, which sccache does not cache.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_link_core::base::{files, process};
use cuda_link_core::context::{PROBE_TIMEOUT, Tools};

use super::cache::Notes;
use super::scratch::Scratch;

/// sccache hashes this text, so any change to it starts afresh. The last case answers its question about the compiler.
const SCRIPT: &str = r#"#!/bin/sh
case " $* " in
*" -c "*) command -p cp "$CUDA_LINK_OUTGOING" "$CUDA_LINK_INCOMING" ;;
*" key.c "*) echo "$CUDA_LINK_KEY" ;;
*) printf 'compiler_id=gcc\ncompiler_version="cuda-link 1"\n' ;;
esac
"#;

pub(super) struct Courier {
    sccache: PathBuf,
    script: PathBuf,
}

impl Courier {
    /// Nothing where scripts cannot be run, or `dir` cannot be written.
    pub fn new(sccache: &Path, dir: &Path) -> Option<Courier> {
        let script = dir.join("courier");
        files::write(&script, SCRIPT.as_bytes())
            .and(files::write(&dir.join("key.c"), b""))
            .ok()?;
        #[cfg(unix)]
        std::fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .ok()?;
        cfg!(unix).then(|| Courier {
            sccache: sccache.to_owned(),
            script,
        })
    }

    /// Whether sccache-dist is set up.
    pub fn has_workers(&self, tools: &Tools) -> bool {
        let status = process::run_ok(
            tools.command(&self.sccache).arg("--dist-status"),
            PROBE_TIMEOUT,
        );
        status.is_ok_and(|status| status.stdout.contains("SchedulerStatus"))
    }

    /// It succeeds if sccache has a parcel under `key`. `index` names the job's files.
    pub fn command(&self, tools: &Tools, scratch: &Scratch, index: usize, key: &str) -> Command {
        let (mut command, incoming) = (
            tools.command(&self.sccache),
            scratch.file(index, "incoming"),
        );
        // sccache-dist leaves a verbose compile on this machine.
        command
            .arg(&self.script)
            .args(["-v", "-c", "key.c", "-o"])
            .arg(&incoming);
        command
            .env("CUDA_LINK_OUTGOING", scratch.file(index, "outgoing"))
            .env("CUDA_LINK_INCOMING", incoming);
        // Its direct mode would hash the empty key.c in place of the key.
        command
            .env("CUDA_LINK_KEY", key)
            .env("SCCACHE_DIRECT", "false")
            .current_dir(files::parent(&self.script));
        command
    }

    /// Opens the parcel that `command` brought, and writes its result to `object`.
    pub fn unpack(scratch: &Scratch, index: usize, key: &str, object: &Path) -> Option<Notes> {
        let mut parcel = BufReader::new(files::open(&scratch.file(index, "incoming")).ok()?);
        let label = (&mut parcel).lines().next()?.ok()?;
        let notes = Notes::parse(label.strip_prefix(key)?.strip_prefix(' ')?)?;
        File::create(object)
            .and_then(|mut file| io::copy(&mut parcel, &mut file))
            .ok()
            .map(|_| notes)
    }

    /// A failure only costs another machine a compile.
    pub fn send(
        &self,
        tools: &Tools,
        scratch: &Scratch,
        index: usize,
        key: &str,
        object: &Path,
        notes: &Notes,
    ) {
        let send = || {
            let mut parcel = File::create(scratch.file(index, "outgoing"))?;
            writeln!(parcel, "{key} {}", notes.line())?;
            io::copy(&mut files::open(object)?, &mut parcel)?;
            process::run(&mut self.command(tools, scratch, index, key), PROBE_TIMEOUT)
        };
        let _ = send();
    }
}
