//! Tells the test what became of the program's builds and launches.
//!
//! Each line of the file that `CRULLER_DRIVER_LOG` names is a kind, a tab and a text. With no file,
//! they go to standard error.

use std::collections::VecDeque;
use std::fmt::Display;
use std::fs::OpenOptions;
use std::io::Write;
use std::sync::Once;
use std::{env, process};

use cruller::{Error, Event, Status};
use opencl_sys::cl_int;
use parking_lot::Mutex;

struct Launches {
    /// The process that made them. A forked child must not wait for its parent's.
    process: u32,
    unfinished: VecDeque<Event>,
    completed: u64,
}

static LAUNCHES: Mutex<Launches> =
    Mutex::new(Launches { process: 0, unfinished: VecDeque::new(), completed: 0 });

pub fn note(kind: &str, text: impl Display) {
    let line = format!("{kind}\t{}\n", text.to_string().replace('\n', " | "));
    match env::var_os("CRULLER_DRIVER_LOG") {
        Some(path) => {
            let file = OpenOptions::new().create(true).append(true).open(path);
            file.and_then(|mut file| file.write_all(line.as_bytes())).expect("the log is writable");
        }
        None => eprint!("cruller {line}"),
    }
}

/// For `map_err`: notes why the library turned a call down, which its `code` will not say.
pub fn refused(code: cl_int) -> impl Fn(Error) -> cl_int {
    move |error| {
        note("refused", error);
        code
    }
}

/// Follows a launch to its end, whether or not the program does.
pub fn watch(launch: Event) {
    static AT_EXIT: Once = Once::new();
    let mut launches = LAUNCHES.lock();
    AT_EXIT.call_once(|| {
        launches.process = process::id();
        // SAFETY: the loader never unloads a driver.
        unsafe { libc::atexit(sum_up) };
    });
    launches.unfinished.push_back(launch);
    launches.settle(|launch| matches!(launch.status(), Status::Complete | Status::Failed));
}

/// For `map_err`, after a command has failed. The program may abort next, so the cause is noted now.
pub fn failed(code: cl_int) -> impl Fn(Error) -> cl_int {
    move |_| {
        LAUNCHES.lock().finish();
        code
    }
}

extern "C" fn sum_up() {
    let mut launches = LAUNCHES.lock();
    if launches.process == process::id() {
        launches.finish();
    }
}

impl Launches {
    fn finish(&mut self) {
        self.settle(|_| true);
        note("completed", std::mem::take(&mut self.completed));
    }

    fn settle(&mut self, is_due: impl Fn(&Event) -> bool) {
        while let Some(launch) = self.unfinished.pop_front_if(|launch| is_due(launch)) {
            match launch.wait() {
                Ok(()) => self.completed += 1,
                Err(Error::Fault(fault)) => note("fault", fault),
                Err(error) => note("failed", error),
            }
        }
    }
}
