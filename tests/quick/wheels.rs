//! `init`, the build's warnings and doctor, for a Python extension. The matrix tier has the real maturin.

use std::path::{Path, PathBuf};

use crate::support::fixtures::*;
use crate::support::project::{CONFIGURE, PROBE, stand_in_tch};
use crate::support::*;

pub const MATURIN: &str =
    "[build-system]\nbuild-backend = \"maturin\"\n\n[project]\nname = \"a\"\n";

pub fn extension(dir: &Path, pyproject: &str) -> Project {
    let manifest = format!(
        "[lib]\ncrate-type = [\"cdylib\"]\n[dependencies]\n{}",
        stand_in_tch(dir)
    );
    let code = format!(
        "use tch as _;{PROBE}#[unsafe(no_mangle)] extern \"C\" fn PyInit_a() {{ report(); }}"
    );
    let project = Project::new(dir, "extension", &manifest).library(&code);
    project.file("pyproject.toml", pyproject);
    project
}

fn built(project: &Project) -> Vec<u8> {
    std::fs::read(
        project
            .target_dir
            .join(format!("debug/lib{}.so", project.name)),
    )
    .unwrap()
}

#[test]
fn init_sets_a_maturin_project_up_and_keeps_its_text() {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("venv"));
    for (before, after) in [
        ("", "dependencies = [\"torch==2.15.0\"]\n"),
        (
            "dependencies = ['a'] # ours\n",
            "dependencies = [\"torch==2.15.0\", 'a'] # ours\n",
        ),
        (
            "dependencies = [ # ours\n  # on a\n  'a', # why\n]\n",
            "dependencies = [ # ours\n  \"torch==2.15.0\",\n  # on a\n  'a', # why\n]\n",
        ),
        (
            "dependencies = ['Torch == 2.15']\n",
            "dependencies = ['Torch == 2.15']\n",
        ),
    ] {
        let project = extension(&dir, &format!("{MATURIN}{before}"));
        let init = || project.cli(&["init"]).env("LIBTORCH", &torch).ok();
        init().has("`rpath = \"wheel\"` to [package.metadata.cuda-link]");
        let expected = format!("{MATURIN}{after}\n[tool.maturin]\nauditwheel = \"skip\"\n");
        assert_eq!(read(project.dir.join("pyproject.toml")), expected);
        init().has("Nothing to change");
    }

    let init = |project: &Project| project.cli(&["init"]).env("LIBTORCH", &torch);
    let with = |lines: &str| extension(&dir, &format!("{MATURIN}{lines}"));
    init(&with("dependencies = ['torch>=2']"))
        .ok()
        .has("works only with torch==2.15.0");
    init(&with("dependencies = ['torch==2.13.0']"))
        .fails()
        .has("requires torch==2.13.0, but");
    init(&with(
        "dependencies = ['torch==2.2.2; os_name==\"nt\"', 'torch==2.15.0; os_name!=\"nt\"']",
    ))
    .ok();
    init(&with("[broken")).fails().has("pyproject.toml");
    for entry in [
        "auditwheel = 'repair'",
        "auditwheel = 'check'",
        "compatibility = 'manylinux2014'",
    ] {
        let project = with(&format!("[tool.maturin]\n{entry}"));
        init(&project).fails().has("a copy of libtorch");
        assert!(!read(project.dir.join("pyproject.toml")).contains("skip"));
    }
    let project = with("");
    init(project.add_to_manifest("[package.metadata.cuda-link]\nrpath = \"absolute\"")).ok();
    assert_eq!(read(project.dir.join("pyproject.toml")), MATURIN);
}

#[test]
fn a_module_among_its_python_sources_finds_the_checkout_s_torch() {
    let dir = dir();
    let project = extension(
        &dir,
        &format!("{MATURIN}[tool.maturin]\npython-source = 'python'\nmodule-name = 'a.b._c'"),
    );
    project
        .file("python/a/b/__init__.py", "")
        .cli(&["init"])
        .env("LIBTORCH", CUDA.wheel(dir.join("venv")))
        .ok();
    project.build().ok();
    let module = write(project.dir.join("python/a/b/_c.so"), built(&project));
    dynamic_section(&module).lacks(&*dir);
    Run::new("ldd")
        .arg(module)
        .ok()
        .has(".cuda-link/libtorch/lib/libtorch_cpu.so");
}

#[test]
fn setup_py_counts_only_for_the_package_that_it_names() {
    let dir = dir();
    let (project, torch) = (extension(&dir, ""), CUDA.wheel(dir.join("venv")));
    for (path, is_meant) in [("extension/Cargo.toml", true), ("other/Cargo.toml", false)] {
        write(
            dir.join("setup.py"),
            format!("RustExtension(\"a.b\", path=\"{path}\")"),
        );
        let outcome = project
            .cli(&["init", "--dry-run"])
            .env("LIBTORCH", &torch)
            .ok();
        assert_eq!(outcome.contains("rpath = \"wheel\""), is_meant, "{outcome}");
    }
}

#[test]
fn setuptools_rust_is_recognised_with_the_module_s_depth() {
    let dir = dir();
    let torch = CUDA.wheel(dir.join("venv"));
    let declared =
        "[project]\nname = \"a\"\n[[tool.setuptools-rust.ext-modules]]\ntarget = \"a.b._c\"\n";
    for (pyproject, setup) in [
        (declared, ""),
        ("[project]\nname = \"a\"\n", "RustExtension('a.b._c')"),
    ] {
        let project = extension(&dir, pyproject);
        project
            .file("setup.py", setup)
            .cli(&["init"])
            .env("LIBTORCH", &torch)
            .ok()
            .has("torch==2.15.0")
            .lacks("auditwheel");
        project.build().ok().lacks("warning");
        dynamic_section(&write(dir.join("a.so"), built(&project))).has("[$ORIGIN/../../torch/lib]");
    }
}

#[test]
fn a_build_that_will_vendor_libtorch_warns() {
    let dir = dir();
    let project = extension(&dir, MATURIN).script(CONFIGURE);
    let torch = CUDA.wheel(dir.join("venv"));
    project
        .build()
        .env("LIBTORCH", &torch)
        .ok()
        .lacks("warning");
    let by_maturin = project
        .build()
        .env("LIBTORCH", &torch)
        .env("PYO3_BUILD_EXTENSION_MODULE", "1");
    by_maturin
        .ok()
        .has("[vendored-libtorch]")
        .has("does not require torch");
    std::fs::remove_file(project.dir.join("pyproject.toml")).unwrap();
    project
        .build()
        .env("LIBTORCH", &torch)
        .env("PYO3_BUILD_EXTENSION_MODULE", "1")
        .ok()
        .has("--auditwheel skip");
}

fn wheel(dir: &Path, entries: &[(&str, &[u8])]) -> PathBuf {
    let path = dir.join("a-1-py3-none-any.whl");
    let mut archive = zip::ZipWriter::new(std::fs::File::create(&path).unwrap());
    for (name, contents) in entries {
        archive
            .start_file(*name, zip::write::SimpleFileOptions::default())
            .unwrap();
        std::io::Write::write_all(&mut archive, contents).unwrap();
    }
    archive.finish().unwrap();
    path
}

#[test]
fn doctor_finds_a_vendored_libtorch_and_a_build_path() {
    let dir = dir();
    let (project, torch) = (
        extension(&dir, MATURIN).script(CONFIGURE),
        CUDA.wheel(dir.join("venv")),
    );
    let [good, absolute] = ["wheel", "absolute"].map(|rpath| {
        project
            .build()
            .env("LIBTORCH", &torch)
            .env("CUDA_LINK_RPATH", rpath)
            .ok();
        built(&project)
    });
    let doctor = |path: PathBuf| cli(&["doctor"], &dir).arg(path);
    let exact = (
        "a-1.dist-info/METADATA",
        &b"Name: a\nRequires-Dist: torch==2.15.0\n"[..],
    );
    doctor(wheel(&dir, &[("a/a.so", &good), exact]))
        .ok()
        .lacks("warning");
    doctor(wheel(&dir, &[("a/b/a.so", &good), exact]))
        .ok()
        .has("has no way to the torch beside it");
    doctor(wheel(
        &dir,
        &[("a/a.so", &good), (exact.0, b"Requires-Dist: torch >=2\n")],
    ))
    .ok()
    .has("[wheel-torch]");
    doctor(wheel(&dir, &[("a/a.so", &absolute), exact]))
        .fails()
        .has("[build-path]")
        .has(&torch);
    let with_copy = wheel(
        &dir,
        &[
            ("a/a.so", &good),
            ("a.libs/libtorch_cpu-1a2b3c4d.so", b""),
            exact,
        ],
    );
    doctor(with_copy).fails().has("[vendored-libtorch]");
    doctor(wheel(&dir, &[("a/a.so", b"text"), exact]))
        .fails()
        .has("a/a.so: it is not a program");
    let usual = wheel(
        &dir,
        &[
            ("a-1.data/platlib/a/a.so", &good),
            ("a/liba.so.LICENSE.txt", b""),
            exact,
        ],
    );
    doctor(usual.clone()).ok().lacks("warning");
    let tagged = write(
        dir.join("a-1-py3-none-manylinux_2_5_x86_64.whl"),
        std::fs::read(usual).unwrap(),
    );
    doctor(tagged).fails().has("promises glibc 2.5");
    doctor(write(dir.join("cut.whl"), "PK"))
        .fails()
        .has("[damaged-file]");

    let site = CUDA.wheel(dir.join("other")).with_file_name("");
    doctor(write(site.join("a/a.so"), &good))
        .ok()
        .lacks("warning")
        .has(site.join("torch/lib"));
    doctor(write(site.join("a/a.so"), &absolute))
        .fails()
        .has("[build-path]");
    let copy = shared(site.join("a.libs/libtorch_cpu-1a2b3c4d.so"), "", &[], &[]);
    let repaired = shared(
        site.join("a/a.so"),
        &function("PyInit_a", 0),
        &[&copy],
        &["-Wl,-rpath,$ORIGIN/../a.libs"],
    );
    doctor(repaired).fails().has("[vendored-libtorch]");
}

#[test]
fn the_setting_is_where_the_python_build_runs_cargo() {
    let dir = dir();
    let (project, torch) = (extension(&dir, ""), CUDA.wheel(dir.join("venv")));
    write(
        dir.join("pyproject.toml"),
        format!("{MATURIN}[tool.maturin]\nmanifest-path = 'extension/Cargo.toml'"),
    );
    project.cli(&["init"]).env("LIBTORCH", &torch).ok();
    project
        .cargo(&["build", "--manifest-path", "extension/Cargo.toml"])
        .cwd(&dir)
        .ok();
    project.cli(&["init"]).ok().has("Nothing to change");
}

#[test]
fn a_python_project_may_lie_in_a_folder_of_its_own() {
    let dir = dir();
    let (project, torch) = (extension(&dir, ""), CUDA.wheel(dir.join("venv")));
    write(
        torch.with_file_name("torch-2.15.0.dist-info/METADATA"),
        "Requires-Python: >=3.11\n",
    );
    let settings =
        "requires-python = '>= 3.8, <4'\n[tool.maturin]\nmanifest-path = '../Cargo.toml'";
    project.file("py/pyproject.toml", &format!("{MATURIN}{settings}"));
    project
        .cli(&["init"])
        .env("LIBTORCH", &torch)
        .ok()
        .has("Set `requires-python = \">=3.11\"`");
    assert!(read(project.dir.join("py/pyproject.toml")).contains("auditwheel = \"skip\""));
}

#[test]
fn doctor_compares_an_installed_extension_s_requirement_with_its_torch() {
    let dir = dir();
    let (project, torch) = (extension(&dir, MATURIN), CUDA.wheel(dir.join("venv")));
    project.cli(&["init"]).env("LIBTORCH", &torch).ok();
    project.build().ok();
    let module = write(torch.with_file_name("a/a.so"), built(&project));
    write(torch.with_file_name("a-1.dist-info/RECORD"), "a/a.so,,\n");
    let doctor = |version: &str| {
        write(
            torch.with_file_name("a-1.dist-info/METADATA"),
            format!("Requires-Dist: torch=={version}\n"),
        );
        cli(&["doctor"], &dir).arg(&module)
    };
    doctor("2.15.0").ok();
    doctor("2.14.0")
        .fails()
        .has("requires torch==2.14.0, but 2.15.0 is installed");
}

#[test]
fn a_mixed_project_gets_a_manylinux_tag_and_a_check_of_torch_s_version() {
    let dir = dir();
    let pyproject = "[build-system]\nrequires = ['maturin>=1.17,<2']\nbuild-backend = 'maturin'\n[project]\nname = 'extension'";
    let project = extension(&dir, pyproject);
    let torch = CUDA.wheel(dir.join("venv"));
    let init = || project.cli(&["init"]).env("LIBTORCH", &torch).ok();
    let package = project.dir.join("python/extension");
    write(package.join("__init__.py"), "from .extension import *\r\n");
    init().has("auditwheel = \"warn\"");
    init().has("Nothing to change");
    assert_eq!(
        read(package.join("__init__.py")),
        "from . import _check_torch\r\nfrom .extension import *\r\n"
    );
    // The matrix tier runs the example's copy.
    let example = format!("{REPOSITORY}/test-crates/extension/python/extension/_check_torch.py");
    assert_eq!(read(package.join("_check_torch.py")), read(example));

    std::fs::remove_file(package.join("_check_torch.py")).unwrap();
    write(package.join("__init__.py"), "# Ours");
    init().has("Add this line to");
    assert_eq!(read(package.join("__init__.py")), "# Ours");
}
