//! Stand-ins for libtorch and the toolkit. The ELF ones are small C libraries that really link and load.

use std::path::{Path, PathBuf};

use super::{REPOSITORY, Run, images, link, shell_script, text, write};

pub const WARP_SIZE: &str = "?warp_size@cuda@at@@YAHXZ";
pub const SITE: &str = "lib/python3.12/site-packages";

pub fn function(symbol: &str, value: i32) -> String {
    format!("int {symbol}(void) {{ return {value}; }}\n")
}

/// Builds a shared library with no C library. Its SONAME is its file name unless `flags` has `--no-soname`.
pub fn shared(path: impl AsRef<Path>, code: &str, needs: &[&Path], flags: &[&str]) -> PathBuf {
    let path = path.as_ref();
    let source = write(path.with_file_name(".source.c"), code);
    let soname = (!flags.contains(&"--no-soname"))
        .then(|| format!("-Wl,-soname,{}", path.file_name().unwrap().display()));
    let flags = flags.iter().filter(|flag| **flag != "--no-soname");
    let run = Run::new("cc")
        .args(["-shared", "-fPIC", "-nostdlib", "-Wl,--no-as-needed", "-o"])
        .args([path, &source]);
    run.args(soname).args(needs).args(flags).ok();
    std::fs::remove_file(source).unwrap();
    path.to_owned()
}

/// How a stand-in libtorch differs from the usual one.
#[derive(Clone, Copy)]
pub struct Torch {
    pub version: &'static str,
    pub backends: &'static [&'static str],
    pub old_abi: bool,
    /// What `get_num_threads` returns, which tells one copy from another.
    pub threads: i32,
}

pub const CUDA: Torch = Torch {
    version: "2.15.0+cu132",
    backends: &["torch_cuda"],
    old_abi: false,
    threads: 7,
};
pub const CPU: Torch = Torch {
    version: "2.15.0+cpu",
    backends: &[],
    ..CUDA
};
pub const ROCM: Torch = Torch {
    version: "2.15.0+rocm7.1",
    backends: &["torch_hip"],
    ..CUDA
};

impl Torch {
    /// The libraries alone. `needs` are the backend's further dependencies.
    pub fn libraries(self, lib: &Path, needs: &[&Path]) {
        let rpath = [
            "-Wl,--disable-new-dtags,-rpath,$ORIGIN:$ORIGIN/../../nvidia/cu13/lib:$ORIGIN/../../nvidia/nccl/lib",
        ];
        let with_string = if self.old_abi {
            "_ZN3c105Error4whatERKSs"
        } else {
            "_ZN3c105Error4whatB5cxx11Ev"
        };
        let c10 = [
            "_ZN3c1015GetCPUAllocatorEv",
            with_string,
            "_ZN3c104Warn4warnEv",
        ]
        .map(|name| function(name, 0))
        .concat();
        let c10 = shared(lib.join("libc10.so"), &c10, &[], &rpath);
        let cpu =
            function("_ZN2at15get_num_threadsEv", self.threads) + &function("_ZN2at4initEv", 0);
        let cpu = shared(lib.join("libtorch_cpu.so"), &cpu, &[&c10], &rpath);
        for (index, name) in self.backends.iter().enumerate() {
            let anchor = if index == 0 {
                "_ZN2at4cuda9warp_sizeEv"
            } else {
                "_ZN2at6native4sortEv"
            };
            shared(
                lib.join(format!("lib{name}.so")),
                &(function(anchor, 32) + &fatbin("sm_80 sm_90 compute_90")),
                &[&[cpu.as_path()], needs].concat(),
                &rpath,
            );
        }
        shared(lib.join("libtorch.so"), "", &[&cpu], &rpath);
    }

    pub fn headers(self, root: &Path) {
        let numbers: Vec<_> = self.version.split(['.', '+']).collect();
        let lines = ["MAJOR", "MINOR", "PATCH"]
            .iter()
            .zip(numbers)
            .map(|(part, number)| format!("#define TORCH_VERSION_{part} {number}\n"));
        write(
            root.join("include/torch/headeronly/version.h"),
            lines.collect::<String>(),
        );
        write(
            root.join("include/torch/csrc/api/include/torch/version.h"),
            "#include <torch/headeronly/version.h>\n",
        );
    }

    /// As the zip unpacks.
    pub fn zip(self, root: impl AsRef<Path>) -> PathBuf {
        let root = root.as_ref();
        self.libraries(&root.join("lib"), &[]);
        self.headers(root);
        write(root.join("build-version"), format!("{}\n", self.version));
        root.to_owned()
    }

    /// As pip installs it into a venv, with NVIDIA's wheels beside it. Returns torch's folder.
    pub fn wheel(self, prefix: impl AsRef<Path>) -> PathBuf {
        let site = venv(prefix.as_ref());
        let mut needs = Vec::new();
        if self.backends.contains(&"torch_cuda") {
            let lib = site.join("nvidia/cu13/lib");
            let own_folder = ["-Wl,--enable-new-dtags,-rpath,$ORIGIN"];
            let lt = shared(
                lib.join("libcublasLt.so.13"),
                &function("cublasLtGetVersion", 13),
                &[],
                &own_folder,
            );
            needs.push(shared(
                lib.join("libcublas.so.13"),
                &function("cublasGetVersion", 13),
                &[&lt],
                &own_folder,
            ));
            needs.push(shared(
                lib.join("libcudart.so.13"),
                &function("cudaFree", 0),
                &[],
                &[],
            ));
            needs.push(shared(
                site.join("nvidia/nccl/lib/libnccl.so.2"),
                &function("ncclGetVersion", 2),
                &[],
                &[],
            ));
        }
        let root = site.join("torch");
        self.libraries(
            &root.join("lib"),
            &needs.iter().map(PathBuf::as_path).collect::<Vec<_>>(),
        );
        self.headers(&root);
        self.package(&root);
        root
    }

    fn package(self, root: &Path) {
        let cuda = if self.version.contains("+cu") {
            "'13.2'"
        } else {
            "None"
        };
        write(root.join("__init__.py"), "");
        write(
            root.join("version.py"),
            format!(
                "__all__ = ['__version__', 'cuda']\n__version__ = '{}'\ncuda: Optional[str] = {cuda}\n",
                self.version
            ),
        );
    }

    /// DLLs in `bin`, import libraries in `lib`. The backend imports `imports`.
    pub fn dlls(self, bin: &Path, lib: &Path, imports: &[&str]) {
        let add = |name: &str, imports: &[&str], export: &str| {
            write(
                bin.join(format!("{name}.dll")),
                images::dll(imports, &[export]),
            );
            write(
                lib.join(format!("{name}.lib")),
                images::import_library(&[export]),
            );
        };
        add(
            "c10",
            &["KERNEL32.dll", "api-ms-win-crt-heap-l1-1-0.dll"],
            "c10_init",
        );
        add("torch_cpu", &["C10.DLL"], "?get_num_threads@at@@YAHXZ");
        self.backends
            .iter()
            .for_each(|name| add(name, &[&["torch_cpu.dll"], imports].concat(), WARP_SIZE));
    }

    pub fn windows_wheel(self, prefix: &Path, imports: &[&str]) -> PathBuf {
        write(prefix.join("pyvenv.cfg"), "version = 3.12.1\n");
        let root = prefix.join("Lib/site-packages/torch");
        self.dlls(&root.join("lib"), &root.join("lib"), imports);
        self.package(&root);
        root
    }

    pub fn dylibs(self, root: &Path) -> PathBuf {
        write(
            root.join("lib/libc10.dylib"),
            images::dylib("@rpath/libc10.dylib", &["/usr/lib/libc++.1.dylib"], &[]),
        );
        write(
            root.join("lib/libtorch_cpu.dylib"),
            images::dylib(
                "@rpath/libtorch_cpu.dylib",
                &["@rpath/libc10.dylib"],
                &["@loader_path"],
            ),
        );
        self.headers(root);
        root.to_owned()
    }
}

/// A venv whose interpreter fails if it is started. Returns its site-packages.
pub fn venv(prefix: &Path) -> PathBuf {
    write(
        prefix.join("pyvenv.cfg"),
        "home = /usr/bin\nversion = 3.12.1\n",
    );
    for name in ["python", "python3"] {
        shell_script(
            prefix.join("bin").join(name),
            "echo Python was started; exit 1",
        );
    }
    std::fs::create_dir_all(prefix.join(SITE)).unwrap();
    prefix.join(SITE)
}

/// The variables that activating a venv sets.
pub fn activated(prefix: &Path) -> [(&'static str, String); 2] {
    [
        ("VIRTUAL_ENV", text(prefix)),
        (
            "PATH",
            format!(
                "{}/bin:{}",
                prefix.display(),
                super::variable("PATH").unwrap()
            ),
        ),
    ]
}

pub fn cuda_header(include: &Path, release: &str) {
    let (major, minor) = release.split_once('.').unwrap();
    let number = major.parse::<u32>().unwrap() * 1000 + minor.parse::<u32>().unwrap() * 10;
    write(
        include.join("cuda_runtime_api.h"),
        format!("#define CUDART_VERSION  {number}\n"),
    );
    write(include.join("cuda_runtime.h"), "");
}

/// The stand-in for nvcc, in `root/bin`.
pub fn nvcc(root: &Path, release: &str) -> PathBuf {
    let script = super::read(Path::new(REPOSITORY).join("tests/stand-ins/nvcc"));
    write(root.join("release"), format!("{release}\n"));
    write(root.join("dryrun.txt"), "");
    let older = if release.starts_with("13") {
        "sm_110\n"
    } else {
        "sm_50\nsm_60\nsm_70\nsm_72\n"
    };
    write(
        root.join("targets.txt"),
        format!("{older}sm_75\nsm_80\nsm_86\nsm_87\nsm_89\nsm_90\nsm_120\nsm_100\n"),
    );
    shell_script(root.join("bin/nvcc"), &script)
}

/// A toolkit with a compiler, its headers in `include` and its runtime in `lib`, both under `root`.
pub fn toolkit_in(root: impl AsRef<Path>, release: &str, include: &str, lib: &str) -> PathBuf {
    let root = root.as_ref();
    nvcc(root, release);
    cuda_header(&root.join(include), release);
    let major = release.split('.').next().unwrap();
    let cudart = shared(
        root.join(lib).join(format!("libcudart.so.{major}")),
        &function("cudaFree", 0),
        &[],
        &[],
    );
    link(
        cudart.file_name().unwrap(),
        cudart.with_file_name("libcudart.so"),
    );
    write(root.join(lib).join("libcudart_static.a"), "!<arch>\n");
    root.to_owned()
}

pub fn toolkit(root: impl AsRef<Path>, release: &str) -> PathBuf {
    toolkit_in(root, release, "include", "lib64")
}

/// A Windows toolkit without a compiler, with its DLLs in `bin`.
pub fn windows_toolkit(root: impl AsRef<Path>, release: &str, bin: &str) -> PathBuf {
    let root = root.as_ref();
    cuda_header(&root.join("include"), release);
    let major = release.split('.').next().unwrap();
    for name in ["cudart", "cublas"] {
        write(
            root.join(bin).join(format!("{name}64_{major}.dll")),
            images::dll(&[], &[release]),
        );
        write(
            root.join(format!("lib/x64/{name}.lib")),
            images::import_library(&[name]),
        );
    }
    root.to_owned()
}

/// C code for one source file's fatbin. Each target is as `-gencode` names it; PTX is that of CUDA 13.2.
pub fn fatbin(targets: &str) -> String {
    let mut words: Vec<u32> = vec![
        0xba55_ed50,
        0x0010_0001,
        48 * targets.split(' ').count() as u32,
        0,
    ];
    for target in targets.split(' ') {
        let (kind, name) = target.split_once('_').unwrap();
        let flags = u32::from(name.ends_with('a')) << 20 | u32::from(name.ends_with('f')) << 21;
        let capability = name.trim_end_matches(['a', 'f']).parse().unwrap();
        words.extend([
            if kind == "sm" { 2 } else { 1 },
            48,
            0,
            0,
            0,
            0,
            9 << 16 | 2,
            capability,
            0,
            0,
            flags,
            0,
        ]);
    }
    let (name, words) = (
        targets.replace(' ', "_"),
        format!("{words:?}").replace(['[', ']'], ""),
    );
    format!(
        "__attribute__((used, aligned(8), section(\".nv_fatbin\"))) static const unsigned {name}[] = {{{words}}};\n"
    )
}

/// A driver in `lib`, and in `bin` an nvidia-smi that prints `summary` and lists GPUs of these capabilities.
pub fn driver(lib: &Path, bin: &Path, summary: &str, capabilities: &[&str]) {
    shared(lib.join("libcuda.so.1"), "", &[], &[]);
    let gpus = capabilities
        .iter()
        .enumerate()
        .map(|(index, capability)| format!("echo {capability}, GPU-{index}abc; "));
    let instances = "echo 'GPU 1: A (UUID: GPU-1abc)'; echo '  MIG 1g Device 0: (UUID: MIG-77)'";
    let body = format!(
        "case $1 in '') echo '{summary}';; -L) {instances};; *) {};; esac",
        String::from_iter(gpus)
    );
    shell_script(bin.join("nvidia-smi"), &body);
}
