//! The compiler: OpenCL C to [lane IR](lanes) to machine code. It needs no device.

mod backend;
mod comments;
mod error;
#[cfg(test)]
mod file_tests;
mod frontend;
mod lanes;
mod libllvm;
mod quotes;
mod toolchain;

use std::mem;
use std::path::Path;

use crate::binary::{Choice, CompiledKernel, Facts, Signature, Target};
use backend::Variant;
pub use error::CompileError;
pub use frontend::{Includes, Translation, ZERO_STRAY_READS, header_contents, translate};
pub use lanes::Checking;
pub use libllvm::load as load_llvm;
use quotes::Quotes;
pub use toolchain::{Toolchain, identity};

#[cfg(all(lacks_clang, not(doc)))]
compile_error!(concat!(
    env!("CRULLER_CLANG_COMPLAINT"),
    " (a program that only loads bundles needs no clang, with `default-features = false`)"
));

/// OpenCL C source and how to build it.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// The text.
    pub text: &'a str,
    /// The file name that messages show.
    pub name: &'a str,
    /// The folder that it lies in, if any; empty for the current one.
    pub folder: Option<&'a Path>,
    /// OpenCL build options, one word each: `["-D", "N=4", "-cl-std=CL2.0"]`.
    pub options: &'a [String],
    /// The name and text of each header that is not on disk.
    pub headers: &'a [(String, String)],
}

impl<'a> Source<'a> {
    /// Every part that the preprocessor reads.
    pub fn texts(self) -> impl Iterator<Item = &'a str> {
        let headers = self.headers.iter().map(|(_, text)| text);
        self.options.iter().chain(headers).map(String::as_str).chain([self.text])
    }
}

/// Choices that shape the code of a variant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    /// Which accesses have their bounds checked.
    pub checking: Checking,
    /// Gen only: use this SIMD width, whatever the register pressure.
    pub simd_width: Option<u32>,
    /// Gen only: pretend that registers are scarce, so that values spill.
    pub force_spills: bool,
    /// Have LLVM generate code as quickly as it can, as it does for a huge kernel.
    pub hasty: bool,
    /// CPU only: the user is waiting, so prefer a plan that makes little code.
    pub is_awaited: bool,
    /// NVIDIA only: pack work-items even where too few threads would be left to fill the GPU.
    pub force_packing: bool,
    /// What the cost model is not left to decide. A later one overrides an earlier of its kind.
    pub choices: Vec<Choice>,
    /// The block of a launch that has the variant's facts, or nothing. The variant's precondition
    /// will hold of it: an access keeps its check rather than ask for more.
    pub example: Vec<u8>,
}

/// A text form of a compiled kernel.
///
/// ```
/// use cruller::{Compilation, Listing, Target};
///
/// let compilation = Compilation::new("kernel void k() {}", Target::Nvidia)?;
/// assert!(compilation.listing("k", Listing::Assembly)?.contains(".entry"));
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Listing {
    /// The lane IR that the back end receives.
    Lanes,
    /// Assembly or PTX.
    Assembly,
}

/// A program that has passed the front end, from which any variant of a kernel can be compiled.
#[derive(Debug)]
pub struct Module {
    target: Target,
    kernels: Vec<lanes::Kernel>,
    refused: Vec<CompileError>,
    quotes: Quotes,
    wide_constants: Vec<u8>,
}

/// A program may be dropped on a small stack, so its nested blocks are taken apart in a loop.
impl Drop for Module {
    fn drop(&mut self) {
        let mut blocks: Vec<_> = self.kernels.drain(..).map(|kernel| kernel.body).collect();
        while let Some(mut block) = blocks.pop() {
            blocks.extend(block.stmts.iter_mut().flat_map(lanes::Stmt::blocks_mut).map(mem::take));
        }
    }
}

impl Module {
    /// Reads the bitcode of a [`Translation`].
    pub fn import(bitcode: &[u8], target: Target) -> Result<Self, CompileError> {
        Ok(Self::new(frontend::import(bitcode, target, false)?, target))
    }

    /// The same kernels for [wide](crate::binary::block) grids. They cannot come from the others,
    /// in which code that needs a large id was removed on import; their signatures may differ too.
    pub fn import_wide(bitcode: &[u8], target: Target) -> Result<Self, CompileError> {
        Ok(Self::new(frontend::import(bitcode, target, true)?, target))
    }

    fn new(imported: frontend::Imported, target: Target) -> Self {
        let frontend::Imported { kernels, refused, quotes, wide_constants } = imported;
        Self { target, kernels, refused, quotes, wide_constants }
    }

    /// The number of the kernel called `name`, which the source has, or why it was refused.
    pub fn position(&self, name: &str) -> Result<usize, CompileError> {
        self.signatures().position(|signature| signature.name == name).ok_or_else(|| {
            let refusal = self.refused.iter().find(|refusal| refusal.kernel() == Some(name));
            refusal.expect("each kernel is imported or refused").clone()
        })
    }

    /// Why each kernel that is not among the [signatures](Self::signatures) is not.
    pub fn refused(&self) -> &[CompileError] {
        &self.refused
    }

    /// The kernels' signatures, in source order.
    pub fn signatures(&self) -> impl ExactSizeIterator<Item = &Signature> {
        self.kernels.iter().map(|kernel| &kernel.signature)
    }

    /// The classes that most launches of kernel number `index` fall in, for when none has been seen.
    /// The most specific come first, and the last serves nearly any launch.
    pub fn usual_facts(&self, index: usize) -> Vec<Facts> {
        backend::usual_facts(&self.kernels[index], self.target)
    }

    /// Compiles the variant of kernel number `index` that assumes `facts`.
    pub fn compile(
        &self,
        index: usize,
        facts: &Facts,
        settings: &Settings,
    ) -> Result<CompiledKernel, CompileError> {
        let mut compiled =
            Variant::new(&self.kernels[index], self.target, facts, settings)?.compile()?;
        compiled.sites.iter_mut().for_each(|site| self.quotes.fill_in(site));
        Ok(CompiledKernel { wide_constants: self.wide_constants.clone(), ..compiled })
    }

    /// Runs kernel number `index` on the [reference interpreter](lanes::interpret).
    pub fn interpret(
        &self,
        index: usize,
        launch: &[u8],
        arguments: &mut [Vec<u8>],
    ) -> Vec<lanes::ItemFault> {
        let mut faults = lanes::interpret(&self.kernels[index], launch, arguments);
        faults.iter_mut().for_each(|fault| self.quotes.fill_in(&mut fault.site));
        faults
    }

    /// The target that it was built for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The same variant as [`Module::compile`] gives, as text.
    pub fn list(
        &self,
        index: usize,
        facts: &Facts,
        settings: &Settings,
        listing: Listing,
    ) -> Result<String, CompileError> {
        let variant = Variant::new(&self.kernels[index], self.target, facts, settings)?;
        match listing {
            Listing::Lanes => Ok(variant.verified.kernel.to_string()),
            Listing::Assembly => variant.assembly(),
        }
    }
}
