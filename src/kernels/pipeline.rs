//! The way from a builder to a plan: discover, check, compile, plan.

use std::path::{Path, PathBuf};

use super::compile::{self, Unit};
use super::compiler::Options;
use super::nvcc::{self};
use super::runtime::link_cxx_runtime;
use super::{Compiled, Kernels, Output, hipcc, sources};
use crate::check::{self, Code, Finding, Result};
use crate::configure::{Request, Wanted};
use crate::context::Context;
use crate::discover::libraries::{self, LibraryFiles};
use crate::discover::libtorch::{Backend, Libtorch};
use crate::discover::toolkit::Toolkit;
use crate::discover::toolkit_search::{self, Need};
use crate::discover::{libtorch_search, rocm};
use crate::lean::Gather;
use crate::link::{Directive, Plan, Role};
use crate::target::Os;
use crate::{files, text};

/// One call of `compile`, once its sources and libtorch are known.
pub(super) struct Build<'a> {
    pub context: &'a Context,
    pub kernels: &'a Kernels,
    pub name: &'a str,
    pub sources: Vec<PathBuf>,
    /// The libtorch that the kernels are compiled against.
    pub libtorch: Option<Libtorch>,
    pub dir: PathBuf,
    pub plan: Plan,
    /// The shared libraries that the kernels need.
    pub shared: Vec<Wanted>,
    pub cuda_libs: Vec<String>,
}

pub(super) fn run(context: &Context, kernels: &Kernels, name: &str) -> Result<(Compiled, Plan)> {
    let name = name.strip_prefix("lib").and_then(|rest| rest.strip_suffix(".a")).unwrap_or(name);
    if name.is_empty()
        || name.starts_with('-')
        || !name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c))
    {
        return Err(Finding::fault(Code::BadValue, format!("{name:?} was given to Kernels::compile as a name"))
            .fix("use letters, digits, `_` and `-`"));
    }
    let dir = context.work_dir()?.join("kernels").join(name);
    let sources = sources::collect(context, kernels)?;
    if let Some(source) =
        sources.iter().find(|source| kernels.output != Output::Library && !sources::is_device_code(source))
    {
        return Err(Finding::fault(Code::KernelSource, format!("{} has no device code to embed", source.display()))
            .fix("compile it into a library"));
    }
    let (plan, shared, cuda_libs) = Default::default();
    let mut build = Build { context, kernels, name, sources, libtorch: None, dir, plan, shared, cuda_libs };
    let compiled = if context.is_docs_build() {
        Compiled { files: build.embed(&[])?, ..Compiled::default() }
    } else {
        build.run()?
    };
    build.plan.directives.push(Directive::Env("CUDA_LINK_ARCHS", compiled.architectures.join(" ")));
    Ok((compiled, build.plan))
}

impl Build<'_> {
    fn run(&mut self) -> Result<Compiled> {
        let (context, kernels) = (self.context, self.kernels);
        check::libtorch::supported_target(&context.env.target)?;
        let mut request = None;
        if kernels.torch {
            let request = request.insert(Request::new(context, &kernels.config.choices)?);
            let libtorch = libtorch_search::require(context, &request.package)?;
            if !matches!(libtorch.backend, Backend::Cuda | Backend::Hip) {
                return Err(check::libtorch::cpu_build(context, &libtorch));
            }
            request.check(context, &libtorch);
            if request.package.torch_sys.may_be_linked() {
                check::tch::staleness(context, &request.package, &libtorch);
            }
            if context.has_fault() {
                return Ok(Compiled::default());
            }
            self.libtorch = Some(libtorch);
        }
        let hint = self.libtorch.clone().or_else(|| toolkit_search::libtorch_hint(context));
        let options = Options::new(context, kernels, self.libtorch.as_ref())?;
        let compiled = match self.cuda_toolkit(hint.as_ref())? {
            Some(toolkit) => self.with_nvcc(&toolkit, &options)?,
            None => self.with_hipcc(hint.as_ref(), &options)?,
        };
        if kernels.output == Output::Library
            && (self.libtorch.is_some() || !self.shared.is_empty() || !self.cuda_libs.is_empty())
        {
            self.link_shared(request.map_or_else(|| Request::new(context, &kernels.config.choices), Ok)?)?;
        }
        Ok(compiled)
    }

    /// The toolkit to compile with, or nothing if this build is for ROCm.
    fn cuda_toolkit(&self, hint: Option<&Libtorch>) -> Result<Option<Toolkit>> {
        let context = self.context;
        let is_hip = match self.kernels.hip.or(self.libtorch.as_ref().map(|libtorch| libtorch.backend == Backend::Hip))
        {
            Some(is_hip) => is_hip,
            None if hint.is_some_and(|libtorch| libtorch.backend == Backend::Hip) => true,
            None if self.sources.iter().any(|source| sources::has_extension(source, &["hip"])) => true,
            None => match toolkit_search::search(context, Need::Compiler, hint)? {
                Some(toolkit) => return Ok(Some(toolkit)),
                None => rocm::search(context, true, hint).is_ok_and(|found| found.is_some()),
            },
        };
        if is_hip { Ok(None) } else { toolkit_search::find(context, Need::Compiler, hint).map(Some) }
    }

    fn unit(&self, source: &Path, variant: &str, action: Vec<String>) -> Unit {
        let stem = files::name(&source.with_extension("")).replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let object = self.dir.join(format!("{stem:.40}-{}.o", text::digest(&(source, variant))));
        Unit { source: source.to_owned(), action, object }
    }

    fn with_nvcc(&mut self, toolkit: &Toolkit, options: &Options) -> Result<Compiled> {
        let (context, output) = (self.context, self.kernels.output);
        if let Some(libtorch) = &self.libtorch {
            check::toolkit::same_major(toolkit, libtorch)?;
            check::toolkit::newer_minor(toolkit, libtorch).into_iter().for_each(|warning| context.report(warning));
        }
        let nvcc = nvcc::set_up(context, self.kernels, toolkit, options)?;
        let names = nvcc.architectures.iter().map(|arch| arch.name()).gather();
        // A cubin holds one architecture; everything else holds them all.
        let groups = nvcc.architectures.chunks(if output == Output::Cubin { 1 } else { names.len() }).gather();
        let variant = |index: usize| if output == Output::Cubin { names[index].as_str() } else { "" };
        let of_source = |source: &PathBuf| -> Vec<_> {
            groups
                .iter()
                .enumerate()
                .map(|(index, group)| self.unit(source, variant(index), nvcc.action(output, source, group)))
                .gather()
        };
        let units = self.sources.iter().flat_map(of_source).gather();
        compile::units(context, &nvcc.compiler, &units, &self.dir)?;
        let mut objects = units.into_iter().map(|unit| unit.object).gather();
        if output != Output::Library {
            let images = objects
                .chunks(groups.len())
                .map(|own| names.iter().cloned().zip(own.iter().cloned()).gather())
                .gather();
            return Ok(Compiled { files: self.embed(&images)?, architectures: names });
        }
        if self.kernels.separate {
            objects.push(self.device_link(&nvcc, &objects)?);
        }
        let library = self.archive(&objects)?;
        self.link_cuda_runtime(toolkit, &nvcc);
        Ok(Compiled { files: vec![library], architectures: names })
    }

    fn with_hipcc(&mut self, hint: Option<&Libtorch>, options: &Options) -> Result<Compiled> {
        let (context, target) = (self.context, &self.context.env.target);
        let (program, rocm) = rocm::find_compiler(context, hint)?;
        let (compiler, architectures) = hipcc::set_up(context, self.kernels, program, &rocm, options)?;
        let units = self
            .sources
            .iter()
            .map(|source| self.unit(source, "", hipcc::action(self.kernels.output, source)))
            .gather();
        compile::units(context, &compiler, &units, &self.dir)?;
        let objects = units.into_iter().map(|unit| unit.object).gather();
        if self.kernels.output != Output::Library {
            let images = objects.into_iter().map(|object| vec![(String::new(), object)]).gather();
            return Ok(Compiled { files: self.embed(&images)?, architectures });
        }
        let library = self.archive(&objects)?;
        // A ROCm wheel has its own runtime, and a program must have only one.
        let mut dirs = self.libtorch.iter().flat_map(|libtorch| libraries::installed_with(context, libtorch)).gather();
        dirs.extend(rocm.lib_dirs);
        let shared = libraries::shared_in(target, &dirs, "amdhip64").ok_or_else(|| {
            Finding::fault(
                Code::MissingLibrary,
                format!("the HIP runtime, amdhip64, is not in {}", rocm.root.display()),
            )
            .fix("install ROCm's HIP runtime")
        })?;
        let link = if target.os == Os::Windows { rocm.root.join("lib").join("amdhip64.lib") } else { shared.clone() };
        self.shared.push(Wanted {
            name: "amdhip64".into(),
            files: LibraryFiles { shared: Some(shared), link },
            role: Role::Named,
        });
        link_cxx_runtime(context, &mut self.plan);
        Ok(Compiled { files: vec![library], architectures })
    }
}
