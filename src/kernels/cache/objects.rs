//! Decides by content whether an object is still good.
//!
//! Beside each object is a record: the key of its command, the object's stamp, the seconds it took, and a hash and
//! stamp for each file that it was made from. The record is written last, so a half-made object has none.

use std::collections::BTreeMap;
use std::fs;
use std::io::Result;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::base::{digest, files};

fn record_of(object: &Path) -> PathBuf {
    object.with_file_name(format!("{}.inputs", files::name(object)))
}

pub(crate) struct Cache {
    /// Files under these folders are hashed on every run. Elsewhere an unchanged stamp is believed.
    edited_in: Vec<PathBuf>,
    /// Each file's stamp and hash, worked out once however many sources include it.
    known: BTreeMap<String, (String, String)>,
}

/// What an earlier run left.
#[derive(Default)]
pub(crate) struct Previous {
    pub is_fresh: bool,
    pub took: Option<Duration>,
}

impl Cache {
    pub fn new(edited_in: Vec<PathBuf>) -> Cache {
        Cache { edited_in, known: BTreeMap::new() }
    }

    /// `recorded` is a stamp and hash from an earlier run.
    fn fingerprint(&mut self, path: &str, recorded: Option<(&str, &str)>) -> Option<&(String, String)> {
        if !self.known.contains_key(path) {
            let stamp = files::stamp(path.as_ref())?;
            let is_edited = self.edited_in.iter().any(|dir| Path::new(path).starts_with(dir));
            let hash = match recorded {
                Some((before, hash)) if before == stamp && !is_edited => hash.to_owned(),
                _ => digest::of_file(path.as_ref()).ok()?,
            };
            self.known.insert(path.to_owned(), (stamp, hash));
        }
        self.known.get(path)
    }

    pub fn look_up(&mut self, object: &Path, key: &str) -> Previous {
        let record = files::read_text(&record_of(object)).unwrap_or_default();
        let mut lines = record.lines();
        let (Some(made_by), Some(stamp), Some(took)) = (lines.next(), lines.next(), lines.next()) else {
            return Previous::default();
        };
        let mut is_fresh =
            made_by == key && files::stamp(object).as_deref() == Some(stamp) && record.ends_with("\nend\n");
        for line in lines.filter(|&line| line != "end") {
            let parts = line.split_once(' ').and_then(|(hash, rest)| Some((hash, rest.split_once(' ')?)));
            let Some((hash, (stamp, path))) = parts else { return Previous::default() };
            is_fresh &= self.fingerprint(path, Some((stamp, hash))).is_some_and(|now| now.1 == hash);
        }
        Previous { is_fresh, took: took.parse().ok().map(Duration::from_millis) }
    }

    /// Moves a finished object into place, and vouches for it unless an input changed while it was compiled.
    pub fn store(&mut self, made: &Path, object: &Path, key: &str, inputs: &[String], at: SystemTime) -> Result<()> {
        let record = record_of(object);
        fs::remove_file(&record).or_else(|error| if record.exists() { Err(error) } else { Ok(()) })?;
        fs::rename(made, object).or_else(|_| fs::copy(made, object).map(drop))?;
        let took = at.elapsed().unwrap_or_default().as_millis();
        let mut text = format!("{key}\n{}\n{took}\n", files::stamp(object).unwrap_or_default());
        let while_compiling = at..=SystemTime::now();
        for path in inputs {
            let modified = fs::metadata(path).and_then(|metadata| metadata.modified());
            if self.known.get(path).is_some_and(|(stamp, _)| files::stamp(path.as_ref()).as_ref() != Some(stamp)) {
                self.known.remove(path);
            }
            let is_settled = modified.is_ok_and(|time| !while_compiling.contains(&time));
            let Some((stamp, hash)) = self.fingerprint(path, None).filter(|_| is_settled) else { return Ok(()) };
            text += &format!("{hash} {stamp} {path}\n");
        }
        files::write(&record, (text + "end\n").as_bytes())
    }

    /// Every file that an object was made from.
    pub fn inputs(&self) -> Vec<String> {
        self.known.keys().cloned().collect()
    }
}
