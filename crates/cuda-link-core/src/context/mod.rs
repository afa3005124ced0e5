//! The surroundings of one public call: its variables, its machine, its tools and its journal.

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

/// A function that needs most of these parts takes a `Context`. Any other takes the parts it uses.
pub struct Context {
    pub env: Rc<Variables>,
    pub machine: Rc<Machine>,
    pub tools: Tools,
    pub journal: Journal,
}

impl Context {
    /// Also returns the faults in the general `CUDA_LINK_*` variables. They are not an `Err`, since
    /// reporting them takes a context.
    pub fn new(env: Variables) -> (Context, Vec<Finding>) {
        Context::called_from(env, None)
    }

    /// Like [`Context::new`]. `caller` is the source file that makes the public call.
    pub fn called_from(env: Variables, caller: Option<&Path>) -> (Context, Vec<Finding>) {
        let mut faults = Vec::new();
        let mut machine = Machine::new(&env, caller);
        faults.extend(machine.read_sysroot(&env).err());
        let (env, machine) = (Rc::new(env), Rc::new(machine));
        let mut tools = Tools::new(env.clone(), machine.clone());
        faults.extend(tools.read_timeout().err());
        faults.extend(env.flag("CUDA_LINK_DEBUG").err());
        faults.extend(env.flag("CUDA_LINK_SKIP").err());
        let context = Context {
            env,
            machine,
            tools,
            journal: Journal::default(),
        };
        (context, faults)
    }
}
