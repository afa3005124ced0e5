//! Kills this process's compilers if this process is killed while they run.
//!
//! A process cannot handle `SIGKILL`, so on Linux a shell waits for this process to exit and then
//! kills them. On Windows each child's job object does the same, so no watchdog is needed.

use std::process::{Child, Command, Stdio};

/// Waits until its stdin closes, which happens when this process exits. Then kills every process of
/// our session whose environment has an entry that starts with `$1`. A daemon, such as sccache's
/// server, has its own session and stays.
const SCRIPT: &str = r#"
session() { read -r stat <"$1/stat" && set -- ${stat##*) } && echo "$4"; }
read -r _
ours=$(session /proc/$$)
for signal in TERM KILL KILL; do
    for environ in $(grep -lsz "^$1" /proc/[0-9]*/environ); do
        process=${environ%/*}
        [ "$(session "$process")" != "$ours" ] || kill -s "$signal" "${process##*/}"
    done
    sleep 0.5
done
"#;

/// The shell that runs `SCRIPT`. Dropping it stops the shell, and kills nothing else.
pub struct Watchdog(Option<Child>);

impl Watchdog {
    pub fn start() -> Watchdog {
        if !cfg!(target_os = "linux") {
            return Watchdog(None);
        }
        let shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "cuda-link-watchdog"])
            .arg(format!("{MARK}={}", mark_prefix()))
            .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Watchdog(shell.ok())
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some(shell) = &mut self.0 {
            let _ = shell.kill();
            let _ = shell.wait();
        }
    }
}

/// A variable that is set to a unique value for each child. All descendants inherit it, so it also
/// identifies those whose parent has exited.
pub(super) const MARK: &str = "__CUDA_LINK_TOOL";

/// Returns the start of [`MARK`]'s value in every child of this process.
pub(super) fn mark_prefix() -> String {
    format!("{}-", std::process::id())
}
