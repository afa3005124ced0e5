//! Real sccache servers, which share a real Redis on loopback.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::installs::installed;
use super::{Run, text};

fn program(name: &str) -> PathBuf {
    installed("sccache", 1).join("tools/bin").join(name)
}

pub struct Redis {
    server: Child,
    pub port: u16,
}

impl Redis {
    pub fn start(dir: &Path) -> Redis {
        let mut command = Command::new(program("redis-server"));
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        command
            .args([
                "--bind",
                "127.0.0.1",
                "--save",
                "",
                "--port",
                &port.to_string(),
            ])
            .current_dir(dir);
        let redis = Redis {
            server: command
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
            port,
        };
        let is_up = |_| {
            std::thread::sleep(Duration::from_millis(50));
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        };
        assert!((0..200).any(is_up), "Redis did not start");
        redis
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// One machine's sccache, with its own home and its own cache of kernels. Its first use starts its server.
pub struct Sccache {
    pub program: PathBuf,
    pub variables: Vec<(&'static str, String)>,
}

impl Sccache {
    pub fn new(home: &Path, redis_port: u16) -> Sccache {
        std::fs::create_dir_all(home).unwrap();
        let variables = vec![
            ("HOME", text(home)),
            ("CUDA_LINK_CACHE", text(home.join("kernels"))),
            ("RUSTC_WRAPPER", text(program("sccache"))),
            (
                "SCCACHE_REDIS_ENDPOINT",
                format!("tcp://127.0.0.1:{redis_port}"),
            ),
            ("SCCACHE_SERVER_UDS", text(home.join("socket"))),
        ];
        Sccache {
            program: program("sccache"),
            variables,
        }
    }

    /// The variables without `HOME`, since cargo keeps its own.
    pub fn for_cargo(&self) -> Vec<(&'static str, String)> {
        let mut variables = self.variables.clone();
        variables.retain(|(name, _)| *name != "HOME");
        variables
    }

    pub fn languages_with_hits(&self) -> Vec<String> {
        let stats = Run::new(&self.program).args(["--show-stats", "--stats-format=json"]);
        let stats = stats.envs(self.variables.clone()).ok().stdout;
        let stats: serde_json::Value = serde_json::from_str(&stats).unwrap();
        let counts = stats["stats"]["cache_hits"]["counts"].as_object().unwrap();
        counts.keys().cloned().collect()
    }
}

impl Drop for Sccache {
    fn drop(&mut self) {
        Run::new(&self.program)
            .arg("--stop-server")
            .envs(self.variables.clone())
            .outcome();
    }
}
