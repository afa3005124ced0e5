//! The `cargo cuda-link` command.

fn main() -> std::process::ExitCode {
    cuda_link::__cli_main()
}
