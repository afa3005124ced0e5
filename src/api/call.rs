//! The frame around every public call. Nothing is printed until it has ended, so a failure leaves no link directive.

use super::error::Error;
use crate::base::{Faults, Result};
use crate::context::{Context, Variables};
use crate::plan::{Plan, Record, writer};

/// A call whose caller may fall back, so that cargo has to learn what to watch even after an error.
pub(super) fn attempt<T>(name: &str, work: impl FnOnce(&Context) -> Result<(T, Plan), Faults>) -> Result<T, Error> {
    let (context, outcome) = run(name, work);
    outcome.inspect_err(|error| {
        let mut record = Record::default();
        record.set("call", name);
        record.set("error", error.code());
        if writer::add_record(&context.machine, record).is_err() {
            writer::remove_record(&context.machine);
        }
        writer::print(&context, &[]);
    })
}

/// A call that fails the build with its error, and no panic text.
pub(super) fn require<T>(name: &str, work: impl FnOnce(&Context) -> Result<(T, Plan), Faults>) -> T {
    let (context, outcome) = run(name, work);
    outcome.unwrap_or_else(|error| {
        writer::remove_record(&context.machine);
        // Cargo shows all of a failed script's output, where rerun lines would bury the advice.
        writer::messages(&context.env, &context.journal, &[]).iter().for_each(|line| eprintln!("{line}"));
        eprintln!("{error}");
        std::process::exit(1)
    })
}

/// A call that only looks, and records what it found.
pub(super) fn look<T>(name: &str, find: impl FnOnce(&Context) -> Result<(Record, T), Faults>) -> Result<T, Error> {
    attempt(name, |context| find(context).map(|(record, found)| (found, Plan { record, ..Plan::default() })))
}

fn run<T>(name: &str, work: impl FnOnce(&Context) -> Result<(T, Plan), Faults>) -> (Context, Result<T, Error>) {
    let (context, bad_settings) = Context::new(Variables::current());
    let planned = match work(&context) {
        Ok(planned) => context.journal.admit(bad_settings).map(|()| planned),
        Err(Faults(faults)) => Err(Faults([bad_settings, faults].concat())),
    };
    let outcome = planned.and_then(|(value, mut plan)| {
        plan.record.set("call", name);
        writer::print(&context, &writer::carry_out(&context.machine, &context.journal, plan)?);
        Ok(value)
    });
    let outcome = outcome.map_err(|faults| Error::new(faults, context.journal.trail()));
    (context, outcome)
}
