//! Buffer objects. Every one wraps pages of this process.

use super::{Answer, Refusal, demand};
use crate::i915::{abi, consts};
use crate::sim::Part;
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use std::ops::Range;

/// One past the highest address that a process can map.
const USER_ADDRESS_LIMIT: u64 = 1 << 47;

pub struct Object {
    pub pages: Range<u64>,
    pub writable: bool,
    /// The number of the last submission that listed it, or 0.
    pub last_use: u64,
}

#[derive(Default)]
pub struct Objects {
    by_handle: FxHashMap<u32, Object>,
    last_handle: u32,
}

impl Objects {
    pub fn count(&self) -> usize {
        self.by_handle.len()
    }

    pub fn get(&mut self, handle: u32) -> Answer<&mut Object> {
        self.by_handle
            .get_mut(&handle)
            .ok_or(Refusal(Errno::NOENT, Some("there is no such object")))
    }

    pub fn wrap(&mut self, part: Part, request: &mut abi::Userptr) -> Answer {
        use consts::{PAGE_BYTES, USERPTR_PROBE, USERPTR_READ_ONLY, USERPTR_UNSYNCHRONIZED};
        let abi::Userptr { user_ptr: start, user_size: bytes, flags, .. } = *request;
        let known = USERPTR_READ_ONLY | USERPTR_PROBE | USERPTR_UNSYNCHRONIZED;
        demand(flags & !known == 0, Errno::INVAL, "a USERPTR flag is unknown")?;
        demand(
            bytes != 0 && (start | bytes) % PAGE_BYTES == 0,
            Errno::INVAL,
            "USERPTR takes whole pages",
        )?;
        let pages = start..start.saturating_add(bytes);
        demand(pages.end <= USER_ADDRESS_LIMIT, Errno::FAULT, "the range is not user memory")?;
        let writable = flags & USERPTR_READ_ONLY == 0;
        if flags & USERPTR_UNSYNCHRONIZED != 0 || !writable && part.is_gen12() {
            return Err(Errno::NODEV.into());
        }
        if flags & USERPTR_PROBE != 0 && !ProcessMap::read()?.covers(&pages, "") {
            return Err(Errno::FAULT.into());
        }
        self.last_handle += 1;
        request.handle = self.last_handle;
        self.by_handle.insert(request.handle, Object { pages, writable, last_use: 0 });
        Ok(())
    }

    pub fn close(&mut self, request: &abi::GemClose) -> Answer {
        demand(
            self.by_handle.remove(&request.handle).is_some(),
            Errno::INVAL,
            "there is no such object",
        )
    }

    /// Checks, as pinning would, that the objects not used before are mapped as they claim.
    pub fn check_pages(&self, handles: impl Iterator<Item = u32>) -> Answer {
        let objects = handles.filter_map(|handle| self.by_handle.get(&handle));
        let mut fresh = objects.filter(|object| object.last_use == 0).peekable();
        if fresh.peek().is_none() {
            return Ok(());
        }
        let map = ProcessMap::read()?;
        let pinned = fresh.all(|it| map.covers(&it.pages, if it.writable { "rw" } else { "r" }));
        demand(pinned, Errno::FAULT, "an object's pages are unmapped or read-only")
    }
}

/// The text of `/proc/self/maps`.
struct ProcessMap(String);

impl ProcessMap {
    fn read() -> Answer<Self> {
        let bytes = std::fs::read("/proc/self/maps").map_err(|_| Errno::NOMEM)?;
        Ok(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Whether all of `pages` is mapped, with permissions that start with `permissions`.
    fn covers(&self, pages: &Range<u64>, permissions: &str) -> bool {
        let allowed = self.0.lines().filter_map(|line| {
            let (range, rest) = line.split_once(' ')?;
            let (start, end) = range.split_once('-')?;
            let hex = |text| u64::from_str_radix(text, 16).ok();
            rest.starts_with(permissions).then_some(hex(start)?..hex(end)?)
        });
        let reached =
            allowed.fold(pages.start, |at, area| if area.contains(&at) { area.end } else { at });
        reached >= pages.end
    }
}
