//! LLVM's C interface, loaded when it is first needed.
//!
//! Linking it would cost every process ten milliseconds, even one whose kernels are all cached, and
//! would make LLVM's development files a condition of `cargo build`. `llvm-sys` supplies the types.
#![allow(unsafe_code)]

mod context;

use std::marker::PhantomData;
use std::sync::{LazyLock, OnceLock};

use libloading::Library;

use super::CompileError;
use super::toolchain::LIBLLVM;
pub use context::{Context, take_message};

static LIBRARY: LazyLock<Result<Library, CompileError>> = LazyLock::new(|| {
    // SAFETY: LLVM's initialisers only register its options. It is never unloaded.
    unsafe { Library::new(LIBLLVM.place()) }
        .map_err(|error| LIBLLVM.missing(std::error::Error::source(&error).unwrap_or(&error)))
});

/// Loads the library, unless that has been done.
pub fn load() -> Result<(), CompileError> {
    LIBRARY.as_ref().map(drop).map_err(Clone::clone)
}

/// Whether [`load`] has been called, and has returned.
pub fn is_loaded() -> bool {
    LazyLock::get(&LIBRARY).is_some()
}

/// Calls the function that `llvm-sys` declares under this name. It is as unsafe as that function.
macro_rules! call {
    (@inferred $argument:expr) => { _ };
    ($function:ident($($argument:expr),* $(,)?)) => {{
        use $crate::compiler::libllvm::{Symbol, type_of};
        static SYMBOL: Symbol = Symbol::new(stringify!($function));
        // Only the declaration's type leaves the constant, so the linker never hears of it.
        SYMBOL.get(const {
            let pointer: unsafe extern "C" fn($(call!(@inferred $argument)),*) -> _ = $function;
            type_of(pointer)
        })($($argument),*)
    }};
}
pub(super) use call;

pub const fn type_of<F: Copy>(_: F) -> PhantomData<F> {
    PhantomData
}

/// One function of the library.
pub struct Symbol {
    name: &'static str,
    address: OnceLock<unsafe extern "C" fn()>,
}

impl Symbol {
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: OnceLock::new() }
    }

    /// The function. It panics if the library, which a [`Context`] proves to be loaded, lacks it.
    ///
    /// # Safety
    /// `F` must be the function's pointer type.
    #[inline]
    pub unsafe fn get<F: Copy>(&self, _: PhantomData<F>) -> F {
        // SAFETY: all function pointers have one size, and the caller vouches for the type.
        unsafe { std::mem::transmute_copy(self.address()) }
    }

    fn address(&self) -> &unsafe extern "C" fn() {
        self.address.get_or_init(|| {
            let library = LIBRARY.as_ref().unwrap_or_else(|error| panic!("{error}"));
            // SAFETY: the pointer is called only as its true type, and the library stays loaded.
            let found = unsafe { library.get(self.name) };
            *found.unwrap_or_else(|_| panic!("{} lacks {}", LIBLLVM.place().display(), self.name))
        })
    }
}
