//! What nvcc and its host compiler are made of.

use cuda_link_core::base::files;
use cuda_link_core::context::Context;

use super::footprint::Footprint;
use super::host::Family;
use super::nvcc::Nvcc;
use super::options::Options;

/// These shape nvcc's output, and wheels can upgrade them apart from it.
const PROGRAMS: [&str; 5] = [
    "bin/nvcc",
    "bin/ptxas",
    "bin/cudafe++",
    "bin/fatbinary",
    "nvvm/bin/cicc",
];
const DATA: [&str; 2] = ["bin/nvcc.profile", "nvvm/libdevice/libdevice.10.bc"];
/// Only the code that nvcc generates includes these, so it does not report them.
const HEADERS: [&str; 2] = ["crt/host_runtime.h", "fatbinary_section.h"];
/// The parts of MSVC, beside cl.exe.
const MSVC_PARTS: [&str; 2] = ["c1xx.dll", "c2.dll"];

pub(super) fn of(context: &Context, nvcc: &Nvcc, options: &Options) -> Footprint {
    let Context {
        env,
        machine,
        tools,
        ..
    } = context;
    let (host, toolkit, program) = (&nvcc.host, &nvcc.toolkit, &nvcc.compiler.program);
    let host_flags = [host.flags.as_slice(), &options.host_flags].concat();
    let mut footprint = Footprint::of_flags(
        env,
        machine,
        [host_flags.as_slice(), &options.flags].concat(),
    );
    footprint
        .settings
        .push(format!("{} {:?}", toolkit.version, host.version));
    footprint.parts = vec![program.clone(), host.path.clone()];
    for root in [files::parent(files::parent(program)), &toolkit.root] {
        footprint
            .parts
            .extend(PROGRAMS.map(|part| root.join(machine.host.program(part))));
        footprint.parts.extend(DATA.map(|part| root.join(part)));
    }
    footprint
        .parts
        .extend(HEADERS.iter().filter_map(|name| toolkit.header(name)));

    if host.family == Family::Msvc {
        let from_cc = host
            .env
            .iter()
            .find(|(name, _)| name == "INCLUDE")
            .map(|(_, list)| list.as_os_str());
        footprint.own_folders = from_cc
            .or(env.raw("INCLUDE"))
            .map(|list| env.split(list))
            .unwrap_or_default();
        footprint
            .parts
            .extend(MSVC_PARTS.map(|name| host.path.with_file_name(name)));
        // cl makes every path a full one.
        footprint.records_paths = true;
    } else {
        let mut command = tools.command(&host.path);
        command
            .args(&host_flags)
            .args(&footprint.native_flags)
            .args(["-x", "c++"]);
        let mut commands = footprint.ask(tools, machine, &mut command);
        footprint.settings.append(&mut commands);
        footprint.maps_prefixes =
            host.version >= Some(if host.family == Family::Gcc { 8 } else { 10 });
    }
    // nvcc adds the toolkit's folders under these spellings too.
    footprint.also_installed = ["../include", "../targets"]
        .map(|dir| program.with_file_name(dir))
        .into();
    footprint.parts = files::unique(
        footprint
            .parts
            .into_iter()
            .filter(|part| part.is_file())
            .collect(),
    );
    footprint
}
