unsafe extern "C" {
    safe fn report();
}

fn main() {
    report();
}
