//! What the other machine has to have, and which file asks for it.

use cuda_link_core::base::{Os, files, text};
use cuda_link_core::check::symbols::newest_glibc;
use cuda_link_core::discover::Backend;
use cuda_link_core::loader::provider;

use super::contents::Contents;
use crate::doctor::{self, Needs};

pub(super) fn describe(os: Os, contents: &Contents, needs: &[Needs]) -> Vec<String> {
    let mut floors = Vec::new();
    if os == Os::Linux {
        let each = contents
            .files
            .iter()
            .filter_map(|(name, source)| Some((newest_glibc(source)?, name)));
        let newest = each.max_by(|a, b| a.0.cmp(&b.0));
        floors.extend(newest.map(|(glibc, name)| {
            format!(
                "glibc {} or later, for {}",
                text::release(&glibc),
                name.display()
            )
        }));
    } else if !contents
        .files
        .keys()
        .any(|name| provider::is_vc_runtime(&files::name(name)))
    {
        floors.push("the Microsoft Visual C++ Redistributable".to_owned());
    }
    let has = |backend| needs.iter().any(|own| own.backend == Some(backend));
    let to_start = needs.iter().any(|own| own.needs_driver);
    let when = if to_start { "to start" } else { "to use a GPU" };
    match needs.iter().filter_map(Needs::driver_floor).max() {
        Some(floor) => floors.push(format!(
            "{when}, NVIDIA's {}, for {}",
            floor.driver(),
            floor.owner
        )),
        None if to_start || has(Backend::Cuda) => floors.push(format!("{when}, NVIDIA's driver")),
        None => {}
    }
    floors.extend(needs.iter().flat_map(doctor::demands));
    floors.extend(has(Backend::Hip).then(|| "to use a GPU, the amdgpu driver".to_owned()));
    floors
}
