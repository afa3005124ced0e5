//! What cuda-link costs, beside its peers: `cargo bench`, or `cargo bench -- configure doctor kernels` and so on.
//! It prints the tables of docs/performance.md, and asserts only that each result is right.

#[path = "../../tests/support/mod.rs"]
mod support;

mod builds;
mod candle;
mod configure;
mod entries;
mod growth;
mod kernels;
mod torch_sys;

/// Runs the script again as a child, and notes the seconds and the CPU seconds that it took.
const STOPWATCH: &str = r#"
fn main() {
    if std::env::var_os("IS_TIMED").is_some() {
        return script().unwrap();
    }
    let mut time = std::process::Command::new("time");
    time.args(["-o", &std::env::var("COSTS").unwrap(), "-f", "%e %U %S"]).arg(std::env::current_exe().unwrap());
    assert!(time.env("IS_TIMED", "1").status().unwrap().success());
}"#;

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median seconds of `count` runs.
fn timed(count: usize, run: impl Fn() -> support::Run) -> f64 {
    median((0..count).map(|_| run().ok().took.as_secs_f64()).collect())
}

/// A run whose first argument is the program to measure.
fn with_cpu_time() -> support::Run {
    support::Run::new(support::tool("time", "apt-get install time")).args(["-f", "%U %S"])
}

/// User and system time, with that of all children.
fn cpu_seconds(outcome: &support::Outcome) -> f64 {
    outcome
        .stderr
        .lines()
        .last()
        .unwrap()
        .split(' ')
        .map(|seconds| seconds.parse::<f64>().unwrap())
        .sum()
}

fn main() {
    let asked: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let parts: [(&str, fn()); 13] = [
        ("configure", configure::script),
        ("doctor", configure::doctor),
        ("exec", configure::exec),
        ("wrapper", configure::wrapper),
        ("kernels", kernels::run),
        ("scheduler", kernels::scheduler),
        ("candle", candle::local),
        ("rivals", candle::rivals),
        ("torch-sys", torch_sys::run),
        ("sccache", candle::through_sccache),
        ("entries", entries::run),
        ("growth", growth::run),
        ("clean", builds::alone),
    ];
    for (name, part) in parts
        .into_iter()
        .filter(|(name, _)| asked.is_empty() || asked.iter().any(|word| word == name))
    {
        println!("\n## {name}\n");
        part();
    }
}
