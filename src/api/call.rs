//! The frame around every public call. Nothing is printed until it has ended, so a failure leaves
//! no link directive.

use std::panic::Location;

use cuda_link_core::base::{Code, Faults, Result};
use cuda_link_core::context::{Context, Skip, Variables};
use cuda_link_core::link::skipped;
use cuda_link_core::plan::{Plan, Record, writer};

use super::error::Error;

/// A call that returns its error. The script may go on without it, so cargo is told what to watch
/// even then.
#[track_caller]
pub(super) fn attempt<T>(
    name: &str,
    work: impl FnOnce(&Context) -> Result<(T, Plan), Faults>,
) -> Result<T, Error> {
    let (context, outcome) = run(name, work);
    outcome.inspect_err(|error| {
        record_error(&context, name, error);
        if error.is_transient() {
            context.journal.rerun_next_build("last-run-failed");
        }
        writer::print(&context, &[]);
    })
}

/// A call that fails the build with its error, and no panic text.
#[track_caller]
pub(super) fn require<T>(
    name: &str,
    work: impl FnOnce(&Context) -> Result<(T, Plan), Faults>,
) -> T {
    let (context, outcome) = run(name, work);
    outcome.unwrap_or_else(|error| {
        record_error(&context, name, &error);
        // Cargo shows all of a failed script's output, where rerun lines would bury the advice.
        for line in writer::messages(&context.env, &context.journal, &[]) {
            eprintln!("{line}");
        }
        eprintln!("{error}");
        std::process::exit(1)
    })
}

fn record_error(context: &Context, name: &str, error: &Error) {
    let mut record = Record::default();
    record.set("call", name);
    record.set("error", error.code());
    // The call's own error is the one to tell.
    let _ = writer::add_record(&context.machine, record);
}

/// What [`find`] gives under `CUDA_LINK_SKIP` or `DOCS_RS`, where nothing is sought.
pub(super) struct WhenSkipped<T> {
    /// For a lint build, which has to pass.
    pub placeholder: Option<T>,
    /// For the error of any other, which lets a script fall back as it does where nothing is
    /// installed.
    pub code: Code,
    pub subject: &'static str,
}

/// A call that links nothing, and only records what it has found.
pub(super) fn find<T>(
    name: &str,
    when_skipped: WhenSkipped<T>,
    search: impl FnOnce(&Context) -> Result<(Record, T), Faults>,
) -> Result<T, Error> {
    attempt(name, |context| {
        match (context.env.skip(), when_skipped.placeholder) {
            (None, _) => search(context).map(|(record, found)| {
                (
                    found,
                    Plan {
                        record,
                        ..Plan::default()
                    },
                )
            }),
            (Some(Skip::ForLint), Some(placeholder)) => {
                Ok((placeholder, skipped::plan(Skip::ForLint)))
            }
            (Some(skip), _) => {
                Err(skipped::not_sought(skip, when_skipped.code, when_skipped.subject).into())
            }
        }
    })
}

#[track_caller]
fn run<T>(
    name: &str,
    work: impl FnOnce(&Context) -> Result<(T, Plan), Faults>,
) -> (Context, Result<T, Error>) {
    let (context, bad_settings) = Context::called_from(
        Variables::current(),
        Some(Location::caller().file().as_ref()),
    );
    let worked = work(&context);
    // Any other fault may only be the effect of the missing answer.
    let planned = match context
        .tools
        .require_answers()
        .map_err(Faults::from)
        .and(worked)
    {
        Ok(planned) => context
            .journal
            .fail_on_errors(bad_settings)
            .map(|()| planned),
        Err(Faults(faults)) => Err(Faults([bad_settings, faults].concat())),
    };
    let outcome = planned.and_then(|(value, mut plan)| {
        plan.record.set("call", name);
        writer::print(&context, &writer::carry_out(&context, plan)?);
        Ok(value)
    });
    let outcome = outcome.map_err(|mut faults| {
        if context.env.skip().is_none() {
            skipped::offer(&mut faults);
        }
        Error::new(faults, context.journal.trail())
    });
    (context, outcome)
}
