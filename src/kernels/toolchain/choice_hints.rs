//! Advice for compiler errors that one of our error choices may have caused: an architecture, a
//! define or a standard.

use cuda_link_compile::arch::{self, GpuCode};
use cuda_link_core::base::text;

use super::hints::{has, messages};
use super::options::Options;

/// What the headers declare only for newer GPUs, with the first that has it.
const NEWER_FEATURES: &[(&[&str], u32)] = &[
    (
        &[
            "this_cluster",
            "cluster_group",
            "__cluster_dims__",
            "__clusterDim",
        ],
        90,
    ),
    (
        &[
            "bfloat16",
            "bf16",
            "tf32",
            "__reduce_",
            "__hmax_nan",
            "__hfma_relu",
            "cp_async",
        ],
        80,
    ),
    (&["wmma", "nvcuda", "__nanosleep", "__match_any"], 70),
];
const UNDECLARED: &[&str] = &[
    "undefined",
    "incomplete type",
    "has no member",
    "no instance of",
    "must be a",
    "not supported",
];
const CXX20: &[&str] = &[
    "\"concept\"",
    "\"requires\"",
    "\"consteval\"",
    "\"constinit\"",
    "\"char8_t\"",
    "\"span\"",
    "\"bit_cast\"",
    "\"ranges\"",
    "\"numbers\"",
    "\"integral\"",
    "\"floating_point\"",
    "\"same_as\"",
    "\"remove_cvref_t\"",
    "C++20",
    "c++20",
];
const CXX17: &[&str] = &[
    "C++17",
    "c++17",
    "C++ 17",
    "\"optional\"",
    "\"variant\"",
    "\"is_same_v\"",
];

pub(super) fn for_choice(diagnostics: &str, options: &Options) -> Option<String> {
    let errors: String = diagnostics
        .lines()
        .filter(|line| line.contains("error") || line.contains("fatal"))
        .collect::<Vec<_>>()
        .join("\n");
    let errors = messages(&errors);
    // A define comes before the guess at an architecture, since both speak of bfloat16.
    stated_target(&errors, options)
        .or_else(|| half_operators(&errors, diagnostics, options))
        .or_else(|| newer_feature(&errors, options))
        .or_else(|| standard(&errors, options))
}

/// What was compiled for, why, and how to ask for `wanted` in its place.
fn advice(options: &Options, need: &str, wanted: &str) -> String {
    let names = options.architectures.names().join(" ");
    let (origin, change) = match options.architectures.stated_in.as_deref() {
        Some(source) => (format!("as {source} says"), format!("Put {wanted} there")),
        None => (
            "which cuda-link chose".to_owned(),
            format!("Set TORCH_CUDA_ARCH_LIST={wanted}"),
        ),
    };
    format!(
        "this code {need}, and it was compiled for {names}, {origin}. {change}, \
         or give this file its own list with .customize(pattern, |file| {{ file.arch(\"{wanted}\"); }})"
    )
}

fn lowest(options: &Options) -> u32 {
    options
        .architectures
        .list
        .iter()
        .map(GpuCode::number)
        .min()
        .unwrap_or(0)
}

/// ptxas says which target an instruction needs, or which one lacks it.
fn stated_target(errors: &[&str], options: &Options) -> Option<String> {
    let number_after = |phrase| {
        errors
            .iter()
            .filter_map(|error| text::numbers(error.split_once(phrase)?.1).first().copied())
            .max()
    };
    if let Some(needed) =
        number_after("requires .target sm_").map(|number| arch::dotted(number as u32))
    {
        return Some(advice(
            options,
            &format!("needs {needed} or later"),
            &needed,
        ));
    }
    let lacking = errors
        .iter()
        .find(|error| error.contains("not supported on .target"))?;
    let number = match number_after("not supported on .target")? as u32 {
        _ if lacking.contains("wgmma") => 90,
        number if lacking.contains("tcgen05") && number / 10 != 10 => 100,
        number => number.max(90),
    };
    let wanted = format!("{}a", arch::dotted(number));
    Some(advice(
        options,
        &format!("has instructions for one chip, such as {wanted}"),
        &wanted,
    ))
}

fn newer_feature(errors: &[&str], options: &Options) -> Option<String> {
    let lowest = lowest(options);
    if lowest == 0 {
        return None;
    }
    let is_undeclared = |names: &[&str]| {
        errors
            .iter()
            .any(|error| has(error, names) && has(error, UNDECLARED))
    };
    let known = NEWER_FEATURES
        .iter()
        .find(|(names, first)| lowest < *first && is_undeclared(names));
    let needed = match known {
        Some((_, first)) => arch::dotted(*first),
        None => arch::dotted(demanded_by_code(errors, lowest)?),
    };
    Some(advice(
        options,
        &format!("seems to need {needed} or later"),
        &needed,
    ))
}

/// An architecture above `lowest` that the code's own `#error` or `static_assert` names.
fn demanded_by_code(errors: &[&str], lowest: u32) -> Option<u32> {
    let is_demand = |error: &str| {
        has(error, &["#error", "assertion"])
            && has(
                &error.to_lowercase(),
                &["sm_", "sm8", "sm9", "arch", "capability"],
            )
    };
    let demand = errors.iter().find(|error| is_demand(error))?;
    // It may be spelled 8.6, 86, or 860 as in `__CUDA_ARCH__`.
    let numbers = text::numbers(&demand.replace('.', "")).into_iter();
    let mut numbers = numbers.map(|number| if number >= 500 { number / 10 } else { number });
    numbers
        .find(|&number| number > lowest.into() && number < 500)
        .map(|number| number as u32)
}

fn half_operators(errors: &[&str], diagnostics: &str, options: &Options) -> Option<String> {
    let is_mismatch = errors
        .iter()
        .any(|error| has(error, &["operator", "conversion", "constructor"]));
    if !options.is_for_torch || !is_mismatch {
        return None;
    }
    let cure = if diagnostics.contains("__nv_bfloat16") {
        "\"-U__CUDA_NO_BFLOAT16_CONVERSIONS__\""
    } else if diagnostics.contains("half") {
        "\"-U__CUDA_NO_HALF_OPERATORS__\", \"-U__CUDA_NO_HALF_CONVERSIONS__\", \"-U__CUDA_NO_HALF2_OPERATORS__\""
    } else {
        return None;
    };
    if options
        .flags
        .iter()
        .any(|flag| cure.contains(&format!("{flag:?}")))
    {
        return None;
    }
    Some(format!(
        ".torch(true) turns off the operators and conversions of 16-bit floats, as PyTorch does. \
         Use at::Half or at::BFloat16, or undo that with .flags([{cure}])"
    ))
}

fn standard(errors: &[&str], options: &Options) -> Option<String> {
    let current = options
        .standard
        .as_deref()
        .map(super::options::standard_flag)
        .unwrap_or_default();
    let mentions = |words| errors.iter().any(|error| has(error, words));
    let wanted = match &*current {
        "" | "-std=c++11" | "-std=c++14" | "-std=c++17" if mentions(CXX20) => "c++20",
        "" | "-std=c++11" | "-std=c++14" if mentions(CXX17) => "c++17",
        // Words that C++20 took for itself, and what it removed.
        "-std=c++20"
            if options.has_torch_standard
                && mentions(&["\"result_of", "char8_t", "expected an identifier"]) =>
        {
            "c++17"
        }
        _ => return None,
    };
    let origin = match options.standard {
        None => "the compiler's default standard".to_owned(),
        Some(_) if options.has_torch_standard => format!("{current}, which .torch(true) chose"),
        Some(_) => current,
    };
    Some(format!(
        "this was compiled with {origin}. If it is written for {wanted}, call .std(\"{wanted}\")"
    ))
}
