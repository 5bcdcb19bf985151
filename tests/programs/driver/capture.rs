//! Saves a launch that faults, so that Oclgrind can say whether the fault is real.
//!
//! If `CRULLER_DRIVER_CAPTURE` names a kernel, each of its launches is awaited. The first to fault is
//! left in the current folder as `fault.sim`, `fault.cl` and `fault.options`.

use std::fmt::Write;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use crate::kernel::{Argument, Kernel};

const LAUNCH: &str = "fault.sim";
const SOURCE: &str = "fault.cl";

static WANTED: LazyLock<Option<String>> = LazyLock::new(|| env::var("CRULLER_DRIVER_CAPTURE").ok());

/// A launch as `oclgrind-kernel` reads it, with its arguments as they were before it.
pub struct Capture(String);

impl Capture {
    /// `None` if the launch is not wanted, or has an argument that cannot be saved, such as an image.
    pub fn before(kernel: &Kernel, global: &[usize], group: &[usize]) -> Option<Self> {
        let name = WANTED.as_ref().filter(|name| **name == kernel.code.signature().name)?;
        let mut text = format!("{SOURCE}\n{name}\n");
        for sizes in [global, group] {
            let [x, y, z] = [0, 1, 2].map(|axis| sizes.get(axis).unwrap_or(&1));
            writeln!(text, "{x} {y} {z}").ok()?;
        }
        let listed = |bytes: &[u8]| {
            let numbers: Vec<_> = bytes.iter().map(u8::to_string).collect();
            format!("<size={} uchar> {}\n", bytes.len(), numbers.join(" "))
        };
        for argument in kernel.arguments.lock().iter() {
            text += &match argument.as_ref()? {
                Argument::Bytes(bytes) => listed(bytes),
                Argument::Local(bytes) => format!("<size={bytes}>\n"),
                Argument::Null => "<null>\n".into(),
                Argument::Memory(memory) => {
                    let memory = memory.upgrade().filter(|it| it.texels.is_none())?;
                    listed(
                        memory
                            .storage
                            .lock()
                            .slice(memory.range.clone())
                            .ok()?
                            .read()
                            .wait()
                            .ok()?,
                    )
                }
            };
        }
        Some(Self(text))
    }

    pub fn after(self, kernel: &Kernel, launch: &cruller::Event) {
        if launch.wait().is_err_and(|error| error.fault().is_some()) && !Path::new(LAUNCH).exists()
        {
            let (source, options) = kernel.program.recipe();
            for (path, text) in [(LAUNCH, &*self.0), (SOURCE, source), ("fault.options", &options)]
            {
                fs::write(path, text).expect("the folder is writable");
            }
        }
    }
}
