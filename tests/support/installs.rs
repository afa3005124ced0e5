//! Real installs, pinned, in a cache folder outside the checkout.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{Project, REPOSITORY, Run, cli, dir, link, project, read, variable};

pub fn cache() -> PathBuf {
    let base =
        || variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap() + "/.cache");
    let cache =
        PathBuf::from(variable("CUDA_LINK_TEST_CACHE").unwrap_or_else(|| base() + "/cuda-link"));
    fs::create_dir_all(&cache).unwrap();
    cache
}

/// torch-sys takes minutes to build, so everything that uses the real wheel shares this folder.
pub fn real_target() -> PathBuf {
    cache().join("target")
}

/// Keeps two test runs from installing the same thing at once.
fn lock(name: &str) -> File {
    let file = File::create(cache().join(format!("{name}.lock"))).unwrap();
    file.lock().unwrap();
    file
}

pub struct Wheel {
    pub venv: PathBuf,
    pub site: PathBuf,
    pub torch: PathBuf,
}

/// torch 2.15.0 and its nvcc, installed by the product's own `init --install`.
pub static WHEEL: LazyLock<Wheel> = LazyLock::new(|| {
    let (_lock, scratch, venv) = (lock("torch"), dir(), cache().join("torch"));
    let project =
        Project::new(&scratch, "app", "[dependencies]\ntch = \"0.27\"").main("fn main() {}");
    cli(&["init", "--install", "--nvcc", "--venv"], &project.dir)
        .arg(&venv)
        .shown();
    let site = glob::glob(&format!("{}/lib/python3*/site-packages", venv.display()))
        .unwrap()
        .flatten()
        .next()
        .unwrap();
    Wheel {
        torch: site.join("torch"),
        site,
        venv,
    }
});

/// The environment of a toolkit without torch, installed by the product's own `init --install --cuda`.
pub fn toolkit_alone(release: &str) -> PathBuf {
    let name = format!("cuda-{release}");
    let (_lock, scratch, prefix) = (lock(&name), dir(), cache().join(name));
    let project = Project::new(&scratch, "app", "").main("fn main() {}");
    let install = cli(
        &["init", "--install", "--cuda", release, "--venv"],
        &project.dir,
    )
    .arg(&prefix);
    install
        .env("CONDA_PKGS_DIRS", scratch.join("packages"))
        .shown();
    prefix
}

/// Runs `tests/installs/<name>.sh` in a folder of its own, unless that very script has finished there before.
pub fn installed(name: &str, gigabytes: u64) -> PathBuf {
    let _lock = lock(name);
    let scripts = Path::new(REPOSITORY).join("tests/installs");
    let (folder, script) = (cache().join(name), scripts.join(format!("{name}.sh")));
    let mut hasher = DefaultHasher::new();
    // A script may compile the files beside it.
    let beside = glob::glob(&format!("{}/windows/*", scripts.display()))
        .unwrap()
        .flatten();
    read(&script).hash(&mut hasher);
    for file in
        beside.filter(|file| read(&script).contains(&*file.file_name().unwrap().to_string_lossy()))
    {
        read(file).hash(&mut hasher);
    }
    let done = folder.join(format!("installed-{:x}", hasher.finish()));
    if !done.exists() {
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        let free = fs4::available_space(&folder).unwrap() >> 30;
        assert!(
            free >= gigabytes,
            "{name} needs {gigabytes} GB in {}, which has {free}",
            folder.display()
        );
        Run::new("bash")
            .args(["-euo", "pipefail"])
            .arg(&script)
            .env("HERE", scripts)
            .env("CONDA_PKGS_DIRS", folder.join("packages"))
            .cwd(&folder)
            .shown();
        // Once unpacked, conda's archives are gigabytes of no use.
        let archives = glob::glob(&format!("{}/packages/**/*.conda", folder.display()))
            .unwrap()
            .flatten();
        archives
            .filter(|path| path.is_file())
            .for_each(|archive| fs::remove_file(archive).unwrap());
        fs::write(done, "").unwrap();
    }
    folder
}

/// Copies an install that other tests are using. Only its libraries, which are large and no compile's input, are hard
/// links: making or removing one changes a file's ctime, which a compile under way must take for an edit.
pub fn copy_install(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap() {
        let entry = entry.unwrap();
        let (kind, original, copy) = (
            entry.file_type().unwrap(),
            entry.path(),
            to.join(entry.file_name()),
        );
        if kind.is_dir() {
            copy_install(&original, &copy);
        } else if kind.is_symlink() {
            link(fs::read_link(original).unwrap(), copy);
        } else if is_library(&entry.file_name().to_string_lossy()) {
            fs::hard_link(original, copy).unwrap();
        } else {
            fs::copy(original, copy).unwrap();
        }
    }
}

fn is_library(name: &str) -> bool {
    name.contains(".so.")
        || [".so", ".a", ".dll", ".lib"]
            .iter()
            .any(|ending| name.ends_with(ending))
}

/// Cargo for one of the packages in test-crates, against the real wheel.
pub fn test_crate(command: &str, package: &str) -> Run {
    let manifest = Path::new(REPOSITORY).join("test-crates/Cargo.toml");
    let run = project::cargo(&real_target())
        .args([command, "--locked", "-p", package, "--manifest-path"])
        .arg(manifest);
    run.env("LIBTORCH", &WHEEL.torch)
        .env("TORCH_CUDA_ARCH_LIST", "9.0")
}

/// Doctor's answer must be glibc's own, library by library.
pub fn assert_resolves_like_glibc(program: &Path, library_path: &Path) {
    let traced = Run::bare(program)
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .env("LD_LIBRARY_PATH", library_path)
        .ok();
    let real = |path: &str| Path::new(path).canonicalize().unwrap();
    let mut expected: Vec<_> = traced
        .stdout
        .split_whitespace()
        .filter(|word| word.starts_with('/'))
        .map(real)
        .collect();
    let report = cli(&["doctor", "--json"], &std::env::temp_dir())
        .arg(program)
        .env("LD_LIBRARY_PATH", library_path)
        .outcome();
    let report: serde_json::Value = serde_json::from_str(&report.stdout).unwrap();
    let mut resolved: Vec<_> = report["libraries"].as_array().unwrap()[1..]
        .iter()
        .filter_map(|entry| entry["path"].as_str())
        .map(real)
        .collect();
    expected.sort();
    resolved.sort();
    assert!(expected.len() > 4);
    assert_eq!(resolved, expected);
}

/// A project that builds in the folder where the real torch-sys already is.
pub fn real_project(parent: &Path, name: &str, manifest: &str) -> Project {
    Project::new(parent, name, manifest).in_target(real_target())
}

pub const TCH: &str = "[dependencies]\ntch = \"0.27\"";

/// A library's `report()` with the real tch.
pub const TCH_REPORT: &str = r#"pub fn report() -> String {
    let sum = tch::Tensor::from_slice(&[3, 4, 5]).sum(tch::Kind::Int64).int64_value(&[]);
    format!("sum = {sum}, CUDA backend loaded: {}", tch::utils::has_cudart())
}"#;

/// Links the tch example with one linker, and checks it, a control without `configure()`, and a library's dependent.
pub fn check_linker(linker: &str) {
    let program = real_target().join("debug/tch-program");
    test_crate("rustc", "tch-program")
        .arg("--")
        .args(project::linker_flag(linker))
        .ok()
        .lacks("cuda-link: ");
    super::dynamic_section(&program).has("[libtorch_cuda.so]");
    super::start(&program)
        .has("sum = 12")
        .has("CUDA backend loaded: true");

    let scratch = dir();
    let main = read(Path::new(REPOSITORY).join("test-crates/tch-program/src/main.rs"));
    let control = real_project(&scratch, "control", TCH)
        .script("")
        .main(&main);
    control.link_with(linker).env("LIBTORCH", &WHEEL.torch).ok();
    Run::bare(control.program())
        .fails()
        .has("cannot open shared object file");
    super::cli(&["doctor"], &scratch)
        .arg(control.program())
        .fails()
        .has("error[missing-library]: libtorch_cpu.so, ")
        .has("libc10.so were not found");

    let app = real_project(&scratch, "library", TCH)
        .script(project::CONFIGURE)
        .library(TCH_REPORT)
        .dependent();
    app.link_with(linker)
        .env("LIBTORCH", &WHEEL.torch)
        .ok()
        .lacks("cuda-link: ");
    super::start(&app.program()).has("sum = 12, CUDA backend loaded: true");
    super::assert_healthy(&app.program());
}
