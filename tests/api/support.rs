//! What the tests share.

use cruller::{Context, Data, Element, Error, Event, In, Kernel, Parameters, Queue, Result};
use cruller::{Slice, Source, Svm};

/// Makes one test per device of each function, which takes a [`Rig`].
macro_rules! on_every_device {
    ($($test:ident),* $(,)?) => {
        on_every_device!(@device cpu, "cpu", [], $($test)*);
        #[cfg(feature = "sim")]
        on_every_device!(@device sim_gen9, "sim-gen9", [], $($test)*);
        #[cfg(feature = "sim")]
        on_every_device!(@device sim_gen12, "sim-gen12", [], $($test)*);
        on_every_device!(@device nvidia, "nvidia", [#[ignore = "needs an NVIDIA GPU"]], $($test)*);
    };
    (@device $module:ident, $name:literal, $attributes:tt, $($test:ident)*) => {
        mod $module {
            $(on_every_device!(@test $name, $attributes, $test);)*
        }
    };
    (@test $name:literal, [$($attribute:tt)*], $test:ident) => {
        #[test]
        $($attribute)*
        fn $test() -> cruller::Result<()> {
            super::$test(crate::support::Rig::open($name)?)
        }
    };
}

/// Asserts that a result is an error that matches a pattern and whose message has these parts.
macro_rules! assert_fails {
    ($result:expr, $pattern:pat $(, $part:expr)* $(,)?) => {
        match $result {
            Ok(_) => panic!("`{}` succeeded", stringify!($result)),
            Err(error) => {
                assert!(matches!(error, $pattern), "wrong error: {error}");
                $(assert!(error.to_string().contains($part), "no `{}` in: {error}", $part);)*
            }
        }
    };
}

/// Adds `amount` to each element.
pub const ADD: &str =
    "kernel void add(global int *data, int amount) { data[get_global_id(0)] += amount; }";
/// Copies each element.
pub const MOVE: &str = "kernel void move(global const int *from, global int *to) {
    to[get_global_id(0)] = from[get_global_id(0)];
}";

pub type Add = Kernel<(cruller::InOut<i32>, i32)>;
pub type Move = Kernel<(In<i32>, cruller::InOut<i32>)>;

/// A context and a queue.
pub struct Rig {
    pub ctx: Context,
    pub queue: Queue,
}

impl Rig {
    pub fn open(device: &str) -> Result<Self> {
        let ctx = Context::open(device)?;
        Ok(Self { queue: ctx.queue(), ctx })
    }

    pub fn cpu() -> Result<Self> {
        Self::open("cpu")
    }

    /// The first kernel in `source`.
    pub fn kernel<P: Parameters>(&self, source: impl Into<Source>) -> Result<Kernel<P>> {
        let program = self.ctx.build(source).wait()?;
        let first = program.signatures().next().expect("the source has a kernel");
        program.kernel(&first.name)
    }

    /// Starts a kernel that never ends and counts as a reader of `held`, so that a command that
    /// writes `held` stays queued until the gate is opened.
    pub fn gate<'a, T: Data>(&self, held: impl Into<Slice<'a, T>>) -> Result<Gate> {
        let source = "kernel void hold(global const void *held) { for (;;) {} }";
        let hold = self.kernel::<(In<T>,)>(Source::new(source).debug("generic"))?;
        Ok(Gate(self.queue.launch(&hold, 1, (held.into(),))?))
    }
}

/// An endless launch. It is also cancelled on drop, so that a failing test ends.
pub struct Gate(pub Event);

impl Gate {
    pub fn open(self) {
        self.0.cancel();
        assert_eq!(self.0.wait(), Err(Error::Cancelled));
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// The elements as they are once earlier commands have ended.
pub fn contents<T: Element>(data: &Svm<T>) -> Result<Vec<T>> {
    Ok(data.read().wait()?.to_vec())
}
