//! Where the compiles of one call look for files, and what is known of those files' contents.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cuda_link_core::base::files::{self, Identity};

use super::digests::Digests;
use super::includes::{self, Form, Scan};
use crate::kernels::places::Places;
use crate::kernels::toolchain::Footprint;

pub struct Scope {
    pub(super) places: Places,
    pub(super) footprint: Footprint,
    /// Every folder on the include path, as the compiler gets it. Their order does not matter here.
    pub(super) search: Vec<PathBuf>,
    /// What flags and defines may make any source include.
    pub(super) named: Vec<(Form, String)>,
    /// The folders of the toolkit, libtorch and the system, which nobody edits.
    installed: Vec<PathBuf>,
    pub(super) installed_digests: RefCell<Digests>,
    pub(super) own_digests: RefCell<Digests>,
    scans: RefCell<HashMap<String, Rc<Scan>>>,
}

impl Scope {
    /// `includes` and `defines` are as the compiler gets them. `installed` are those of the includes that nobody edits.
    pub fn new(
        places: Places,
        footprint: Footprint,
        includes: &[PathBuf],
        defines: &[String],
        installed: &[PathBuf],
    ) -> Scope {
        let search =
            files::unique([includes, &footprint.named_folders, &footprint.own_folders].concat());
        let own_folders = installed
            .iter()
            .chain(&footprint.own_folders)
            .chain(&footprint.also_installed)
            .filter(|dir| dir.has_root());
        let mut installed: Vec<_> = own_folders
            .flat_map(|dir| [dir.clone(), files::real(dir)])
            .collect();
        installed.retain(|dir| !places.package.starts_with(dir));
        let mut named = Vec::from_iter(
            footprint
                .forced_headers
                .iter()
                .map(|name| (Form::Forced, name.clone())),
        );
        defines
            .iter()
            .for_each(|define| includes::add_names(define, false, Some(Form::InMacro), &mut named));
        let (installed_digests, own_digests, scans) = Default::default();
        Scope {
            installed: files::unique(installed),
            places,
            footprint,
            search,
            named,
            installed_digests,
            own_digests,
            scans,
        }
    }

    pub(super) fn is_installed(&self, path: &Path) -> bool {
        // This runs for every header, where comparing by components would take most of the time.
        let text = path.as_os_str().as_encoded_bytes();
        self.installed.iter().any(|dir| {
            text.starts_with(dir.as_os_str().as_encoded_bytes()) && path.starts_with(dir)
        })
    }

    pub(super) fn identities_of_parts(&self) -> Vec<Option<Identity>> {
        self.footprint
            .parts
            .iter()
            .map(|part| files::identity(part))
            .collect()
    }

    pub(super) fn digest(
        &self,
        path: &Path,
        identity: Identity,
        is_installed: bool,
    ) -> Option<String> {
        if is_installed {
            self.installed_digests.borrow_mut().of(path, identity)
        } else if cfg!(unix) {
            self.own_digests.borrow_mut().of(path, identity)
        } else {
            // Here an edit can leave a file's whole identity as it was.
            Digests::default().of(path, identity)
        }
    }

    /// The scan of the file that has `digest`. One that is too large to read cannot be vouched for.
    pub(super) fn scan(&self, path: &Path, digest: &str) -> Rc<Scan> {
        let is_installed = self.is_installed(path);
        let read = || match files::read_text(path) {
            Ok(text) => includes::scan(&text, is_installed),
            Err(_) => Scan {
                unknowable: Some("more text than can be read"),
                ..Scan::default()
            },
        };
        self.scans
            .borrow_mut()
            .entry(format!("{is_installed}{digest}"))
            .or_insert_with(|| read().into())
            .clone()
    }
}
