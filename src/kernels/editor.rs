//! `compile_commands.json`, so that clangd reads the kernels as the compiler does.
//!
//! clangd does not understand nvcc's options, so the commands are clang's. Each output of each
//! package keeps its own in a file, and the database is all of those together.

use std::io;
use std::path::Path;
use std::time::Duration;

use cuda_link_compile::engine::flags::{self, Kind};
use cuda_link_core::base::{digest, files, lock};
use cuda_link_core::context::Context;
use cuda_link_core::package::cargo_layout;
use jzon::{JsonValue, object};

use super::groups::Groups;
use super::sources;
use super::toolchain::nvcc::TORCH_ARGUMENTS;
use super::toolchain::{Options, Toolchain, standard_flag};

/// clang's own CUDA prelude includes these, but cuRAND is installed apart, and CUDA 13 has dropped
/// the other.
const OPTIONAL_HEADERS: [&str; 2] = ["curand_mtgp32_kernel.h", "texture_fetch_functions.h"];
/// The folder of empty files that stand in for those.
const FALLBACKS: &str = "fallbacks";
const DATABASE: &str = "compile_commands.json";

/// Adds the commands of one output. A failure costs only the editor's help, so it is not reported.
pub(super) fn write_commands(
    context: &Context,
    toolchain: &Toolchain,
    groups: &Groups,
    name: &str,
) {
    let Context {
        env,
        machine,
        journal,
        ..
    } = context;
    let Some(profile) = machine.out_dir().ok().and_then(cargo_layout::profile_dir) else {
        return;
    };
    let dir = profile.with_file_name("cuda-link");
    let fallbacks = dir.join(FALLBACKS);
    // For each group, the arguments for host code and for device code.
    let for_both = |options| {
        [false, true]
            .map(|is_device_code| arguments(toolchain, options, is_device_code, &fallbacks))
    };
    let by_group = Vec::from_iter(groups.options.iter().map(for_both));
    let (package, kind) = (env.cargo("CARGO_PKG_NAME"), groups.union.output.name());
    let part = dir
        .join("commands")
        .join(format!("{package}.{name}.{kind}.json"));

    // Each source's command repeats its group's arguments, so they are written only after a change.
    let stamp = part.with_extension("stamp");
    let digest = digest::of(&(&by_group, &groups.sources, &machine.package_dir));
    if dir.join(DATABASE).exists() && files::read_text(&stamp).is_ok_and(|old| old == digest) {
        return;
    }
    let directory = machine.package_dir.to_string_lossy();
    let mut commands = Vec::new();
    for (source, group) in &groups.sources {
        let file = source.to_string_lossy();
        let mut arguments = by_group[*group][usize::from(sources::is_device_code(source))].clone();
        arguments.push(file.to_string());
        commands.push(object! { "directory": &*directory, "file": &*file, "arguments": arguments });
    }
    let written =
        update(&dir, &part, commands).and_then(|()| files::write(&stamp, digest.as_bytes()));
    if let Err(error) = written {
        journal.note(format!(
            "kernels: no {DATABASE} in {}: {error}",
            dir.display()
        ));
    }
}

/// clang's command line, without the source.
fn arguments(
    toolchain: &Toolchain,
    options: &Options,
    is_device_code: bool,
    fallbacks: &Path,
) -> Vec<String> {
    let root = toolchain.compiler().root.display();
    let mut args = vec![
        "clang++".to_owned(),
        standard_flag(options.standard.as_deref().unwrap_or("17")),
    ];
    let mut fixed = Vec::new();
    match toolchain {
        Toolchain::Nvcc(_) => {
            if is_device_code {
                args.extend([
                    format!("--cuda-path={root}"),
                    format!("-idirafter{}", fallbacks.display()),
                ]);
                fixed.extend([
                    "-xcuda",
                    "--cuda-host-only",
                    "-nocudalib",
                    "--no-cuda-version-check",
                    "-Wno-unknown-cuda-version",
                ]);
            } else {
                fixed.push("-D__NVCC__");
            }
            if options.is_for_torch {
                fixed.extend(TORCH_ARGUMENTS.iter().filter(|flag| flag.starts_with("-D")));
            }
        }
        Toolchain::Hipcc(_) => {
            if is_device_code {
                args.push(format!("--rocm-path={root}"));
                fixed.extend([
                    "-xhip",
                    "--cuda-host-only",
                    "-nogpulib",
                    "-include",
                    "hip/hip_runtime.h",
                ]);
            }
            fixed.push("-D__HIP_PLATFORM_AMD__=1");
        }
    }
    args.extend(fixed.into_iter().map(String::from));
    args.extend(
        options
            .includes
            .iter()
            .map(|dir| format!("-I{}", dir.display())),
    );
    args.extend(options.define_flags());
    // Of the raw flags, clang gets those that change how a source reads.
    for flag in flags::parse(&[&options.host_flags[..], &options.flags].concat()) {
        let value = flag.value().to_owned();
        match flag.kind {
            Kind::IncludeDir => args.push(format!("-I{value}")),
            Kind::OtherIncludeDir => args.extend(["-isystem".to_owned(), value]),
            Kind::ForcedInclude => args.extend(["-include".to_owned(), value]),
            Kind::Define | Kind::Undefine if flag.name().len() == 2 => args.extend(flag.words),
            _ => {}
        }
    }
    args.push("-c".to_owned());
    args
}

/// Replaces one output's `part` of the database, and puts the whole together again.
fn update(dir: &Path, part: &Path, commands: Vec<JsonValue>) -> io::Result<()> {
    files::write(part, jzon::stringify(commands).as_bytes())?;
    for name in OPTIONAL_HEADERS {
        files::write(&dir.join(FALLBACKS).join(name), b"")?;
    }
    // Packages build at the same time.
    let _lock = lock::acquire(&dir.join("lock"), Duration::from_secs(2))?;
    let mut part_files = files::matching(files::parent(part), "*.json");
    // clangd takes a file's first command, which must not be that of an output that has since been
    // renamed.
    part_files.sort_by_key(|part| {
        std::cmp::Reverse(files::identity(part).map(|identity| identity.changed))
    });
    let read = |part: &Path| {
        jzon::parse(&files::read_text(part).ok()?)
            .ok()?
            .as_array()
            .cloned()
    };
    let all: Vec<_> = part_files
        .iter()
        .filter_map(|part| read(part))
        .flatten()
        .collect();
    files::write(
        &dir.join(DATABASE),
        jzon::stringify_pretty(all, 2).as_bytes(),
    )
}
