//! The options of each source. Sources that the same calls of `customize` match form a group.

use std::path::PathBuf;
use std::rc::Rc;

use super::sources;
use super::spec::{Output, Spec};
use super::toolchain::{Options, Toolchain};
use crate::base::{Code, Finding, Result};
use crate::context::Context;
use crate::discover::Libtorch;

pub(super) struct Groups {
    pub options: Vec<Rc<Options>>,
    /// Each source, with the position of its options.
    pub sources: Vec<(PathBuf, usize)>,
    /// All that any group has.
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
        let filters = spec.customs.iter().map(|(pattern, _)| sources::filter(&context.machine, pattern));
        let filters = filters.collect::<Result<Vec<_>>>()?;
        let (mut memberships, mut options, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        for path in paths {
            let membership: Vec<_> = (0..filters.len()).filter(|&index| filters[index].matches(path)).collect();
            let group = memberships.iter().position(|known| *known == membership).unwrap_or(options.len());
            if group == options.len() {
                let mut file = spec.common.clone();
                membership.iter().for_each(|&index| file.apply(&spec.customs[index].1));
                options.push(Rc::new(toolchain.options(context, spec, &file, libtorch)?));
                memberships.push(membership);
            }
            sources.push((path.clone(), group));
        }
        let union = Options::union(&options);
        let has_other_list = |own: &Rc<Options>| own.architectures.list != union.architectures.list;
        if spec.separate && spec.output == Output::Library && options.iter().any(has_other_list) {
            return Err(Finding::fault(Code::Architecture, "Kernels::customize gives some files other architectures")
                .why("with separate compilation, all files are linked for each of them")
                .fix("give those files a compile() of their own"));
        }
        Ok(Groups { union, options, sources })
    }
}
