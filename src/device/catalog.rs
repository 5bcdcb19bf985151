//! The devices that this build knows, by name.

use std::sync::Arc;

use super::{Device, DeviceError, DeviceKind};

/// A device that may or may not be present.
pub struct Entry {
    /// The name that users give.
    pub name: &'static str,
    /// What sort of device it is. A simulator is opened by name only.
    pub kind: DeviceKind,
    /// Opens it, or says why it is unusable. This does not run the self-test.
    pub open: fn() -> Result<Arc<dyn Device>, DeviceError>,
}

/// Every device, best first.
pub const CATALOG: &[Entry] = &[
    Entry { name: "nvidia", kind: DeviceKind::Gpu, open: super::nvidia::open },
    Entry { name: "intel", kind: DeviceKind::Gpu, open: super::intel::open },
    Entry { name: super::cpu::NAME, kind: DeviceKind::Cpu, open: super::cpu::open },
    #[cfg(feature = "sim")]
    Entry { name: "sim-gen9", kind: DeviceKind::Simulator, open: super::intel::simulate_gen9 },
    #[cfg(feature = "sim")]
    Entry { name: "sim-gen12", kind: DeviceKind::Simulator, open: super::intel::simulate_gen12 },
];
