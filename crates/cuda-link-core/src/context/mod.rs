//! What one call knows about its surroundings, and what it has looked at so far.

mod derived;
mod journal;
mod machine;
mod setting;
mod tools;
mod variables;

use std::path::Path;
use std::rc::Rc;

pub use derived::Derived;
pub use journal::Journal;
pub use machine::Machine;
pub use setting::Setting;
pub use tools::{PROBE_TIMEOUT, Tools};
pub use variables::{Skip, Variables};

use crate::base::Finding;

/// For a function that needs most of it. Any other function takes the parts that it uses.
pub struct Context {
    pub env: Rc<Variables>,
    pub machine: Rc<Machine>,
    pub tools: Tools,
    pub journal: Journal,
}

impl Context {
    /// Also returns the faults in our general settings, so that there is a context to report them from.
    pub fn new(env: Variables) -> (Context, Vec<Finding>) {
        Context::called_from(env, None)
    }

    /// `caller` is the source file that makes the call.
    pub fn called_from(env: Variables, caller: Option<&Path>) -> (Context, Vec<Finding>) {
        let mut machine = Machine::new(&env, caller);
        let bad_sysroot = machine.read_sysroot(&env).err();
        let (env, machine) = (Rc::new(env), Rc::new(machine));
        let mut tools = Tools::new(env.clone(), machine.clone());
        let [bad_debug, bad_skip] =
            ["CUDA_LINK_DEBUG", "CUDA_LINK_SKIP"].map(|name| env.flag(name).err());
        let faults = [bad_sysroot, tools.read_timeout().err(), bad_debug, bad_skip];
        (
            Context {
                env,
                machine,
                tools,
                journal: Journal::default(),
            },
            faults.into_iter().flatten().collect(),
        )
    }
}
