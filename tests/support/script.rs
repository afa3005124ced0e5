//! Runs the library as a build script on a made-up machine, without cargo.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{Dir, REPOSITORY, Run, dir, host, link, project, tool, write};

pub static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    let manifest = Path::new(REPOSITORY).join("test-crates/Cargo.toml");
    project::cargo(&project::quick_target())
        .args([
            "build",
            "--locked",
            "-p",
            "script-driver",
            "--manifest-path",
        ])
        .arg(manifest)
        .ok();
    project::quick_target().join("debug/script-driver")
});

/// `root` is the machine's file system, `package` the package, and `bin` all there is on PATH.
pub struct Script {
    pub dir: Dir,
    pub root: PathBuf,
    pub package: PathBuf,
    pub bin: PathBuf,
    /// Where programs would be built.
    pub profile: PathBuf,
    pub target: String,
}

impl Script {
    pub fn new() -> Script {
        Script::targeting(&host())
    }

    pub fn targeting(target: &str) -> Script {
        let dir = dir();
        let [root, package, bin, profile] =
            ["root", "package", "bin", "target/debug"].map(|name| dir.join(name));
        for folder in [
            &root,
            &package,
            &profile.join("deps"),
            &profile.join("build/app-0123456789abcdef/out"),
        ] {
            std::fs::create_dir_all(folder).unwrap();
        }
        write(profile.join(".cargo-lock"), "");
        write(
            package.join("build.rs"),
            "fn main() { cuda_link::configure(); }",
        );
        for name in [
            "cc", "as", "ar", "ld", "cat", "sleep", "yes", "mkdir", "rmdir",
        ] {
            link(tool(name, "apt-get install gcc"), bin.join(name));
        }
        link(bin.join("cc"), bin.join("c++"));
        Script {
            dir,
            root,
            package,
            bin,
            profile,
            target: target.to_owned(),
        }
    }

    /// Makes the package depend on this tch, as far as its lock file goes.
    pub fn with_tch(self, version: &str) -> Script {
        let lock = format!(
            "[[package]]\nname = \"app\"\ndependencies = [\n \"tch\",\n]\n\n[[package]]\nname = \"torch-sys\"\nversion = \"{version}\"\n"
        );
        write(self.package.join("Cargo.lock"), lock);
        let run = self.profile.join("build/torch-sys-0123456789abcdef");
        write(run.join("out/libtch.a"), "");
        let mut output = "cargo:rerun-if-env-changed=LIBTORCH_USE_PYTORCH\ncargo:rerun-if-env-changed=LIBTORCH\n".to_owned();
        for root in ["libtorch", "venv/lib/python3.12/site-packages/torch"] {
            output += &format!(
                "cargo:rustc-link-search=native={}/{root}/lib\n",
                self.dir.display()
            );
        }
        write(run.join("output"), output);
        self
    }

    /// Puts a compiler on PATH that claims this version.
    pub fn gcc(&self, name: &str, version: u32) -> PathBuf {
        let _ = std::fs::remove_file(self.bin.join(name));
        let body = format!("[ \"$1\" = -dumpversion ] && echo {version} && exit\nexec cc \"$@\"");
        super::shell_script(self.bin.join(name), &body)
    }

    pub fn out_dir(&self) -> PathBuf {
        self.profile.join("build/app-0123456789abcdef/out")
    }

    /// PATH with `first` in front.
    pub fn path(&self, first: &Path) -> String {
        format!("{}:{}", first.display(), self.bin.display())
    }

    pub fn variables(&self) -> Vec<(&'static str, std::ffi::OsString)> {
        vec![
            ("CUDA_LINK_SYSROOT", self.root.clone().into()),
            ("CARGO_MANIFEST_DIR", self.package.clone().into()),
            ("CARGO_PKG_NAME", "app".into()),
            ("OUT_DIR", self.out_dir().into()),
            ("PATH", self.bin.clone().into()),
            ("HOME", self.dir.join("home").into()),
            // Builds that share this folder also share a memory budget.
            ("TMPDIR", self.dir.to_path_buf().into()),
            ("HOST", host().into()),
            ("TARGET", self.target.clone().into()),
            ("OPT_LEVEL", "0".into()),
            ("DEBUG", "true".into()),
            ("NUM_JOBS", "2".into()),
        ]
    }

    /// `words` are the driver's: an action, then `method=value` pairs.
    pub fn run(&self, words: &[&str]) -> Run {
        Run::bare(&*DRIVER)
            .args(words)
            .cwd(&self.package)
            .envs(self.variables())
            .limit(120)
    }

    pub fn configure(&self, libtorch: impl AsRef<Path>) -> Run {
        self.run(&["configure"]).env("LIBTORCH", libtorch.as_ref())
    }
}
