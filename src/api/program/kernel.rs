//! Built programs and their kernels.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::profile::Profile;
use super::variables::Variables;
use crate::api::launch::args::position_of;
use crate::api::launch::params;
use crate::api::launch::validate::argument_error;
use crate::api::signature::Signature;
use crate::api::{Args, Dynamic, Error, Parameters, Result, Svm};
use crate::binary::{ProfileContents, SpeedNote};
use crate::exec::{Engine, Pending};
use crate::program::{Built, Hint, Variants};

/// The kernels of one source, compiled for one context. Clones share them.
///
/// ```
/// # #[cfg(feature = "compiler")] {
/// let program = cruller::Context::new()?.build("kernel void a() {} kernel void b(int n) {}").wait()?;
/// assert_eq!(program.signatures().len(), 2);
/// assert!(program.kernel::<(i32,)>("b").is_ok());
/// assert!(program.kernel::<(f32,)>("b").is_err());
/// # }
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "cl_program")]
pub struct Program {
    pub(crate) engine: Arc<Engine>,
    built: Arc<Built>,
    /// One for each of `built.kernels`.
    signatures: Arc<[Arc<Signature>]>,
    variables: Arc<Variables>,
}

impl Program {
    pub(crate) fn new(engine: Arc<Engine>, built: Built) -> Self {
        let signatures = built
            .kernels
            .iter()
            .map(|kernel| Arc::new(Signature::of(kernel.signature())))
            .collect();
        Self { engine, built: Arc::new(built), signatures, variables: Arc::default() }
    }

    /// The kernel called `name`, whose parameters must match the tuple `P`.
    #[doc(alias = "clCreateKernel")]
    pub fn kernel<P: Parameters>(&self, name: &str) -> Result<Kernel<P>> {
        let kernel = self.find(name)?;
        params::check::<P>(kernel.signature())?;
        Ok(kernel)
    }

    /// The kernel called `name`, to be launched with [`Args`].
    pub fn dynamic_kernel(&self, name: &str) -> Result<Kernel<Dynamic>> {
        self.find(name)
    }

    /// The kernels' names and parameters, in source order.
    pub fn signatures(&self) -> impl ExactSizeIterator<Item = &Signature> {
        self.signatures.iter().map(|signature| &**signature)
    }

    /// The compiler's warnings; empty if it had none.
    pub fn warnings(&self) -> &str {
        &self.built.warnings
    }

    /// The variants that its launches have used so far, as they have been tuned. Wide grids are left
    /// out.
    pub fn profile(&self) -> Profile {
        let target = self.engine.device().info().target.name().into();
        let kernels = self.built.kernels.iter().filter_map(|kernel| kernel.profile()).collect();
        Profile(ProfileContents { target, kernels })
    }

    fn find<P>(&self, name: &str) -> Result<Kernel<P>> {
        #[cfg(feature = "compiler")]
        if let Some(refusal) = self.built.refused.iter().find(|it| it.kernel() == Some(name)) {
            return Err(refusal.clone().into());
        }
        let index = position(self.signatures.iter().map(|it| &it.name), name)?;
        let (variants, signature) =
            (self.built.kernels[index].clone(), self.signatures[index].clone());
        let variables = self.variables.of(&self.engine, &variants.base().compiled)?;
        Ok(Kernel {
            engine: self.engine.clone(),
            variants,
            variables,
            program_variables: self.variables.clone(),
            signature,
            parameters: PhantomData,
        })
    }
}

/// Which of a program's kernels is called `name`.
pub(crate) fn position<'a>(
    names: impl Iterator<Item = &'a String> + Clone,
    name: &str,
) -> Result<usize> {
    let found = names.clone().position(|known| known == name);
    found.ok_or_else(|| Error::UnknownKernel { name: name.into(), known: names.cloned().collect() })
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.signatures().map(Signature::to_string)).finish()
    }
}

/// A kernel whose parameters are `P`. It holds no arguments, so any thread may launch it at any time.
///
/// ```
/// # #[cfg(feature = "compiler")] {
/// use cruller::{Context, In, InOut};
///
/// let ctx = Context::new()?;
/// let program = ctx.build("kernel void twice(global const int *from, global int *to) {
///     to[get_global_id(0)] = 2 * from[get_global_id(0)];
/// }").wait()?;
/// let twice = program.kernel::<(In<i32>, InOut<i32>)>("twice")?;
///
/// let mut data = ctx.svm_from(&[1, 2, 3])?;
/// ctx.queue().launch(&twice, 3, (cruller::SameAs(1), &mut data))?;
/// assert_eq!(data.read().wait()?, [2, 4, 6]);
/// # }
/// # Ok::<(), cruller::Error>(())
/// ```
///
/// A written buffer cannot be passed twice by accident:
///
/// ```compile_fail,E0502
/// # use cruller::{In, InOut, Kernel, Queue, Svm};
/// fn in_place(queue: &Queue, twice: &Kernel<(In<i32>, InOut<i32>)>, mut data: Svm<i32>) {
///     queue.launch(twice, 3, (&data, &mut data));
/// }
/// ```
///
/// Nor can it be lent without `mut`:
///
/// ```compile_fail,E0277
/// # use cruller::{InOut, Kernel, Queue, Svm};
/// fn shared(queue: &Queue, clear: &Kernel<(InOut<i32>,)>, data: Svm<i32>) {
///     queue.launch(clear, 3, (&data,));
/// }
/// ```
#[doc(alias = "cl_kernel")]
pub struct Kernel<P = Dynamic> {
    pub(crate) engine: Arc<Engine>,
    pub(crate) variants: Arc<Variants>,
    /// The program's variables, if it uses any.
    pub(crate) variables: Option<Arc<Svm<u8>>>,
    program_variables: Arc<Variables>,
    signature: Arc<Signature>,
    parameters: PhantomData<fn(P)>,
}

impl<P> Kernel<P> {
    /// The name and parameters that the source declares.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The local memory that each group takes before any [`Local`](crate::Local) argument. Together
    /// they must fit [`Target::max_local_bytes`](crate::Target::max_local_bytes).
    ///
    /// ```
    /// # #[cfg(feature = "compiler")] {
    /// let source = "kernel void k(global int *data) {
    ///     local int shared[100];
    ///     int own[200];
    ///     shared[data[0]] = own[data[1]] = 1;
    ///     data[0] = shared[data[2]] + own[data[3]];
    /// }";
    /// let kernel = cruller::Context::open("cpu")?.build(source).wait()?.dynamic_kernel("k")?;
    /// assert_eq!((kernel.local_bytes(), kernel.private_bytes()), (400, 800));
    /// # }
    /// # Ok::<(), cruller::Error>(())
    /// ```
    #[doc(alias = "CL_KERNEL_LOCAL_MEM_SIZE")]
    pub fn local_bytes(&self) -> usize {
        self.variants.base().compiled.local_bytes as usize
    }

    /// The size of each work-item's arrays, but for those that are kept in registers.
    #[doc(alias = "CL_KERNEL_PRIVATE_MEM_SIZE")]
    pub fn private_bytes(&self) -> usize {
        self.variants.base().compiled.private_bytes as usize
    }

    /// Asks for a variant for exactly the latest launch. Resolves once that and the others that
    /// earlier launches asked for have been compiled, with the next form of each that is to be timed.
    ///
    /// No launch needs this. A benchmark that wants the steady state calls it between launches
    /// while [`Self::is_tuning`].
    pub fn optimised(&self) -> Pending<()> {
        self.variants.optimise()
    }

    /// Whether launches are still being timed to find the fastest form of a variant that they run.
    pub fn is_tuning(&self) -> bool {
        self.variants.is_tuning()
    }

    /// Why launches have missed the kernel's fast code, and the source lines where the code for the
    /// latest launch loses speed.
    ///
    /// To see the steady state, launch first and wait for [`optimised`](Self::optimised).
    pub fn speed_notes(&self) -> Vec<SpeedNote> {
        self.variants.speed_notes()
    }

    /// Has a variant compiled for each value of these integer arguments, as soon as a launch has it.
    ///
    /// That suits one with up to eight values that shape the code, such as a filter's radius. It holds
    /// for every handle to this kernel of the program, but not for a bundle or a wide grid.
    ///
    /// ```
    /// # #[cfg(feature = "compiler")] {
    /// let source = "kernel void blur(global float *line, int radius, int seed) {}";
    /// let blur = cruller::Context::new()?.build(source).wait()?.dynamic_kernel("blur")?;
    /// blur.specialise_on(&["radius"])?;
    /// blur.never_specialise_on(&["seed"])?;
    /// assert!(blur.specialise_on(&["line"]).is_err());
    /// # }
    /// # Ok::<(), cruller::Error>(())
    /// ```
    #[doc(alias = "specialize")]
    pub fn specialise_on(&self, arguments: &[&str]) -> Result<()> {
        self.hint(arguments, Hint::Always)
    }

    /// Has no variant assume anything about these integer arguments, however long they stay the same.
    ///
    /// That suits a seed or a frame's number. Otherwise it is as [`Self::specialise_on`].
    pub fn never_specialise_on(&self, arguments: &[&str]) -> Result<()> {
        self.hint(arguments, Hint::Never)
    }

    fn hint(&self, arguments: &[&str], hint: Hint) -> Result<()> {
        let signature = self.signature();
        let position = |&name: &&str| {
            let position = position_of(signature, name)?;
            let param = &signature.params[position];
            let reason = || format!("only an integer can be specialised on, and this is `{param}`");
            let refusal = || argument_error(&signature.name, param, reason());
            self.variants.takes_hint(position).then_some(position).ok_or_else(refusal)
        };
        let positions: Vec<_> = arguments.iter().map(position).collect::<Result<_>>()?;
        positions.into_iter().for_each(|position| self.variants.hint(position, hint));
        Ok(())
    }

    /// As `variables`, for the wide kernel.
    pub(crate) fn wide_variables(&self) -> Result<Option<Arc<Svm<u8>>>> {
        self.program_variables.of_program(&self.engine, &self.variants.base().compiled)
    }

    /// How many variants are ready besides those that it was built with.
    #[cfg(feature = "test-hooks")]
    pub fn variant_count(&self) -> usize {
        self.variants.ready_count()
    }
}

impl Kernel<Dynamic> {
    /// An empty set of arguments for one launch.
    pub fn args<'a>(&self) -> Args<'a> {
        Args::new(self.signature.clone())
    }
}

impl<P> Clone for Kernel<P> {
    fn clone(&self) -> Self {
        Self {
            engine: self.engine.clone(),
            variants: self.variants.clone(),
            variables: self.variables.clone(),
            program_variables: self.program_variables.clone(),
            signature: self.signature.clone(),
            parameters: PhantomData,
        }
    }
}

impl<P> fmt::Debug for Kernel<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.signature().to_string()).finish()
    }
}
