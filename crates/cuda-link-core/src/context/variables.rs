//! Reads environment variables. Each read of a user's variable is recorded, and later printed as a
//! `rerun-if-env-changed` line.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::derived::Derived;
use super::setting::Setting;
use crate::base::{Code, Finding, Os, Result, Target, files};

/// Why a build skips finding, compiling and linking.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Skip {
    /// `DOCS_RS`
    ForDocs,
    /// `CUDA_LINK_SKIP`
    ForLint,
}

pub struct Variables {
    /// Every variable, for passing to child processes. A read from this map is not recorded.
    pub all: HashMap<String, OsString>,
    read: RefCell<BTreeSet<String>>,
    pub(super) host: Target,
    pub(super) target: Target,
}

impl Variables {
    /// Takes the variables of this process, and the host and target that cargo names in them.
    pub fn current() -> Variables {
        let all = Variables::of_process();
        // Outside a build script these names mean other things. Some shells set HOST to the
        // machine's name.
        if all.contains_key("OUT_DIR")
            && let (Some(host), Some(target)) = (all.get("HOST"), all.get("TARGET"))
        {
            let host = Target::parse(&host.to_string_lossy());
            let target = Target::parse(&target.to_string_lossy());
            return Variables::new(all, host, target);
        }
        Variables::new(all, Target::running(), Target::running())
    }

    pub fn of_process() -> HashMap<String, OsString> {
        std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value))
            .collect()
    }

    pub fn new(mut all: HashMap<String, OsString>, host: Target, target: Target) -> Variables {
        // Windows ignores the letter case of a variable's name.
        if host.os == Os::Windows {
            let to_upper = |(name, value): (String, _)| (name.to_ascii_uppercase(), value);
            all = all.into_iter().map(to_upper).collect();
        }
        Variables {
            all,
            read: RefCell::default(),
            host,
            target,
        }
    }

    /// Reads a variable without recording the read. This is for variables that cargo sets, and for
    /// those that cannot change the result.
    pub fn untracked(&self, name: &str) -> Option<&OsStr> {
        let value = match self.host.os {
            Os::Windows => self.all.get(&name.to_ascii_uppercase()),
            _ => self.all.get(name),
        };
        value.map(OsString::as_os_str)
    }

    /// Reads a variable that cargo sets. Returns an empty string if it is unset or not UTF-8.
    pub fn cargo(&self, name: &str) -> &str {
        self.untracked(name)
            .and_then(OsStr::to_str)
            .unwrap_or_default()
    }

    /// Makes cargo rerun the script when the variable `name` changes.
    pub(crate) fn track(&self, name: &str) {
        self.read.borrow_mut().insert(name.to_owned());
    }

    /// Reads a user's variable, exactly as it is set.
    pub fn raw(&self, name: &str) -> Option<&OsStr> {
        self.track(name);
        self.untracked(name)
    }

    /// Returns the per-target forms of a variable's name, as `cc` has them, in order of precedence.
    pub fn forms(&self, name: &str) -> [String; 4] {
        let triple = &self.target.triple;
        let is_cross = self.host.triple != *triple;
        let kind = if is_cross { "TARGET" } else { "HOST" };
        let underscored = triple.replace(['-', '.'], "_");
        [
            format!("{name}_{triple}"),
            format!("{name}_{underscored}"),
            format!("{kind}_{name}"),
            name.to_owned(),
        ]
    }

    /// Reads the first of a variable's [forms](Self::forms) that is set and not empty.
    pub fn setting(&self, name: &str) -> Result<Option<Setting>> {
        self.first_setting(name, |_| true)
    }

    /// Like [`Variables::setting`], but passes over the values that `cargo cuda-link` set.
    pub fn user_setting(&self, name: &str) -> Result<Option<Setting>> {
        self.first_setting(name, |setting| {
            let derived = Derived::read(self.raw(Derived::VARIABLE));
            !derived.has(&setting.name, self.raw(&setting.name).unwrap_or_default())
        })
    }

    fn first_setting(
        &self,
        name: &str,
        accepts: impl Fn(&Setting) -> bool,
    ) -> Result<Option<Setting>> {
        for name in self.forms(name) {
            let Some(raw) = self.raw(&name) else { continue };
            let Some(raw) = raw.to_str() else {
                let what = format!("{name} is {raw:?}, which is not UTF-8");
                return Err(Finding::fault(Code::BadValue, what)
                    .why("cargo ignores build-script lines that are not UTF-8")
                    .fix("rename the folder, or name a link to it that has a UTF-8 path"));
            };
            let setting = Setting::new(name, raw);
            if !setting.value.is_empty() && accepts(&setting) {
                return Ok(Some(setting));
            }
        }
        Ok(None)
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.setting(name)?
            .map(|setting| setting.flag())
            .transpose()
    }

    /// Reads a variable that names one folder, such as `VIRTUAL_ENV`. Returns `None` if it is
    /// empty.
    pub fn folder(&self, name: &str) -> Option<PathBuf> {
        let value = Setting::new(name.to_owned(), self.raw(name)?.to_str()?).value;
        (!value.is_empty()).then(|| files::tidy(value.as_ref()))
    }

    /// Reads a variable that lists folders, such as `PATH`.
    pub fn folders(&self, name: &str) -> Vec<PathBuf> {
        self.split(self.raw(name).unwrap_or_default())
    }

    /// Splits a list of folders at the host's separator, and drops empty entries.
    pub fn split(&self, list: &OsStr) -> Vec<PathBuf> {
        let is_windows = self.host.os == Os::Windows;
        list.to_string_lossy()
            .split(if is_windows { ';' } else { ':' })
            .map(|entry| entry.trim_matches('"'))
            .filter(|entry| !entry.is_empty())
            .map(PathBuf::from)
            .collect()
    }

    pub fn home(&self) -> Option<PathBuf> {
        let is_windows = self.host.os == Os::Windows;
        let name = if is_windows { "USERPROFILE" } else { "HOME" };
        self.untracked(name).map(PathBuf::from)
    }

    pub fn skip(&self) -> Option<Skip> {
        let is_for_lint = self.flag("CUDA_LINK_SKIP") == Ok(Some(true));
        if self.raw("DOCS_RS").is_some() {
            return Some(Skip::ForDocs);
        }
        is_for_lint.then_some(Skip::ForLint)
    }

    /// Whether the user asked to see the journal's trail.
    pub fn shows_trail(&self) -> bool {
        self.flag("CUDA_LINK_DEBUG") == Ok(Some(true))
    }

    /// Returns the variables that cargo is to watch, sorted.
    pub fn names_read(&self) -> Vec<String> {
        self.read.borrow().iter().cloned().collect()
    }
}
