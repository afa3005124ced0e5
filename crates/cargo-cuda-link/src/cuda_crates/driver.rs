//! Tells whether this machine has NVIDIA's driver, so that a stub never takes its place.

use cuda_link_compile::toolkit_dir::LOADER_PATH;
use cuda_link_core::context::Context;
use cuda_link_core::discover::cuda::view_origin;
use cuda_link_core::loader::System;

pub(crate) const LIBRARY: &str = "libcuda.so.1";
const DEVICES: [&str; 4] = [
    "/dev/nvidiactl",
    "/proc/driver/nvidia",
    "/dev/dxg",
    "/dev/nvmap",
];

/// Whether the loader finds a driver's library that is no stub of ours.
pub(crate) fn is_loadable(context: &Context) -> bool {
    let Context { env, machine, .. } = context;
    let mut paths = System::new(machine, &machine.target).candidates(LIBRARY);
    paths.extend(env.folders(LOADER_PATH).iter().map(|dir| dir.join(LIBRARY)));
    paths
        .iter()
        .any(|path| path.exists() && view_origin::view_of(path).is_none())
}

/// Whether the kernel has the driver. A program may then find the library through its own rpath.
pub(crate) fn has_device(context: &Context) -> bool {
    DEVICES
        .iter()
        .any(|device| context.machine.system_path(device).exists())
}
