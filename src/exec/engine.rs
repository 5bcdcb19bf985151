//! A device, and what the execution path keeps for it.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Command;
use super::drivers::Drivers;
use super::timeline::Timeline;
use super::watch::Watcher;
use crate::device::{Contents, Device, DeviceError, Memory, MemoryKind};

/// A device and the threads that drive it. Allocations and unfinished commands keep it alive.
pub struct Engine {
    device: Arc<dyn Device>,
    pub(super) drivers: Arc<Drivers>,
    /// Set if the device has lanes.
    pub(super) watcher: Option<Arc<Watcher>>,
    /// Frees that have been submitted, and may not have run yet.
    frees: Mutex<VecDeque<Arc<Command>>>,
}

impl Engine {
    /// Starts the first threads for `device`.
    pub fn new(device: Arc<dyn Device>) -> Result<Arc<Self>, DeviceError> {
        Timeline::open().map_err(DeviceError::Failed)?;
        let no_thread = |error| DeviceError::Failed(format!("could not start a thread: {error}"));
        let (drivers, lanes) =
            (Drivers::start(device.drivers()).map_err(no_thread)?, device.lanes());
        let mut engine = Self { device, drivers, watcher: None, frees: Mutex::default() };
        engine.watcher =
            (lanes > 0).then(|| Watcher::start(lanes)).transpose().map_err(no_thread)?;
        Ok(Arc::new(engine))
    }

    /// Says that someone has begun to wait for commands without helping them along.
    pub fn hurry(&self) {
        self.watcher.iter().for_each(|watcher| watcher.hurry());
    }

    /// The device.
    pub fn device(&self) -> &Arc<dyn Device> {
        &self.device
    }

    /// As [`Device::allocate`], but memory that was just dropped counts as free.
    pub fn allocate(
        &self,
        bytes: usize,
        kind: MemoryKind,
        contents: Contents<'_>,
    ) -> Result<Arc<dyn Memory>, DeviceError> {
        match self.device.allocate(bytes, kind, contents) {
            Err(DeviceError::OutOfMemory { .. }) => {
                // These wait for nothing else, and this thread helps, so it cannot block for long.
                let frees = self.frees.lock().clone();
                frees.iter().for_each(|free| drop(free.wait()));
                self.device.allocate(bytes, kind, contents)
            }
            result => result,
        }
    }

    pub(super) fn note_free(&self, free: &Arc<Command>) {
        let mut frees = self.frees.lock();
        while frees.pop_front_if(|free| free.is_retired()).is_some() {}
        frees.push_back(free.clone());
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.drivers.dismiss();
        self.watcher.iter().for_each(|watcher| watcher.dismiss());
    }
}
