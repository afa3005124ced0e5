//! STAND-INS for Windows programs. A copy of this one plays the program that it is named after.

mod cl;
mod code_page;
mod nvcc;

use std::path::{Path, PathBuf};
use std::process::{Command, exit};
use std::{env, fs};

fn main() {
    let program = env::current_exe().unwrap();
    let arguments: Vec<_> = env::args().skip(1).collect();
    match program
        .file_stem()
        .unwrap()
        .to_str()
        .unwrap()
        .to_lowercase()
        .as_str()
    {
        "cl" => cl::run(&program, &arguments),
        "lib" => exit(
            zig(&program)
                .unwrap()
                .arg("lib")
                .args(arguments)
                .status()
                .unwrap()
                .code()
                .unwrap(),
        ),
        "nvcc" => nvcc::run(&program, &arguments),
        "vswhere" => {
            let studio = beside(&program, "studio.txt").unwrap();
            println!(
                "installationName: VisualStudio/17.14\ninstallationPath: {studio}\ninstallationVersion: 17.14.0.0"
            );
        }
        _ => report(&program, &arguments),
    }
}

fn beside(program: &Path, name: &str) -> Option<String> {
    fs::read_to_string(program.with_file_name(name)).ok()
}

/// The zig that does a stand-in's real work, if it has been given one.
fn zig(program: &Path) -> Option<Command> {
    beside(program, "zig.txt")
        .map(PathBuf::from)
        .map(Command::new)
}

/// Any other program says how it was started, and ends with the status in `STATUS`.
fn report(program: &Path, arguments: &[String]) {
    println!("program: {}", program.display());
    arguments
        .iter()
        .for_each(|argument| println!("argument: {argument}"));
    env::vars().for_each(|(name, value)| println!("{}={value}", name.to_uppercase()));
    exit(env::var("STATUS").map_or(0, |status| status.parse().unwrap()));
}
