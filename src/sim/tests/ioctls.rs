//! Bad ioctl arguments, fences, hangs and bans.

use super::rig::*;
use crate::i915::consts::*;
use crate::i915::{Driver, abi};
use crate::sim::{Config, Injection, Part};
use rustix::io::Errno;
use std::os::fd::AsFd;

const ENDLESS: &str = "L: | nop | (W) jmpi L";

fn failure(errno: Errno) -> i32 {
    -errno.raw_os_error()
}

/// Gives the rig a new context, with the parameter `param` turned off.
fn new_context(rig: &mut Rig, param: u64) -> Result<(), Errno> {
    let param = abi::ContextParam { param, ..Default::default() };
    let extension = abi::ContextCreateSetParam { param, ..Default::default() };
    let (flags, extensions) = (CONTEXT_CREATE_FLAGS_USE_EXTENSIONS, &raw const extension as u64);
    let mut create = abi::ContextCreate { ctx_id: 0, flags, extensions };
    rig.call(&mut create).map(|()| rig.context = create.ctx_id)
}

/// The resets that the rig's context caused, and those that it suffered.
fn resets(rig: &Rig) -> (u32, u32) {
    let mut stats = abi::ResetStats { ctx_id: rig.context, ..Default::default() };
    rig.call(&mut stats).unwrap();
    (stats.batch_active, stats.batch_pending)
}

#[test]
#[rustfmt::skip]
fn bad_submissions_are_refused() {
    type Spoil = fn(&mut abi::ExecObject);
    let rig = Rig::new(Part::Skylake, "nop");
    let refused = |result: Result<_, Errno>, errno, reason: &str| {
        assert_eq!(result.err(), Some(errno), "{reason}");
        assert!(rig.simulator.take_rejections().concat().contains(reason), "{reason}");
    };
    for (spoil, errno, reason) in [
        ((|it| it.handle = 99) as Spoil, Errno::NOENT, "no such object"),
        (|it| it.offset += 64, Errno::INVAL, "page aligned"),
        (|it| it.offset = 1 << 47, Errno::INVAL, "sign-extended"),
        (|it| it.offset = 1 << 32, Errno::INVAL, "48-bit flag"),
        (|it| it.offset = !0xfff, Errno::INVAL, "past the address space"),
        (|it| it.alignment = 1 << 30, Errno::INVAL, "own alignment"),
        (|it| it.flags = 0, Errno::INVAL, "not pinned"),
        (|it| it.relocation_count = 1, Errno::INVAL, "relocations"),
        (|it| it.flags |= EXEC_OBJECT_WRITE, Errno::INVAL, "marked as written"),
        (|it| it.flags |= 1 << 20, Errno::INVAL, "object flag"),
    ] {
        let mut object = rig.object;
        spoil(&mut object);
        refused(rig.submit_with(&[object], |_| {}), errno, reason);
    }
    for (spoil, errno, reason) in [
        ((|it| it.batch_start_offset = 4) as fn(&mut abi::ExecBuffer), Errno::INVAL, "8-byte aligned"),
        (|it| it.batch_len = BYTES + 8, Errno::INVAL, "past its object"),
        (|it| it.buffer_count = 0, Errno::INVAL, "no objects"),
        (|it| it.buffers_ptr = 0, Errno::FAULT, "null"),
        (|it| it.rsvd1 = 7, Errno::NOENT, "no such context"),
        (|it| it.flags |= 3, Errno::INVAL, "render engine"),
        (|it| it.flags |= 1 << 40, Errno::INVAL, "flag is unknown"),
        (|it| it.num_cliprects = 1, Errno::INVAL, "clip rectangle"),
    ] {
        refused(rig.submit_with(&[rig.object], spoil), errno, reason);
    }
    refused(rig.submit_with(&[rig.object; 2], |_| {}), Errno::INVAL, "listed twice");
    let mut twin = rig.userptr();
    rig.call(&mut twin).unwrap();
    let twin = abi::ExecObject { handle: twin.handle, offset: rig.object.offset + PAGE_BYTES, ..rig.object };
    refused(rig.submit_with(&[twin, rig.object], |_| {}), Errno::INVAL, "overlap");
    assert_eq!(rig.run(), Ok(()));
}

#[test]
fn userptr_follows_the_kernels_rules() {
    let rig = Rig::new(Part::TigerLake, "nop");
    let good = rig.userptr();
    for (mut request, errno) in [
        (abi::Userptr { user_ptr: good.user_ptr + 64, ..good }, Errno::INVAL),
        (abi::Userptr { user_size: 0, ..good }, Errno::INVAL),
        (abi::Userptr { flags: 4, ..good }, Errno::INVAL),
        (abi::Userptr { flags: USERPTR_UNSYNCHRONIZED, ..good }, Errno::NODEV),
        (abi::Userptr { flags: USERPTR_READ_ONLY, ..good }, Errno::NODEV),
        (abi::Userptr { flags: USERPTR_PROBE, user_ptr: PAGE_BYTES, ..good }, Errno::FAULT),
    ] {
        assert_eq!(rig.call(&mut request), Err(errno), "{request:?}");
    }
    let mut close = abi::GemClose { handle: rig.object.handle, pad: 0 };
    assert_eq!([rig.call(&mut close), rig.call(&mut close)], [Ok(()), Err(Errno::INVAL)]);
}

#[test]
#[allow(unsafe_code)]
fn an_out_fence_needs_the_request_that_copies_it_back() {
    let rig = Rig::new(Part::Skylake, "nop");
    let buffers_ptr = &raw const rig.object as u64;
    let mut request = abi::ExecBuffer {
        buffers_ptr,
        buffer_count: 1,
        flags: EXEC_FENCE_OUT,
        ..Default::default()
    };
    // SAFETY: this is the write-only `EXECBUFFER2`, and its argument points to a live object.
    let result = unsafe { rig.simulator.ioctl(0x4040_6469, (&raw mut request).cast()) };
    assert_eq!(result, Err(Errno::INVAL));
    assert!(rig.simulator.take_rejections()[0].contains("EXECBUFFER2_WR"));
}

#[test]
fn read_only_pages_are_never_written() {
    #[repr(align(4096))]
    struct Constants([u8; 4096]);
    static CONSTANTS: Constants = Constants([1; 4096]);

    let rig = Rig::new(Part::Skylake, "SEND (W) 8 dc1 null r2 r1 1 0x020D42FF");
    rig.write(PAYLOAD, &[0]);
    let submit = |flags| {
        let user_ptr = CONSTANTS.0.as_ptr() as u64;
        let mut request = abi::Userptr { user_ptr, user_size: PAGE_BYTES, flags, handle: 0 };
        rig.call(&mut request).unwrap();
        let constants = abi::ExecObject { handle: request.handle, offset: 0, ..rig.object };
        rig.submit_with(&[constants, rig.object], |_| {}).map(|fence| rig.wait(&fence))
    };
    assert_eq!(submit(0), Err(Errno::FAULT));
    assert_eq!(submit(USERPTR_READ_ONLY), Ok(failure(Errno::IO)));
    assert!(rig.simulator.take_rejections()[1].contains("0x0 is read-only"));
}

#[test]
fn a_fence_and_a_wait_follow_their_submission() {
    let rig = Rig::new(Part::Skylake, "nop");
    let wait = |timeout_ns| {
        rig.call(&mut abi::GemWait { bo_handle: rig.object.handle, flags: 0, timeout_ns })
    };
    rig.simulator.set_paused(true);
    let fence = rig.submit().unwrap();
    assert_eq!((rig.simulator.fence_status(fence.as_fd()), wait(1000)), (Ok(0), Err(Errno::TIME)));
    rig.simulator.set_paused(false);
    assert_eq!((wait(-1), rig.simulator.fence_status(fence.as_fd())), (Ok(()), Ok(1)));
}

#[test]
fn endless_kernels_ban_their_context_and_then_the_file() {
    let config = Config { hang_after_instructions: 1000, ..Config::new(Part::Skylake) };
    let mut rig = Rig::with_code(config, &assemble(config.part, ENDLESS));
    for hangs in 1..=3 {
        assert_eq!(rig.wait(&rig.submit().unwrap()), failure(Errno::IO));
        assert_eq!(resets(&rig), (hangs, 0));
    }
    assert_eq!(rig.submit().err(), Some(Errno::IO));

    new_context(&mut rig, CONTEXT_PARAM_RECOVERABLE).unwrap();
    rig.simulator.set_paused(true);
    let fences = [rig.submit().unwrap(), rig.submit().unwrap()];
    rig.simulator.set_paused(false);
    assert_eq!(fences.map(|fence| rig.wait(&fence)), [failure(Errno::IO); 2]);
    assert_eq!((resets(&rig), rig.submit().err()), ((1, 0), Some(Errno::IO)));
    assert_eq!(new_context(&mut rig, CONTEXT_PARAM_RECOVERABLE), Err(Errno::IO));
}

#[test]
fn closing_stops_an_endless_kernel() {
    let config = Config { hang_after_instructions: u64::MAX, ..Config::new(Part::Skylake) };
    let mut rig = Rig::with_code(config, &assemble(config.part, ENDLESS));
    new_context(&mut rig, CONTEXT_PARAM_PERSISTENCE).unwrap();
    let fence = rig.submit().unwrap();
    rig.call(&mut abi::ContextDestroy { ctx_id: rig.context, pad: 0 }).unwrap();
    assert_eq!(rig.wait(&fence), failure(Errno::IO));

    rig.context = 0;
    let fence = rig.submit().unwrap();
    drop(rig);
    assert_eq!(crate::sim::driver::fence_status(fence.as_fd()), Ok(failure(Errno::IO)));
}

#[test]
fn injected_failures_reach_the_fence_and_the_statistics() {
    let rig = Rig::new(Part::TigerLake, "nop");
    for (injection, errno, counted) in [
        (Injection::Timeout, Errno::INTR, (0, 0)),
        (Injection::Bystander, Errno::AGAIN, (0, 1)),
        (Injection::Hang, Errno::IO, (1, 1)),
    ] {
        rig.simulator.inject(injection);
        assert_eq!((rig.wait(&rig.submit().unwrap()), resets(&rig)), (failure(errno), counted));
    }
    // A run takes two: the submission, and the query of its fence.
    rig.simulator.fail_ioctl(2, Errno::NOMEM);
    assert_eq!((rig.run(), rig.submit().err(), rig.run()), (Ok(()), Some(Errno::NOMEM), Ok(())));
}
