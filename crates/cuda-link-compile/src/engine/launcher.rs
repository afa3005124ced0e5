//! Another compiler cache, such as sccache or ccache, which is asked when ours misses.
//!
//! sccache keys each of nvcc's steps on the full paths of the source and the toolkit, so it would
//! never serve another checkout. So it is also used as a plain store for whole results. It is shown
//! a compiler whose preprocessed text is our key, and whose object is our entry. Without an entry
//! to hand over that compiler fails, and sccache does not cache a failure.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bstr::ByteSlice;
use cuda_link_core::base::process::{self, Finished};
use cuda_link_core::base::{Code, Finding, files};

use super::cache::{Report, read_line};
use super::compiler::{Action, Compiler};
use super::policy::Policy;
use super::scratch::Scratch;

const STATUS_TIMEOUT: Duration = Duration::from_secs(30);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(300);

/// sccache hashes this text, so a change to it starts afresh. The last case answers its question
/// about the compiler.
const FAKE_COMPILER: &str = r#"#!/bin/sh
case " $* " in
*" -c "*) command -p cp "$CUDA_LINK_OUTGOING" "$CUDA_LINK_INCOMING" ;;
*" key.c "*) echo "$CUDA_LINK_KEY" ;;
*) printf 'compiler_id=gcc\ncompiler_version="cuda-link 2"\n' ;;
esac
"#;

pub(super) struct Launcher {
    pub program: PathBuf,
    /// Only for sccache on Unix.
    pub store: Option<SccacheStore>,
    /// Whether a compile that misses is to run through it.
    pub runs_compiler: bool,
    has_failed: AtomicBool,
}

impl Launcher {
    pub fn new(compiler: &Compiler, policy: &Policy) -> Option<Launcher> {
        let program = policy.launcher.clone()?;
        let store = if is_sccache(&program) {
            SccacheStore::new(&program, &policy.work_dir).ok()
        } else {
            None
        };
        // nvcc takes almost twice as long through sccache, which pays only with other machines to
        // use.
        let runs_compiler =
            store.is_none() || policy.forces_launcher || has_workers(compiler, &program);
        Some(Launcher {
            program,
            store,
            runs_compiler,
            has_failed: AtomicBool::new(false),
        })
    }

    pub fn serves(&self, action: Action) -> bool {
        // ccache caches only objects.
        let can_cache = action == Action::Object || is_sccache(&self.program);
        can_cache && !self.has_failed.load(Ordering::Relaxed)
    }

    /// If the launcher itself has failed, and not the compiler behind it, this turns it off and
    /// returns a warning.
    pub fn check(&self, outcome: &io::Result<Finished<Vec<u8>>>) -> Option<Finding> {
        let name = files::name(&self.program.with_extension(""));
        let why = match outcome {
            Ok(output)
                if !output.status.success() && output.stderr.contains_str(format!("{name}: ")) =>
            {
                output.stderr.to_str_lossy().into_owned()
            }
            Ok(_) => return None,
            // The compiler behind it has hung, or has printed without end.
            Err(error)
                if matches!(error.kind(), io::ErrorKind::Other | io::ErrorKind::TimedOut) =>
            {
                return None;
            }
            Err(error) => error.to_string(),
        };
        self.has_failed.store(true, Ordering::Relaxed);
        let what = format!("{name} failed, so kernels are compiled without it");
        let warning = Finding::warning(Code::CompilerWarning, what);
        Some(
            warning
                .why(why)
                .fix("check its settings, and that its server can be reached"),
        )
    }
}

fn is_sccache(program: &Path) -> bool {
    program.file_stem().is_some_and(|stem| stem == "sccache")
}

/// Whether sccache-dist is set up.
fn has_workers(compiler: &Compiler, sccache: &Path) -> bool {
    let status = process::run_ok(
        compiler.command(sccache).arg("--dist-status"),
        STATUS_TIMEOUT,
    );
    status.is_ok_and(|status| status.stdout.contains("SchedulerStatus"))
}

pub(super) struct SccacheStore {
    sccache: PathBuf,
    fake_compiler: PathBuf,
}

impl SccacheStore {
    /// Fails on Windows, or if `dir` is not writable.
    fn new(sccache: &Path, dir: &Path) -> io::Result<SccacheStore> {
        if !cfg!(unix) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let fake_compiler = dir.join("sccache-store");
        files::write(&fake_compiler, FAKE_COMPILER.as_bytes())?;
        files::write(&dir.join("key.c"), b"")?;
        #[cfg(unix)]
        std::fs::set_permissions(
            &fake_compiler,
            std::os::unix::fs::PermissionsExt::from_mode(0o755),
        )?;
        Ok(SccacheStore {
            sccache: sccache.to_owned(),
            fake_compiler,
        })
    }

    /// Has sccache write the entry for `key` into the scratch folder, or store the one that is
    /// there.
    pub fn exchange(
        &self,
        compiler: &Compiler,
        scratch: &Scratch,
        key: &str,
    ) -> io::Result<Finished<Vec<u8>>> {
        let mut command = compiler.command(&self.sccache);
        command.current_dir(files::parent(&self.fake_compiler));
        // sccache-dist leaves a verbose compile on this machine.
        command
            .arg(&self.fake_compiler)
            .args(["-v", "-c", "key.c", "-o"])
            .arg(scratch.file("incoming"));
        command.env("CUDA_LINK_OUTGOING", scratch.file("outgoing"));
        command.env("CUDA_LINK_INCOMING", scratch.file("incoming"));
        // Its direct mode would hash the empty key.c in place of the key.
        command
            .env("CUDA_LINK_KEY", key)
            .env("SCCACHE_DIRECT", "false");
        process::run_raw(&mut command, TRANSFER_TIMEOUT)
    }

    /// Reads the entry that [`SccacheStore::exchange`] has brought, and writes its output to
    /// `made`.
    pub fn unpack(&self, scratch: &Scratch, key: &str, made: &Path) -> io::Result<Report> {
        let mut entry = BufReader::new(files::open(&scratch.file("incoming"))?);
        if read_line(&mut entry)? != key {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let report = Report::read(&mut entry)?;
        io::copy(&mut entry, &mut File::create(made)?)?;
        Ok(report)
    }

    /// Writes the entry for [`SccacheStore::exchange`] to store.
    pub fn pack(
        &self,
        scratch: &Scratch,
        key: &str,
        report: &Report,
        output: &Path,
    ) -> io::Result<()> {
        let mut entry = File::create(scratch.file("outgoing"))?;
        writeln!(entry, "{key}")?;
        entry.write_all(&report.to_bytes())?;
        io::copy(&mut files::open(output)?, &mut entry).map(drop)
    }
}
