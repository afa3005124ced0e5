//! One variable for another tool.

use std::ffi::OsString;

use cuda_link_core::context::Variables;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The user's own value.
    User,
    Ours,
    /// Ours, in place of one that an installer has set for the whole machine.
    Replacing,
    /// The user's entries, and ours.
    List,
}

#[derive(Clone)]
pub struct Variable {
    pub name: &'static str,
    pub value: OsString,
    pub kind: Kind,
}

impl Variable {
    /// The user's value, if they have set one.
    pub fn of_user(env: &Variables, name: &'static str) -> Option<Variable> {
        let is_users = env
            .user_setting(name)
            .map_or(true, |setting| setting.is_some());
        let value = env
            .raw(name)
            .filter(|value| is_users && !value.is_empty())?;
        Some(Variable {
            name,
            value: value.to_owned(),
            kind: Kind::User,
        })
    }

    pub fn ours(name: &'static str, value: impl Into<OsString>) -> Variable {
        Variable {
            name,
            value: value.into(),
            kind: Kind::Ours,
        }
    }

    pub fn of_user_or(env: &Variables, name: &'static str, ours: impl Into<OsString>) -> Variable {
        Variable::of_user(env, name).unwrap_or_else(|| Variable::ours(name, ours))
    }
}
