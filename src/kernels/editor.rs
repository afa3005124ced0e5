//! `compile_commands.json`, so that clangd reads the kernels as the compiler does.
//!
//! clangd does not understand nvcc's options, so the commands are clang's. Each output of each package keeps its own
//! in a file, and the database is all of those together.

use std::path::{Path, PathBuf};
use std::{fs, io};

use jzon::{JsonValue, object};

use super::groups::Groups;
use super::sources;
use super::toolchain::nvcc::TORCH_ARGUMENTS;
use super::toolchain::{Options, Toolchain, standard_flag};
use crate::base::files;
use crate::context::Context;
use crate::package::cargo_layout::is_profile_dir;

/// The raw flags that clang takes too, and that change how a source reads.
const SHARED_OPTIONS: [&str; 5] = ["-I", "-D", "-U", "-isystem", "-include"];
/// clang's own CUDA prelude includes these, but cuRAND is installed apart, and CUDA 13 has dropped the other.
const OPTIONAL_HEADERS: [&str; 2] = ["curand_mtgp32_kernel.h", "texture_fetch_functions.h"];
/// The folder of empty files that stand in for those.
const FALLBACKS: &str = "fallbacks";

/// A failure costs only the editor's help.
pub(super) fn describe(context: &Context, toolchain: &Toolchain, groups: &Groups, name: &str) {
    let Context { env, machine, journal, .. } = context;
    let Some(profile) = machine.out_dir().ok().and_then(|dir| dir.ancestors().find(|dir| is_profile_dir(dir))) else {
        return;
    };
    let dir = profile.with_file_name("cuda-link");
    let command = |(source, group): &(PathBuf, usize)| {
        let (file, directory) = (source.to_string_lossy(), machine.package_dir.to_string_lossy());
        let arguments = arguments(toolchain, &groups.options[*group], source, &dir.join(FALLBACKS));
        object! { "directory": &*directory, "file": &*file, "arguments": arguments }
    };
    let commands: Vec<JsonValue> = groups.sources.iter().map(command).collect();
    let own = format!("{}.{name}.{}.json", env.cargo("CARGO_PKG_NAME"), groups.union.output.name());
    if let Err(error) = update(&dir, &own, commands) {
        journal.note(format!("kernels: no compile_commands.json in {}: {error}", dir.display()));
    }
}

fn arguments(toolchain: &Toolchain, options: &Options, source: &Path, fallbacks: &Path) -> Vec<String> {
    let root = toolchain.root().display();
    let mut args = vec!["clang++".to_owned(), standard_flag(options.standard.as_deref().unwrap_or("17"))];
    let mut fixed = match toolchain {
        Toolchain::Nvcc(_) if !sources::is_device_code(source) => vec!["-D__NVCC__"],
        _ if !sources::is_device_code(source) => Vec::new(),
        Toolchain::Nvcc(_) => {
            args.extend([format!("--cuda-path={root}"), format!("-idirafter{}", fallbacks.display())]);
            vec!["-xcuda", "--cuda-host-only", "-nocudalib", "--no-cuda-version-check", "-Wno-unknown-cuda-version"]
        }
        Toolchain::Hipcc(_) => {
            args.push(format!("--rocm-path={root}"));
            vec!["-xhip", "--cuda-host-only", "-nogpulib", "-include", "hip/hip_runtime.h"]
        }
    };
    match toolchain {
        Toolchain::Nvcc(_) => {
            fixed.extend(TORCH_ARGUMENTS.iter().filter(|own| options.is_for_torch && own.starts_with("-D")))
        }
        Toolchain::Hipcc(_) => fixed.push("-D__HIP_PLATFORM_AMD__=1"),
    }
    args.extend(fixed.into_iter().map(String::from));
    args.extend(options.includes.iter().map(|dir| format!("-I{}", dir.display())));
    args.extend(options.defines.iter().map(|define| format!("-D{define}")));
    let mut raw = options.host_flags.iter().chain(&options.flags);
    while let Some(flag) = raw.next() {
        if let Some(option) = SHARED_OPTIONS.iter().find(|option| flag.starts_with(**option)) {
            args.push(flag.replacen(&format!("{option}="), option, 1));
            args.extend((flag == option).then(|| raw.next().cloned()).flatten());
        }
    }
    args.extend(["-c".to_owned(), source.to_string_lossy().into_owned()]);
    args
}

fn update(dir: &Path, own: &str, commands: Vec<JsonValue>) -> io::Result<()> {
    let (parts, database) = (dir.join("commands"), dir.join("compile_commands.json"));
    let own_text = jzon::stringify(commands).into_bytes();
    if database.exists() && fs::read(parts.join(own)).is_ok_and(|old| old == own_text) {
        return Ok(());
    }
    files::write(&parts.join(own), &own_text)?;
    for name in OPTIONAL_HEADERS {
        files::write(&dir.join(FALLBACKS).join(name), b"")?;
    }
    // Packages build at the same time.
    let lock = files::open_for_lock(&dir.join("lock"))?;
    let _ = lock.lock();
    let mut part_files = files::matching(&parts, "*.json");
    // clangd takes a file's first command, which must not be that of an output that has since been renamed.
    part_files.sort_by_key(|part| std::cmp::Reverse(files::identity(part).map(|own| own.changed)));
    let read = |part: &Path| jzon::parse(&files::read_text(part).ok()?).ok()?.as_array().cloned();
    let all: Vec<_> = part_files.iter().filter_map(|part| read(part)).flatten().collect();
    files::write(&database, jzon::stringify_pretty(all, 2).as_bytes())
}
