fn main() -> Result<(), cudarc::nvrtc::CompileError> {
    println!(
        "{}",
        cudarc::nvrtc::compile_ptx("__global__ void late() {}")?.to_src()
    );
    Ok(())
}
