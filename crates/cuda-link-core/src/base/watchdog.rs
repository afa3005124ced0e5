//! Ends this process's compilers if it is killed while they run.
//!
//! No code of ours runs after `SIGKILL`, so on Linux a shell waits for our end and does it. On Windows each child's job
//! object does the same, and there is nothing to start.

use std::process::{Child, Command, Stdio};

/// Its input ends when we do. `$1` matches the variable that marks our tools and their descendants.
/// A daemon, such as sccache's server, has a session of its own and is spared.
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

/// Stands guard until it is dropped.
pub struct Watchdog(Option<Child>);

impl Watchdog {
    pub fn start() -> Watchdog {
        if !cfg!(target_os = "linux") {
            return Watchdog(None);
        }
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", SCRIPT, "cuda-link-watchdog"])
            .arg(format!("{MARK}={}", mark_prefix()));
        shell.env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin");
        Watchdog(
            shell
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .ok(),
        )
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

/// A variable with a value of its own for each tool. Its descendants inherit it, even those that outlive their parent.
pub(super) const MARK: &str = "__CUDA_LINK_TOOL";

/// How the marks of this process's tools start.
pub(super) fn mark_prefix() -> String {
    format!("{}-", std::process::id())
}
