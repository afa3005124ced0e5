//! The only reader of environment variables. Each read of a user's variable is recorded, and becomes a rerun line.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::derived::Derived;
use super::setting::Setting;
use crate::base::{Code, Finding, Os, Result, Target, files};

/// Why a build seeks, compiles and links nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Skip {
    /// `DOCS_RS`
    ForDocs,
    /// `CUDA_LINK_SKIP`
    ForLint,
}

pub struct Variables {
    /// For a child process. Reading one here would not rerun the script.
    pub all: HashMap<String, OsString>,
    read: RefCell<BTreeSet<String>>,
    pub(super) host: Target,
    pub(super) target: Target,
}

impl Variables {
    pub fn current() -> Variables {
        let variables = Variables::of_process();
        let triple = |name: &str| {
            variables
                .get(name)
                .map(|triple| Target::parse(&triple.to_string_lossy()))
        };
        // Outside a build script these names mean other things: some shells set HOST to the machine's name.
        let (host, target) = match (triple("HOST"), triple("TARGET")) {
            (Some(host), Some(target)) if variables.contains_key("OUT_DIR") => (host, target),
            _ => (Target::running(), Target::running()),
        };
        Variables::new(variables, host, target)
    }

    pub fn of_process() -> HashMap<String, OsString> {
        std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value))
            .collect()
    }

    pub fn new(
        mut variables: HashMap<String, OsString>,
        host: Target,
        target: Target,
    ) -> Variables {
        if host.os == Os::Windows {
            variables = variables
                .into_iter()
                .map(|(name, value)| (name.to_ascii_uppercase(), value))
                .collect();
        }
        Variables {
            all: variables,
            read: RefCell::default(),
            host,
            target,
        }
    }

    /// A variable that must not rerun the script: one that cargo sets, or one that cannot change the result.
    pub fn untracked(&self, name: &str) -> Option<&OsStr> {
        let upper_case = (self.host.os == Os::Windows).then(|| name.to_ascii_uppercase());
        self.all
            .get(upper_case.as_deref().unwrap_or(name))
            .map(OsString::as_os_str)
    }

    /// The text of a variable that cargo sets, or nothing.
    pub fn cargo(&self, name: &str) -> &str {
        self.untracked(name)
            .and_then(OsStr::to_str)
            .unwrap_or_default()
    }

    /// A user's variable, exactly as it is set.
    pub fn raw(&self, name: &str) -> Option<&OsStr> {
        self.read.borrow_mut().insert(name.to_owned());
        self.untracked(name)
    }

    /// `cc`'s per-target forms of a variable's name, the strongest first.
    pub fn forms(&self, name: &str) -> [String; 4] {
        let triple = &self.target.triple;
        let kind = if self.host.triple != *triple {
            "TARGET"
        } else {
            "HOST"
        };
        let underscored = triple.replace(['-', '.'], "_");
        [
            format!("{name}_{triple}"),
            format!("{name}_{underscored}"),
            format!("{kind}_{name}"),
            name.to_owned(),
        ]
    }

    /// A user's variable, cleaned, in the first of its forms that is set. Empty means unset.
    pub fn setting(&self, name: &str) -> Result<Option<Setting>> {
        for name in self.forms(name) {
            let Some(raw) = self.raw(&name) else { continue };
            let Some(raw) = raw.to_str() else {
                return Err(Finding::fault(
                    Code::BadValue,
                    format!("{name} is {raw:?}, which is not UTF-8"),
                )
                .why("cargo ignores build-script lines that are not UTF-8")
                .fix("rename the folder, or name a link to it that has a UTF-8 path"));
            };
            let setting = Setting::new(name, raw);
            if !setting.value.is_empty() {
                return Ok(Some(setting));
            }
        }
        Ok(None)
    }

    /// [`Variables::setting`], unless `exec` set it.
    pub fn own_setting(&self, name: &str) -> Result<Option<Setting>> {
        let is_derived = |own: &Setting| {
            Derived::read(self.raw(Derived::VARIABLE)).has(&own.name, own.value.as_ref())
        };
        Ok(self.setting(name)?.filter(|own| !is_derived(own)))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.setting(name)?
            .map(|setting| setting.flag())
            .transpose()
    }

    /// A folder that another tool recorded in a variable, such as `VIRTUAL_ENV`.
    pub fn folder(&self, name: &str) -> Option<PathBuf> {
        let value = Setting::new(name.to_owned(), self.raw(name)?.to_str()?).value;
        (!value.is_empty()).then(|| files::tidy(value.as_ref()))
    }

    /// The folders in a list such as `PATH`.
    pub fn folders(&self, name: &str) -> Vec<PathBuf> {
        self.raw(name)
            .map(|list| self.split(list))
            .unwrap_or_default()
    }

    pub fn split(&self, list: &OsStr) -> Vec<PathBuf> {
        let list = list.to_string_lossy();
        let entries = list.split(if self.host.os == Os::Windows {
            ';'
        } else {
            ':'
        });
        entries
            .map(|entry| entry.trim_matches('"'))
            .filter(|entry| !entry.is_empty())
            .map(PathBuf::from)
            .collect()
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.untracked(if self.host.os == Os::Windows {
            "USERPROFILE"
        } else {
            "HOME"
        })
        .map(PathBuf::from)
    }

    pub fn skip(&self) -> Option<Skip> {
        let for_lint = (self.flag("CUDA_LINK_SKIP") == Ok(Some(true))).then_some(Skip::ForLint);
        self.raw("DOCS_RS").map(|_| Skip::ForDocs).or(for_lint)
    }

    pub fn shows_trail(&self) -> bool {
        self.flag("CUDA_LINK_DEBUG") == Ok(Some(true))
    }

    pub fn names_read(&self) -> BTreeSet<String> {
        self.read.borrow().clone()
    }
}
