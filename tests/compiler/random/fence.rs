//! Memory for one argument, with canaries on both sides and, on `cpu`, guard pages.
#![allow(unsafe_code)]

use std::ops::Range;

use cruller::{Context, Queue, SliceMut, Svm};

const PAGE: usize = 4096;
/// The bytes between the two outer pages.
const ROOM: usize = 256 * PAGE;
const CANARY: u8 = 0xa5;

/// Which outer page a buffer touches.
#[derive(Clone, Copy, Debug)]
pub enum Side {
    Front,
    Back,
}

pub struct Fence {
    queue: Queue,
    memory: Svm<u8>,
    /// The part of `memory` between the outer pages.
    room: Range<usize>,
    /// The addresses of the outer pages, if they are guards. Otherwise they hold canaries.
    guards: Option<[usize; 2]>,
    buffer: Range<usize>,
}

impl Fence {
    pub fn new(ctx: &Context) -> Self {
        let mut memory = ctx.svm::<u8>(ROOM + 3 * PAGE).unwrap();
        let address = memory.write().wait().unwrap().as_mut_ptr().expose_provenance();
        let start = address.next_multiple_of(PAGE) + PAGE;
        let guards = ctx.info().target.is_cpu().then_some([start - PAGE, start + ROOM]);
        let room = start - address..start - address + ROOM;
        let this =
            Self { queue: ctx.queue(), memory, buffer: room.start..room.start, room, guards };
        this.protect(libc::PROT_NONE);
        this
    }

    fn protect(&self, protection: i32) {
        for page in self.guards.into_iter().flatten() {
            let page = std::ptr::with_exposed_provenance_mut(page);
            // SAFETY: the page lies in `memory`, and no view that is made of that includes it.
            assert_eq!(unsafe { libc::mprotect(page, PAGE, protection) }, 0);
        }
    }

    /// The buffer and its canaries.
    fn watched(&self) -> Range<usize> {
        let (start, end) = (self.buffer.start - PAGE, self.buffer.end + PAGE);
        match self.guards {
            Some(_) => start.max(self.room.start)..end.min(self.room.end),
            None => start..end,
        }
    }

    /// Makes a buffer that holds `bytes`.
    pub fn place(&mut self, bytes: &[u8], side: Side) -> SliceMut<'_, u8> {
        self.buffer = match side {
            Side::Front => self.room.start..self.room.start + bytes.len(),
            Side::Back => self.room.end - bytes.len()..self.room.end,
        };
        let watched = self.watched();
        self.queue.fill(self.memory.slice_mut(watched).unwrap(), CANARY).unwrap().wait().unwrap();
        let mut view = self.memory.slice_mut(self.buffer.clone()).unwrap();
        view.reborrow().write().wait().unwrap().copy_from_slice(bytes);
        view
    }

    /// What the buffer holds, unless a fault has poisoned it.
    pub fn contents(&self) -> Option<&[u8]> {
        self.memory.slice(self.buffer.clone()).unwrap().read().wait().ok()
    }

    /// Whether the canaries live. They are copied first, as a host's mirror of them could be stale.
    pub fn is_intact(&self, ctx: &Context) -> bool {
        let watched = self.watched();
        [watched.start..self.buffer.start, self.buffer.end..watched.end].into_iter().all(|side| {
            let mut copy = ctx.svm::<u8>(side.len()).unwrap();
            self.queue.copy(self.memory.slice(side).unwrap(), &mut copy).unwrap();
            copy.read().wait().unwrap() == &[CANARY; PAGE][..copy.len()]
        })
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        self.protect(libc::PROT_READ | libc::PROT_WRITE);
    }
}
