//! The engine on a simulator whose answers are altered, to stand for other machines.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::os::fd::BorrowedFd;
use std::time::Duration;
use std::{ptr, thread};

use rustix::io::Errno;

use super::commands::Caching;
use super::*;
use crate::device::{self, Binding, Ending, Executable, Span};
use crate::i915::{Driver, Request, abi, consts};

#[derive(Default)]
struct Changes {
    pci_id: Option<i32>,
    /// Batches succeed without running.
    idle: bool,
}

struct Altered(Arc<Simulator>, Changes);

impl Node for Altered {}

impl Driver for Altered {
    unsafe fn ioctl(&self, request: u32, argument: *mut c_void) -> Result<(), Errno> {
        let Self(simulator, changes) = self;
        // SAFETY: the request says what the argument is, and the caller vouches for its pointers.
        unsafe {
            if request == abi::ExecBuffer::NUMBER && changes.idle {
                let exec = &mut *argument.cast::<abi::ExecBuffer>();
                exec.batch_start_offset += exec.batch_len - 8;
                exec.batch_len = 8;
            }
            simulator.ioctl(request, argument)?;
            if let (abi::GetParam::NUMBER, Some(id)) = (request, changes.pci_id) {
                let query = *argument.cast::<abi::GetParam>();
                if query.param == consts::PARAM_CHIPSET_ID {
                    ptr::with_exposed_provenance_mut::<i32>(query.value as usize).write(id);
                }
            }
        }
        Ok(())
    }

    fn fence_status(&self, fence: BorrowedFd<'_>) -> Result<i32, Errno> {
        self.0.fence_status(fence)
    }
}

fn open_altered(changes: Changes) -> Result<Arc<dyn Device>, DeviceError> {
    let simulator = Simulator::new(sim::Config::new(sim::Part::Skylake)).unwrap();
    Intel::open(Arc::new(Altered(simulator, changes)))
}

#[test]
fn an_unsupported_part_is_refused() {
    let error = open_altered(Changes { pci_id: Some(0x8a52), idle: false }).err();
    assert!(matches!(error, Some(DeviceError::Unavailable(text)) if text.contains("Gen11")));
}

#[test]
fn the_self_test_notices_a_gpu_that_does_nothing() {
    let device = open_altered(Changes { idle: true, ..Changes::default() }).unwrap();
    let error = device.self_test().unwrap_err().to_string();
    assert!(error.contains("word 0 of the self-test's answer"), "{error}");
}

#[test]
fn l3_is_off_when_a_written_view_shares_a_cache_line() {
    let device = open_altered(Changes::default()).unwrap();
    let own = device.allocate(200, MemoryKind::Shared, Contents::Zero).unwrap();
    let adopted = device.adopt(own.host().unwrap(), 200).unwrap();
    for (memory, range, written, expected) in [
        (&own, 0..200, true, Caching::Cached),
        (&own, 64..128, true, Caching::Cached),
        (&own, 4..60, false, Caching::Cached),
        (&own, 0..60, true, Caching::Uncached),
        (&own, 60..200, true, Caching::Uncached),
        (&adopted, 0..200, true, Caching::Uncached),
    ] {
        let span = Span { memory: memory.clone(), range: range.clone() };
        assert_eq!(
            kernel::caching(&[Binding { slot: 0, span, written }]),
            Ok(expected),
            "{range:?}"
        );
    }
}

#[test]
fn code_that_ignores_a_stop_is_killed_with_its_context() {
    // A `mov`, and a `jmpi` back to it.
    const ENDLESS: [[u32; 4]; 2] = [
        [0x0060_0001, 0x2060_020c, 0x008d_0000, 0x0000_0000],
        [0x0000_0020, 0x3400_0004, 0x0e00_1400, 0xffff_ffe0],
    ];
    let config = sim::Config::new(sim::Part::Skylake);
    let simulator = Simulator::new(sim::Config { hang_after_instructions: u64::MAX, ..config });
    let device = on_simulator(simulator.unwrap()).unwrap();
    let code = bytemuck::bytes_of(&ENDLESS).to_vec();
    let kernel = CompiledKernel { code, ..self_test::compiled(Generation::Gen9) };
    let memory = device.allocate(64, MemoryKind::Shared, Contents::Zero).unwrap();
    let spans = [(); 2].map(|()| Span { memory: memory.clone(), range: 0..64 });
    let launch = self_test::launch(Executable::load(&*device, kernel).unwrap(), spans);

    let work = device.start(Op::Launch(launch.into())).unwrap();
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(200));
            work.stop();
        });
        work.drive(device::Driver::Waiter)
    });
    assert_eq!(outcome.unwrap().unwrap().ending, Ending::Stopped);
    assert_eq!(device.self_test(), Ok(()));
}
