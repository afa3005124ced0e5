fn main() {
    println!("cargo::rerun-if-changed=../launch.cu");
    cc::Build::new()
        .cuda(true)
        .file("../launch.cu")
        .compile("launch");
}
