//! A build script that takes its calls from the command line: `script-driver ACTION[+ACTION...] [method=value ...]`.
//! The tests run it with a made-up environment, which is much quicker than a cargo build for each case.

use cuda_link::{Config, Cudart, Error, Kernels, Libtorch, Output, Toolkit};

fn main() -> Result<(), Error> {
    let mut arguments = std::env::args().skip(1);
    let actions = arguments.next().expect("an action");
    let (mut config, mut kernels) = (Config::new(), Kernels::new());
    let (mut name, mut show_costs) = ("kernels".to_owned(), false);
    for argument in arguments {
        let (method, value) = argument.split_once('=').unwrap_or((&argument, "true"));
        let on = value == "true";
        match method {
            "libtorch" => _ = config.libtorch(on),
            "require_gpu" => _ = config.require_gpu(on),
            "gpu" => _ = config.gpu(on),
            "keep" => _ = config.keep(value),
            "cuda_lib" => _ = config.cuda_lib(value),
            "cuda_lib_static" => _ = config.cuda_lib_static(value),
            "pin" => _ = config.pin(on),
            "file" => _ = kernels.file(value),
            "glob" => _ = kernels.glob(value),
            "exclude" => _ = kernels.exclude(value),
            "customize" => customize(&mut kernels, value),
            "require_arch" => _ = kernels.require_arch(on),
            "per_thread_stream" => _ = kernels.per_thread_stream(on),
            "shared_cudart" => _ = kernels.cudart(if on { Cudart::Shared } else { Cudart::Static }),
            "jobs" => _ = kernels.jobs(value.parse().expect("a number")),
            "include" => _ = kernels.include(value),
            "define" => {
                let (name, value) = value.split_once(":=").unwrap_or(("VALUE", value));
                kernels.define(name, value);
            }
            "defines" => {
                for number in 0..value.parse().expect("a number") {
                    kernels.define(&format!("ONE_OF_MANY_{number}"), "some long text");
                }
            }
            "std" => _ = kernels.std(value),
            "flag" => _ = kernels.flag(value),
            "host_flag" => _ = kernels.host_flag(value),
            "arch" => _ = kernels.arch(value),
            "torch" => _ = kernels.torch(on),
            "device_debug" => _ = kernels.device_debug(on),
            "debug_info" => _ = kernels.debug_info(on),
            "hip" => _ = kernels.hip(on),
            "separate" => _ = kernels.separate_compilation(on),
            "cubin" => _ = kernels.output(Output::Cubin),
            "fatbin" => _ = kernels.output(Output::Fatbin),
            "ptx" => _ = kernels.output(Output::Ptx),
            "costs" => show_costs = on,
            "name" => value.clone_into(&mut name),
            _ => panic!("there is no method called {method}"),
        }
    }
    for action in actions.split('+') {
        match action {
            "configure" => _ = config.configure(),
            "try_configure" => {
                println!(
                    "outcome: {:?}",
                    config
                        .try_configure()
                        .map(drop)
                        .map_err(|error| error.code())
                )
            }
            "compile" => _ = kernels.compile(&name),
            "compile_other" => _ = kernels.clone().define("OTHER", None).compile(&name),
            "try_compile" => {
                println!(
                    "outcome: {:?}",
                    kernels
                        .try_compile(&name)
                        .map(drop)
                        .map_err(|error| error.code())
                )
            }
            "architectures" => {
                for arch in kernels.architectures()? {
                    println!("architecture: {arch} {} {}", arch.number(), arch.is_ptx());
                }
            }
            "cc_build" => Toolkit::find()?.cc_build()?.file("k.cu").compile(&name),
            "supported" => Toolkit::find()?
                .architectures()?
                .iter()
                .for_each(|arch| println!("supported: {arch}")),
            "library_version" => println!("version: {}", Toolkit::find()?.library_version(&name)?),
            "view" => println!("view: {}", Toolkit::find()?.view()?.display()),
            "view_env" => Toolkit::find()?
                .view_env()?
                .iter()
                .for_each(|(name, value)| println!("{name}={}", value.display())),
            "libtorch" => {
                let found = Libtorch::find()?;
                println!(
                    "root: {}\nlib: {}\nvia: {}",
                    found.root().display(),
                    found.lib_dir().display(),
                    found.found_via()
                );
                println!(
                    "version: {}",
                    found.version().map(ToString::to_string).unwrap_or_default()
                );
                println!(
                    "backend: {} {}",
                    found.backend(),
                    found.backend_version().unwrap_or_default()
                );
                println!("abi: {:?}", found.cxx11_abi());
                found
                    .include_dirs()
                    .iter()
                    .for_each(|dir| println!("include: {}", dir.display()));
            }
            "toolkit" => {
                let found = Toolkit::find()?;
                println!(
                    "root: {}\nvia: {}\nversion: {}",
                    found.root().display(),
                    found.found_via(),
                    found.version()
                );
                found
                    .nvcc()
                    .iter()
                    .for_each(|nvcc| println!("nvcc: {}", nvcc.display()));
                found
                    .include_dirs()
                    .iter()
                    .for_each(|dir| println!("include: {}", dir.display()));
                found
                    .lib_dirs()
                    .iter()
                    .for_each(|dir| println!("lib: {}", dir.display()));
            }
            _ => panic!("there is no action called {action}"),
        }
    }
    // Peak memory and bytes read, without those of child processes.
    for file in ["/proc/self/status", "/proc/thread-self/io"]
        .into_iter()
        .filter(|_| show_costs)
    {
        println!("{}", std::fs::read_to_string(file).unwrap());
    }
    Ok(())
}

/// `PATTERN method=value ...`
fn customize(kernels: &mut Kernels, words: &str) {
    let mut words = words.split(' ');
    kernels.customize(words.next().expect("a pattern"), |file| {
        for (method, value) in words.map(|word| word.split_once('=').expect("a value")) {
            match method {
                "arch" => file.arch(value),
                "define" => file.define("VALUE", value),
                "include" => file.include(value),
                "std" => file.std(value),
                "flag" => file.flag(value),
                "host_flag" => file.host_flag(value),
                _ => panic!("there is no method called {method}"),
            };
        }
    });
}
