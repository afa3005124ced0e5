fn main() {
    cuda_link::configure();
}
