//! The way from a builder to a plan: discover, check, compile, plan.

use std::fs;
use std::path::{Path, PathBuf};

use super::compile::{self, COMPILE_TIMEOUT, Compiler, Options, Unit};
use super::nvcc::{self, Nvcc};
use super::{Compiled, Kernels, Output, embed, hipcc, sources};
use crate::binary::system::System;
use crate::check::{self, Code, Finding, Result};
use crate::choices::Choices;
use crate::configure::{Request, Selection, Wanted};
use crate::context::Context;
use crate::discover::libraries::{self, LibraryFiles};
use crate::discover::libtorch::{Backend, Libtorch};
use crate::discover::toolkit::Toolkit;
use crate::discover::toolkit_search::{self, Need};
use crate::discover::{libtorch_search, rocm};
use crate::link::{Directive, Plan, Role};
use crate::target::Os;
use crate::{files, process, text};

/// One call of `compile`, once its sources and libtorch are known.
struct Build<'a> {
    context: &'a Context,
    kernels: &'a Kernels,
    name: &'a str,
    sources: Vec<PathBuf>,
    /// The libtorch that the kernels are compiled against.
    libtorch: Option<Libtorch>,
    dir: PathBuf,
    plan: Plan,
    /// The shared libraries that the kernels need.
    shared: Vec<Wanted>,
    cuda_libs: Vec<String>,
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
        let names: Vec<_> = nvcc.architectures.iter().map(|arch| arch.name()).collect();
        // A cubin holds one architecture; everything else holds them all.
        let groups: Vec<_> = nvcc.architectures.chunks(if output == Output::Cubin { 1 } else { names.len() }).collect();
        let variant = |index: usize| if output == Output::Cubin { names[index].as_str() } else { "" };
        let of_source = |source: &PathBuf| -> Vec<_> {
            groups
                .iter()
                .enumerate()
                .map(|(index, group)| self.unit(source, variant(index), nvcc::action(output, source, group)))
                .collect()
        };
        let units: Vec<_> = self.sources.iter().flat_map(of_source).collect();
        compile::units(context, &nvcc.compiler, &units, &self.dir)?;
        let mut objects: Vec<_> = units.into_iter().map(|unit| unit.object).collect();
        if output != Output::Library {
            let images: Vec<_> = objects
                .chunks(groups.len())
                .map(|own| names.iter().cloned().zip(own.iter().cloned()).collect())
                .collect();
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
        let units: Vec<_> = self
            .sources
            .iter()
            .map(|source| self.unit(source, "", hipcc::action(self.kernels.output, source)))
            .collect();
        compile::units(context, &compiler, &units, &self.dir)?;
        let objects: Vec<_> = units.into_iter().map(|unit| unit.object).collect();
        if self.kernels.output != Output::Library {
            let images: Vec<_> = objects.into_iter().map(|object| vec![(String::new(), object)]).collect();
            return Ok(Compiled { files: self.embed(&images)?, architectures });
        }
        let library = self.archive(&objects)?;
        // A ROCm wheel has its own runtime, and a program must have only one.
        let mut dirs =
            self.libtorch.iter().flat_map(|libtorch| libraries::installed_with(context, libtorch)).collect::<Vec<_>>();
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

    fn embed(&mut self, images: &[embed::Images]) -> Result<Vec<PathBuf>> {
        if self.kernels.output == Output::Library {
            return Ok(Vec::new());
        }
        let written = embed::add(
            &mut self.plan,
            &self.context.out_dir()?,
            self.name,
            self.kernels.output,
            &self.sources,
            images,
        )?;
        // The image of a source that is gone must not stay within reach of `include_bytes!`.
        let list = self.dir.join("embedded");
        let before = files::read_text(&list).unwrap_or_default();
        before
            .lines()
            .filter(|path| !written.iter().any(|own| own == Path::new(path)))
            .for_each(|gone| drop(fs::remove_file(gone)));
        self.plan
            .files
            .push((list, written.iter().map(|path| format!("{}\n", path.display())).collect::<String>().into_bytes()));
        Ok(written)
    }

    /// Runs `make` unless `product` was made from these very objects. The receipt is written last.
    fn derive(&self, product: &Path, objects: &[PathBuf], make: &dyn Fn() -> Result<()>) -> Result<()> {
        let receipt = product.with_extension("made-from");
        let stamps: Vec<_> = objects.iter().map(|object| (object, files::stamp(object))).collect();
        let key = || text::digest(&(&stamps, files::stamp(product)));
        if files::read_text(&receipt).is_ok_and(|before| before == key()) {
            return Ok(());
        }
        make()?;
        files::write(&receipt, key().as_bytes()).map_err(|error| Finding::unwritable(&receipt, &error))
    }

    fn device_link(&self, nvcc: &Nvcc, objects: &[PathBuf]) -> Result<PathBuf> {
        let (context, compiler): (_, &Compiler) = (self.context, &nvcc.compiler);
        let linked = self.dir.join("device-link.o");
        self.derive(&linked, objects, &|| {
            let mut command = compiler.command(context, false);
            command.arg("-dlink").args(nvcc.architectures.iter().map(|arch| arch.gencode())).current_dir(&self.dir);
            command.args(objects.iter().map(|object| files::name(object))).args(["-o", &files::name(&linked)]);
            compile::judge(
                context,
                compiler,
                "the device link".as_ref(),
                process::run(&mut command, context.timeout(COMPILE_TIMEOUT)),
            )
        })?;
        Ok(linked)
    }

    fn archive(&mut self, objects: &[PathBuf]) -> Result<PathBuf> {
        let library = self.dir.join(format!("lib{}.a", self.name));
        self.derive(&library, objects, &|| {
            let mut build = cc::Build::new();
            build.cargo_metadata(false).cargo_warnings(false).cargo_output(false).out_dir(&self.dir);
            let (name, objects) = (self.name.to_owned(), objects.to_vec());
            let create = move || build.try_create_archive(&name, objects).map(drop).map_err(|error| error.to_string());
            let created = process::within(self.context.timeout(COMPILE_TIMEOUT), create).flatten();
            created.map_err(|reason| Finding::unwritable(&library, &std::io::Error::other(reason)))
        })?;
        self.plan.search(&self.dir);
        // Nothing refers to the objects of operators that register themselves.
        self.plan.library(format!("static{}={}", if self.kernels.torch { ":+whole-archive" } else { "" }, self.name));
        Ok(library)
    }

    /// The static runtime needs no rpath, so it also serves dependents. With libtorch, its shared one is used.
    fn link_cuda_runtime(&mut self, toolkit: &Toolkit, nvcc: &Nvcc) {
        let (context, target) = (self.context, &self.context.env.target);
        let system = System::new(context, target);
        let mut link_static = |name: &str| {
            let archive = toolkit.static_library(target, name)?;
            if !system.is_default_folder(files::parent(&archive)) {
                self.plan.search(files::parent(&archive));
            }
            self.plan.library(format!("static:-bundle={name}"));
            Some(())
        };
        if self.kernels.separate {
            link_static("cudadevrt");
        }
        if self.libtorch.is_some() || link_static("cudart_static").is_none() {
            self.cuda_libs.push("cudart".to_owned());
        }
        let own_runtime = nvcc.host.own_runtime().filter(|path| !system.is_default_folder(files::parent(path)));
        if let Some(path) = own_runtime.filter(|_| context.env.is_native() && !is_static_program(context)) {
            self.shared.push(Wanted {
                name: "stdc++".into(),
                files: LibraryFiles { shared: Some(path.clone()), link: path },
                role: Role::Named,
            });
        }
        link_cxx_runtime(context, &mut self.plan);
    }

    fn link_shared(&mut self, mut request: Request) -> Result<()> {
        let (context, target) = (self.context, &self.context.env.target);
        // What the package keeps besides is for `configure()` to link.
        request.choices = Choices {
            libtorch: Some(self.libtorch.is_some()),
            keep: Vec::new(),
            cuda_libs: self.cuda_libs.clone(),
            ..request.choices
        };
        let mut shared = std::mem::take(&mut self.shared);
        if let Some(libtorch) = &self.libtorch {
            let name = if libtorch.backend == Backend::Hip { "c10_hip" } else { "c10_cuda" };
            shared.push(Wanted {
                name: name.into(),
                files: LibraryFiles::of_libtorch(libtorch, target, name),
                role: Role::Core,
            });
        }
        let system = System::new(context, target);
        let selection = Selection::new(context, &system, &request.choices, self.libtorch.as_ref(), shared);
        if !context.has_fault() {
            self.plan.append(request.plan(context, &system, selection)?);
        }
        Ok(())
    }
}

fn is_static_program(context: &Context) -> bool {
    context.env.cargo("CARGO_CFG_TARGET_FEATURE").split(',').any(|feature| feature == "crt-static")
}

/// Links the C++ runtime that `cc` would: `CXXSTDLIB`, or the platform's own. An empty value means none.
pub(crate) fn link_cxx_runtime(context: &Context, plan: &mut Plan) {
    let default = match context.env.target.os {
        Os::Windows => "",
        Os::Apple => "c++",
        Os::Linux | Os::Other => "stdc++",
    };
    let chosen = context.env.raw("CXXSTDLIB").map(|name| name.to_string_lossy());
    let name = chosen.as_deref().map_or(default, str::trim);
    match name {
        "" => {}
        _ if is_static_program(context) && !name.contains('=') => plan.library(format!("static:-bundle={name}")),
        _ => plan.library(name),
    }
    // Before glibc 2.34 these are libraries of their own, which C++ code and the static CUDA runtime need.
    if context.env.target.os == Os::Linux && !is_static_program(context) {
        ["dl", "rt", "pthread"].into_iter().for_each(|name| plan.library(name));
    }
}
