//! STAND-IN for nvcc.exe. Its output is the source with its headers put in, and each compile is a line in `../log`.
//! A line of the source can make it misbehave.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::code_page;

pub fn run(program: &Path, arguments: &[String]) {
    let top = program.ancestors().nth(2).unwrap();
    match arguments[0].as_str() {
        "--version" => println!("Cuda compilation tools, release 13.2, V13.2.86"),
        "--list-gpu-code" => println!("sm_75\nsm_80\nsm_86\nsm_90"),
        "--help" => {}
        "--orphan" => drop(Command::new(program).arg("--hold").spawn()),
        "--hold" => hold(top),
        _ => compile(program, top, arguments),
    }
}

/// Keeps the file `held` locked for as long as this process lives.
fn hold(top: &Path) {
    let held = File::create(top.join("held")).unwrap();
    held.lock().unwrap();
    sleep(Duration::from_secs(120));
}

fn compile(program: &Path, top: &Path, arguments: &[String]) {
    let after = |option: &str| {
        arguments
            .iter()
            .skip_while(|word| *word != option)
            .nth(1)
            .unwrap()
    };
    let source = arguments.iter().find(|word| word.ends_with(".cu")).unwrap();
    let mut log = File::options()
        .create(true)
        .append(true)
        .open(top.join("log"))
        .unwrap();
    log.write_all(format!("{}\n", arguments.join(" ")).as_bytes())
        .unwrap();

    let folders = Vec::from_iter(
        arguments
            .iter()
            .filter_map(|word| word.strip_prefix("-I"))
            .map(Path::new),
    );
    let mut read = Vec::new();
    let text = expand(source.as_ref(), &folders, &mut read);
    if text.contains("// hang") {
        Command::new(program).arg("--orphan").status().unwrap();
        sleep(Duration::from_secs(120));
    }
    if text.contains("// slow") {
        // Two compiles at once leave the file `overlap`.
        let busy = File::options()
            .create(true)
            .append(true)
            .read(true)
            .open(top.join("busy"))
            .unwrap();
        if busy.try_lock().is_err() {
            File::create(top.join("overlap")).unwrap();
        }
        sleep(Duration::from_millis(1500));
    }
    for warning in text.lines().filter(|line| line.starts_with("// warning")) {
        std::io::stdout()
            .write_all(&code_page::encode(&format!("{warning}\r\n")))
            .unwrap();
    }
    fs::write(after("-o"), text).unwrap();
    let spelled = |path: &PathBuf| {
        path.to_str()
            .unwrap()
            .replace('\\', "/")
            .replace(' ', "\\ ")
    };
    let rule = format!(
        "{} : {}\r\n",
        after("-o"),
        Vec::from_iter(read.iter().map(spelled)).join(" \\\r\n    ")
    );
    fs::write(after("-MF"), code_page::encode(&rule)).unwrap();
}

fn expand(file: &Path, folders: &[&Path], read: &mut Vec<PathBuf>) -> String {
    read.push(file.to_owned());
    let mut text = String::new();
    for line in fs::read_to_string(file).unwrap().lines() {
        let Some(name) = line
            .strip_prefix("#include \"")
            .and_then(|rest| rest.strip_suffix('"'))
        else {
            text += &format!("{line}\n");
            continue;
        };
        let places = [file.with_file_name(name)]
            .into_iter()
            .chain(folders.iter().map(|dir| dir.join(name)));
        text += &expand(
            &places.into_iter().find(|path| path.is_file()).unwrap(),
            folders,
            read,
        );
    }
    text
}
