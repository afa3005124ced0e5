//! The MSVC plan. A DLL is imported only if one of its symbols is used, which `/INCLUDE` forces.

use object::pe::{self, ImageFileHeader, ImageSectionHeader};
use object::pod::bytes_of;
use object::{LittleEndian as LE, U16, U32};

use super::directive::{path_text, refuse};
use super::{Directive, Inputs, Plan, Reach, Role};
use crate::check::Result;
use crate::target::Cpu;
use crate::text;

pub(super) fn plan(inputs: &Inputs) -> Result<Plan> {
    let mut plan = Plan::default();
    let mut includes = Vec::new();
    for library in &inputs.libraries {
        plan.by_name(library);
        let Some(symbol) = library.anchor.as_ref().filter(|_| library.role == Role::Kept).map(super::Anchor::symbol)
        else {
            continue;
        };
        if symbol.contains(|c: char| c.is_whitespace() || c == '"') {
            return Err(refuse(symbol, "it is not a symbol's name"));
        }
        includes.push(format!("/INCLUDE:{symbol}"));
        // A program that does not use the package's library gets none of its `link-lib` lines.
        plan.directives
            .extend([path_text(&library.link)?.to_owned(), format!("/INCLUDE:{symbol}")].map(Directive::Arg));
    }
    if matches!(inputs.reach, Reach::Dependents { .. }) && !includes.is_empty() {
        let name = format!("cuda_link_{}.obj", text::digest(&(&inputs.work_dir, &includes)));
        plan.search(&inputs.work_dir);
        plan.library(format!("dylib:+verbatim={name}"));
        plan.files.push((inputs.work_dir.join(name), options_object(inputs.target.cpu, &includes.join(" "))));
    }
    Ok(plan)
}

/// An object that holds only linker options. Unlike an argument, it reaches a dependent's link.
fn options_object(cpu: Cpu, options: &str) -> Vec<u8> {
    let start = size_of::<ImageFileHeader>() + size_of::<ImageSectionHeader>();
    let machine = if cpu == Cpu::Aarch64 { pe::IMAGE_FILE_MACHINE_ARM64 } else { pe::IMAGE_FILE_MACHINE_AMD64 };
    let header = ImageFileHeader {
        machine: U16::new(LE, machine),
        number_of_sections: U16::new(LE, 1),
        time_date_stamp: U32::default(),
        pointer_to_symbol_table: U32::new(LE, (start + options.len()) as u32),
        number_of_symbols: U32::default(),
        size_of_optional_header: U16::default(),
        characteristics: U16::default(),
    };
    let section = ImageSectionHeader {
        name: *b".drectve",
        size_of_raw_data: U32::new(LE, options.len() as u32),
        pointer_to_raw_data: U32::new(LE, start as u32),
        characteristics: U32::new(LE, pe::IMAGE_SCN_LNK_INFO | pe::IMAGE_SCN_LNK_REMOVE | pe::IMAGE_SCN_ALIGN_1BYTES),
        ..Default::default()
    };
    let empty_string_table = 4_u32.to_le_bytes();
    [bytes_of(&header), bytes_of(&section), options.as_bytes(), &empty_string_table].concat()
}
