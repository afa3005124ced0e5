//! Doctor against the real loader, on seeded random set-ups of small stand-in libraries.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::fixtures::*;
use crate::support::*;

/// Each library, its function, and the libraries whose functions that calls.
const LIBRARIES: [(&str, &str, &[usize]); 5] = [
    ("libc10.so", "c10_alloc", &[]),
    ("libtorch_cpu.so", "torch_sum", &[0]),
    ("libcublasLt.so.13", "cublasLtMatmul", &[]),
    ("libcublas.so.13", "cublasSgemm", &[2]),
    ("libtorch_cuda.so", "torch_cuda_sum", &[1, 3]),
];

const MAIN: &str = r#"#include <dlfcn.h>
int torch_sum(void);
int main(void) { int (*on_gpu)(void) = dlsym(0, "torch_cuda_sum"); return torch_sum() || !on_gpu || on_gpu(); }"#;

/// The forms of each library, of which the first is whole.
fn forms(dir: &Path) -> Vec<Vec<Vec<u8>>> {
    let mut all = Vec::new();
    for (file, name, needs) in LIBRARIES {
        let calls = String::from_iter(
            needs
                .iter()
                .map(|&needed| format!("extern int {0}(void); {0}();", LIBRARIES[needed].1)),
        );
        let needs = Vec::from_iter(needs.iter().map(|&needed| dir.join(LIBRARIES[needed].0)));
        let build = |name: &str, version: &str| {
            let map = write(dir.join("map"), format!("{version} {{ global: *; }};"));
            let code = format!(
                "{}int {name}(void) {{ {calls} return 0; }}",
                fatbin("sm_90")
            );
            let needs = Vec::from_iter(needs.iter().map(PathBuf::as_path));
            fs::read(shared(
                dir.join(file),
                &code,
                &needs,
                &[&format!("-Wl,--version-script={}", map.display())],
            ))
            .unwrap()
        };
        let too_old = [build(name, "V1"), build("something_else", "V2")];
        let whole = build(name, "V2");
        let mut for_arm = whole.clone();
        for_arm[18] = if for_arm[18] == 183 { 62 } else { 183 };
        let mut needed = vec![
            whole.clone(),
            for_arm,
            Vec::new(),
            whole[..whole.len() / 3].to_vec(),
            b"text".repeat(99),
        ];
        // No linked binary asks anything of the backend, so only a run could show that it is too old.
        needed.extend(too_old.into_iter().filter(|_| file != "libtorch_cuda.so"));
        all.push(needed);
    }
    all
}

/// With each kind of search path, and mostly with the backend.
fn programs(dir: &Path) -> Vec<PathBuf> {
    let source = write(dir.join("main.c"), MAIN);
    let ways = [
        "--disable-new-dtags,-rpath,$ORIGIN/lib",
        "--enable-new-dtags,-rpath,$ORIGIN/lib",
        "-O1",
    ];
    let link = |(index, (way, has_backend)): (usize, (usize, bool))| {
        let program = dir.join(format!("program-{index}"));
        let run = Run::new("cc")
            .arg(&source)
            .arg("-o")
            .arg(&program)
            .arg(format!("-Wl,--no-as-needed,{}", ways[way]));
        let backend = has_backend.then(|| dir.join("libtorch_cuda.so"));
        run.arg(dir.join("libtorch_cpu.so"))
            .args(backend)
            .arg("-ldl")
            .env("LD_LIBRARY_PATH", dir)
            .ok();
        program
    };
    [
        (0, true),
        (0, true),
        (0, true),
        (1, true),
        (2, true),
        (0, false),
    ]
    .into_iter()
    .enumerate()
    .map(link)
    .collect()
}

#[test]
fn doctor_reports_a_fault_exactly_when_the_program_fails_or_lacks_its_backend() {
    let dir = dir();
    let (forms, programs) = (forms(&dir.join("made")), programs(&dir.join("made")));
    driver(
        &dir.join("driver"),
        &dir.join("driver"),
        "CUDA Version: 13.2",
        &["9.0"],
    );
    let mut working = 0;
    for seed in 0..200 {
        let (mut rng, here) = (fastrand::Rng::with_seed(seed), dir.join(seed.to_string()));
        for (folder, chance) in [("lib", 0.95), ("other", 0.25)] {
            for ((file, ..), forms) in LIBRARIES.iter().zip(&forms) {
                let form = if rng.f32() < 0.88 {
                    &forms[0]
                } else {
                    &forms[rng.usize(..forms.len())]
                };
                if rng.f32() < chance {
                    write(here.join(folder).join(file), form);
                }
            }
        }
        let program = here.join("program");
        fs::hard_link(&programs[rng.usize(..programs.len())], &program).unwrap();
        let listed = [&["other"][..], &["other", "lib"], &["lib", "other"], &[]][rng.usize(..4)];
        let path = std::env::join_paths(
            listed
                .iter()
                .map(|name| here.join(name))
                .chain([dir.join("driver")]),
        )
        .unwrap();

        let real = Run::bare(&program).env("LD_LIBRARY_PATH", &path).outcome();
        let doctor = cli(&["doctor", "--require-gpu"], &here)
            .arg(&program)
            .env("PATH", dir.join("driver"));
        let doctor = doctor.env("LD_LIBRARY_PATH", &path).outcome();
        assert_eq!(
            doctor.code,
            Some(i32::from(real.code != Some(0))),
            "seed {seed}\n{real}\n{doctor}"
        );
        working += usize::from(real.code == Some(0));
    }
    assert!(
        (40..160).contains(&working),
        "{working} of the set-ups worked"
    );
}
