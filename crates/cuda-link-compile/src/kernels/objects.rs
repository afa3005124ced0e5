//! From sources to objects: what each compile is given, and what the cache is told about it.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cuda_link_core::base::{Faults, Result, digest, files};
use cuda_link_core::context::Context;

use super::cache::{Cache, Scope, Slot};
use super::compile;
use super::groups::Groups;
use super::places::Places;
use super::schedule::Limits;
use super::toolchain::{Options, Toolchain, Unit};

/// Each source's units, with their objects in `dir`.
pub(super) fn make(
    context: &Context,
    toolchain: &Toolchain,
    groups: &Groups,
    limits: Limits,
    dir: &Path,
) -> Result<Vec<(Unit, PathBuf)>, Faults> {
    let options = &groups.union;
    let footprint = toolchain.footprint(context, options);
    context.tools.require_answers()?;
    let mut places = Places::new(&context.machine, footprint.records_paths);
    let source_folders = groups
        .sources
        .iter()
        .map(|(source, _)| files::parent(source));
    let folders = [toolchain.root()]
        .into_iter()
        .chain(options.includes.iter().map(PathBuf::as_path))
        .chain(source_folders);
    if footprint.maps_prefixes {
        places.set_roots(&files::unique(folders.collect()));
    }

    let variants: Vec<_> = groups
        .options
        .iter()
        .map(|own| real_and_portable(own, &places))
        .collect();
    // The arguments depend only on a source's group and extension, and there may be hundreds of them.
    let mut templates = BTreeMap::new();
    let mut work = Vec::new();
    for (source, group) in &groups.sources {
        let units = match templates.entry((*group, source.extension())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let [real, portable] = &variants[*group];
                let keys = Vec::from_iter(
                    toolchain
                        .units(source, portable)?
                        .iter()
                        .map(|unit| digest::of(&unit.key_arguments())),
                );
                new.insert(Vec::from_iter(
                    toolchain.units(source, real)?.into_iter().zip(keys),
                ))
            }
        };
        for (template, key) in units {
            let unit = Unit {
                source: source.clone(),
                ..template.clone()
            };
            let source = places.argument(source);
            let object = dir.join(object_name(&unit, &places.portable(&source)));
            work.push((
                unit,
                Slot {
                    source,
                    arguments: key.clone(),
                    object,
                },
            ));
        }
    }

    let includes: Vec<_> = options
        .includes
        .iter()
        .map(|dir| places.argument(dir))
        .collect();
    let scope = Scope::new(
        places,
        footprint,
        &includes,
        &options.defines,
        &options.installed,
    );
    let mut cache = Cache::open(context, Rc::new(scope), dir)?;
    let outcome = compile::all(
        context,
        toolchain.compiler(),
        &mut cache,
        &work,
        limits,
        dir,
    );
    // After a failure too, since the caller may fall back until something changes.
    cache.close(&context.machine, &context.journal);
    outcome.map(|()| {
        work.into_iter()
            .map(|(unit, slot)| (unit, slot.object))
            .collect()
    })
}

/// The options as the compiler gets them, and as a key spells them.
fn real_and_portable(options: &Options, places: &Places) -> [Rc<Options>; 2] {
    let mut real = Options {
        includes: options
            .includes
            .iter()
            .map(|dir| places.argument(dir))
            .collect(),
        ..options.clone()
    };
    let portable = Options {
        includes: real
            .includes
            .iter()
            .map(|dir| places.portable(dir).into())
            .collect(),
        ..options.clone()
    };
    real.host_flags.extend(places.prefix_maps());
    [real.into(), portable.into()]
}

/// The name goes into the library, so it holds nothing of this checkout's place.
fn object_name(unit: &Unit, portable_source: &str) -> String {
    let stem = files::name(&unit.source.with_extension(""))
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!(
        "{stem:.40}-{}.o",
        digest::short(&(portable_source, unit.action, &unit.architecture))
    )
}
