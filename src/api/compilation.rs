//! Compiling for a device that need not be present.

use super::kernel::position;
use super::{Result, Source};
use crate::binary::{Facts, Signature, SiteKind, Target};
use crate::compiler::{Listing, Module, Settings};
use crate::program::on_compiler_thread;

/// A source that has passed the front end for one [`Target`]. Each kernel's generic variant can be
/// had from it as bytes or as text. Its calls block.
///
/// ```
/// use cruller::{Compilation, Listing, Target};
///
/// let source = "kernel void clear(global int *data) { data[get_global_id(0)] = 0; }";
/// let compilation = Compilation::new(source, Target::X86V4)?;
/// println!("{}", compilation.listing("clear", Listing::Assembly)?);
/// assert!(compilation.code("clear")?.starts_with(b"\x7fELF"));
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Debug)]
pub struct Compilation {
    module: Module,
    settings: Settings,
}

impl Compilation {
    /// Runs the front end.
    pub fn new(source: impl Into<Source>, target: Target) -> Result<Self> {
        let recipe = source.into().into_recipe(false)?;
        let module = on_compiler_thread(&recipe.name, || recipe.parse(target))?;
        Ok(Self { module, settings: recipe.switches.settings })
    }

    /// Leaves out bounds checks. This is safe, as nothing here runs the code.
    #[must_use]
    pub fn unchecked(mut self) -> Self {
        self.settings.unchecked = true;
        self
    }

    /// The kernels' names and parameters, in source order.
    pub fn signatures(&self) -> impl ExactSizeIterator<Item = &Signature> {
        self.module.signatures()
    }

    /// The compiler's warnings; empty if it had none.
    pub fn warnings(&self) -> &str {
        self.module.warnings()
    }

    /// A kernel's code: Gen machine code, PTX text or an x86-64 ELF object.
    pub fn code(&self, kernel: &str) -> Result<Vec<u8>> {
        let index = position(|| self.signatures(), kernel)?;
        let compile = || self.module.compile(index, &Facts::default(), &self.settings);
        Ok(on_compiler_thread(kernel, compile)?.code)
    }

    /// For tests: runs a kernel on the reference interpreter, and returns its first fault. Each of
    /// `arguments` holds the bytes of a value or buffer, or as many as a local argument has.
    #[doc(hidden)]
    pub fn interpret(
        &self,
        kernel: &str,
        global: [u32; 3],
        group: [u32; 3],
        arguments: &mut [Vec<u8>],
    ) -> Result<Option<SiteKind>> {
        let index = position(|| self.signatures(), kernel)?;
        Ok(self.module.interpret(index, global, group, arguments).err())
    }

    /// A kernel as text.
    pub fn listing(&self, kernel: &str, listing: Listing) -> Result<String> {
        let index = position(|| self.signatures(), kernel)?;
        let list = || self.module.list(index, &Facts::default(), &self.settings, listing);
        Ok(on_compiler_thread(kernel, list)?)
    }
}
