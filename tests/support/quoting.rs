//! Seeded text that is to reach the host compiler as it is written, through a real nvcc.

use fastrand::Rng;

/// Those before `MANGLED` are the ones that nvcc's own `-D` and `-I` are trusted with.
const PIECES: [&str; 34] = [
    "a", "7", " ", "  ", "=", ";", "é", "(", ")", "&", "|", "<", ">", "^", "!", "%PATH%", "%", "#",
    "*", "?", "~", "@", "{", "\t", "'", "$HOME", "`id`", ",", "\"", "\\", "\\\\", "\\\"", "\\,",
    "\"\"",
];
const MANGLED: usize = 24;

/// One compile's worth, each as the host compiler must get it.
pub struct Case {
    pub seed: u64,
    /// For the script driver.
    pub words: Vec<String>,
    expected: Vec<String>,
}

/// Even seeds have only text that nvcc is to pass on by itself. `root` is where the include folders would be.
pub fn case(seed: u64, root: &str) -> Case {
    case_ending(seed, root, "")
}

/// With `end` after each define's value.
pub fn case_ending(seed: u64, root: &str, end: &str) -> Case {
    let mut rng = Rng::with_seed(seed);
    let is_windows = root.contains('\\');
    let mut text = |pieces: &[&'static str]| {
        String::from_iter((0..rng.usize(1..6)).map(|_| pieces[rng.usize(..pieces.len())]))
    };
    let pieces = if seed.is_multiple_of(2) {
        &PIECES[..MANGLED]
    } else {
        &PIECES[..]
    };
    let mut in_names = pieces.to_vec();
    in_names
        .retain(|piece| !is_windows || !piece.contains(['"', '\\', '<', '>', '|', '*', '?', '\t']));
    let mut case = Case {
        seed,
        words: Vec::new(),
        expected: Vec::new(),
    };
    for index in 0..12 {
        let (value, folder, flag) = (
            text(pieces) + end,
            format!("{root}{}{index}", text(&in_names)),
            format!("-DH{index}={}", text(&PIECES)),
        );
        case.words.extend([
            format!("define=D{index}:={value}"),
            format!("include={folder}"),
            format!("host_flag={flag}"),
        ]);
        case.expected
            .extend([format!("-DD{index}={value}"), format!("-I{folder}"), flag]);
    }
    case
}

impl Case {
    pub fn add_host_flag(&mut self, flag: &str) {
        self.words.push(format!("host_flag={flag}"));
        self.expected.push(flag.to_owned());
    }

    /// `received` has the arguments of one run of the host compiler, each on a line.
    #[track_caller]
    pub fn check(&self, received: &str) {
        // nvcc parts `-D` from its value, and on Windows it spells a folder with `/`.
        let received = received.replace("\n-D\n", "\n-D");
        for expected in &self.expected {
            let is_it = |line: &str| {
                line == expected
                    || (expected.starts_with("-IZ:") && line == expected.replace('\\', "/"))
            };
            assert!(
                received.split('\n').any(is_it),
                "seed {}: {expected:?} is not in\n{received}",
                self.seed
            );
        }
    }
}
