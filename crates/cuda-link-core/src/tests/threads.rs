use std::time::{Duration, Instant};

use crate::base::process;

#[test]
fn a_panic_on_a_worker_is_an_error_at_once() {
    let started = Instant::now();
    let outcome = process::within(Duration::from_secs(60), || -> Result<(), String> {
        panic!("on purpose")
    });
    assert!(
        outcome.unwrap_err().to_string().contains("crashed") && started.elapsed().as_secs() < 30
    );
}
