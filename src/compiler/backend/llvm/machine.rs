//! Runs one of LLVM's code generators.

use std::sync::Once;

use inkwell::OptimizationLevel;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::targets::{
    CodeModel, FileType, InitializationConfig, RelocMode, Target, TargetTriple,
};

use crate::compiler::diagnostics;

/// Past this, LLVM's good register allocator takes time that grows faster than the code.
const MAX_OPTIMISED_LINES: usize = 30_000;

/// A target, in LLVM's words.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub triple: &'static str,
    pub processor: &'static str,
    pub features: &'static str,
}

impl Machine {
    /// An object file, or assembly text.
    pub fn generate(self, ir: &str, as_text: bool) -> Result<Vec<u8>, String> {
        static INITIALISE: Once = Once::new();
        INITIALISE.call_once(|| {
            Target::initialize_x86(&InitializationConfig::default());
            Target::initialize_nvptx(&InitializationConfig::default());
        });
        let is_huge = ir.lines().count() > MAX_OPTIMISED_LINES;
        let effort = if is_huge { OptimizationLevel::None } else { OptimizationLevel::Default };
        let triple = TargetTriple::create(self.triple);
        let machine = Target::from_triple(&triple)
            .map_err(|error| error.to_string())?
            .create_target_machine(
                &triple,
                self.processor,
                self.features,
                effort,
                RelocMode::PIC,
                CodeModel::Small,
            )
            .ok_or_else(|| format!("LLVM has no code generator for {}", self.processor))?;
        let layout = machine.get_target_data().get_data_layout();
        let text = format!(
            "target datalayout = \"{}\"\ntarget triple = \"{}\"\n{ir}",
            layout.as_str().to_string_lossy(),
            self.triple
        );
        let context = diagnostics::new_context();
        let buffer = MemoryBuffer::create_from_memory_range_copy(text.as_bytes(), "kernel");
        let module = context.create_module_from_ir(buffer).map_err(|error| error.to_string())?;
        // A code generator that is given bad IR ends the process.
        module.verify().map_err(|error| error.to_string())?;
        let kind = if as_text { FileType::Assembly } else { FileType::Object };
        let output =
            machine.write_to_memory_buffer(&module, kind).map_err(|error| error.to_string())?;
        diagnostics::complaint().map_or(Ok(output.as_slice().to_vec()), Err)
    }
}
