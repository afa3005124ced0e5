//! The options of each source. Sources that the same calls of `customize` match form a group.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cuda_link_core::base::{Code, Finding, Result};
use cuda_link_core::context::Context;
use cuda_link_core::discover::Libtorch;

use super::filter::FileIndex;
use super::spec::{Output, Spec};
use super::toolchain::{Options, Toolchain};

pub(super) struct Groups {
    pub options: Vec<Options>,
    /// Each source, with the position of its options.
    pub sources: Vec<(PathBuf, usize)>,
    /// The options of all groups together.
    pub union: Options,
}

impl Groups {
    pub fn new(
        context: &Context,
        spec: &Spec,
        toolchain: &Toolchain,
        libtorch: Option<&Libtorch>,
        paths: &[PathBuf],
    ) -> Result<Groups> {
        let index = FileIndex::new(paths);
        // For each source, the calls of `customize` that match it.
        let mut memberships = vec![Vec::new(); paths.len()];
        for (custom, (pattern, _)) in spec.customs.iter().enumerate() {
            for position in index.select(&context.machine, pattern)? {
                memberships[position].push(custom);
            }
        }
        let (mut groups, mut options, mut sources) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (path, membership) in paths.iter().zip(&memberships) {
            let group = *groups.entry(membership).or_insert(options.len());
            if group == options.len() {
                let mut file = spec.common.clone();
                for &custom in membership {
                    file.apply(&spec.customs[custom].1);
                }
                options.push(toolchain.options(context, spec, &file, libtorch)?);
            }
            sources.push((path.clone(), group));
        }
        let union = Options::union(&options);
        let has_other_list = |group: &Options| group.architectures.list != union.architectures.list;
        if spec.separate && spec.output == Output::Library && options.iter().any(has_other_list) {
            return Err(Finding::fault(
                Code::Architecture,
                "Kernels::customize gives some files other architectures",
            )
            .why("with separate compilation, all files are linked for each of them")
            .fix("give those files a compile() of their own"));
        }
        Ok(Groups {
            union,
            options,
            sources,
        })
    }
}
