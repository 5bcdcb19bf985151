//! Programs. A binary is the source and its options, which the library's own cache makes quick.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::time::Instant;

use cruller::Source;
use opencl_sys::*;
use parking_lot::Mutex;

use crate::abi::{self, Answer, Handle, Result, Shared, array, create, get, text};
use crate::device::{Context, DEVICE};
use crate::log::note;

const BINARY_MARK: &str = "cruller source";
/// Tests must see every fault, whatever a program asks for.
const FORBIDDEN_OPTION: &str = "-cl-zero-stray-reads";

pub struct Program {
    pub context: Shared<Context>,
    source: String,
    /// Those that a binary was built with.
    stored_options: Option<String>,
    build: Mutex<Option<Build>>,
}

#[derive(Clone)]
struct Build {
    options: String,
    outcome: std::result::Result<cruller::Program, String>,
}

type Notify = Option<unsafe extern "C" fn(Handle, *mut c_void)>;

impl Program {
    pub fn built(&self) -> Result<cruller::Program> {
        let build = self.build.lock().clone();
        build.and_then(|build| build.outcome.ok()).ok_or(CL_INVALID_PROGRAM_EXECUTABLE)
    }

    /// Returns whether it succeeded.
    fn build(&self, options: String, headers: &[(String, Shared<Self>)]) -> bool {
        let (options, start) = (self.stored_options.clone().unwrap_or(options), Instant::now());
        assert!(!options.contains(FORBIDDEN_OPTION));
        let source = Source::new(&self.source).options(&options);
        let source = headers.iter().fold(source, |all, (name, it)| all.header(name, &it.source));
        let outcome = DEVICE.build(source).wait().map_err(|error| error.to_string());
        match &outcome {
            Ok(_) => note("built", start.elapsed().as_secs_f64()),
            Err(error) => note("rejected", error),
        }
        self.build.lock().insert(Build { options, outcome }).outcome.is_ok()
    }

    /// The source, and the options of its last build.
    pub fn recipe(&self) -> (&str, String) {
        let options = self.build.lock().as_ref().map(|build| build.options.clone());
        (&self.source, options.unwrap_or_default())
    }

    fn binary(&self) -> Vec<u8> {
        let (source, options) = self.recipe();
        [BINARY_MARK, &options, source].join("\0").into_bytes()
    }
}

entry_points! {
    create clCreateProgramWithSource(context: Handle, count: cl_uint, parts: *mut *const c_char, lengths: *const usize) {
        let part = |(index, &part): (usize, &*const c_char)| match array(lengths, count).get(index) {
            None | Some(0) => text(part),
            Some(&length) => String::from_utf8_lossy(array(part.cast(), length)).trim_end_matches('\0').into(),
        };
        let source = array(parts, count).iter().enumerate().map(part).collect();
        Ok(create(Program { context: get(context)?, source, stored_options: None, build: Mutex::default() }))
    }

    create clCreateProgramWithBinary(
        context: Handle, _count: cl_uint, _devices: *const Handle, lengths: *const usize,
        binaries: *mut *const u8, status: *mut cl_int,
    ) {
        let binary = String::from_utf8_lossy(array(*binaries, *lengths));
        let [BINARY_MARK, options, source] = Vec::from_iter(binary.splitn(3, '\0'))[..] else {
            abi::put(status, CL_INVALID_BINARY);
            return Err(CL_INVALID_BINARY);
        };
        abi::put(status, CL_SUCCESS);
        let (source, stored_options) = (source.into(), Some(options.into()));
        Ok(create(Program { context: get(context)?, source, stored_options, build: Mutex::default() }))
    }

    call clBuildProgram(
        program: Handle, _count: cl_uint, _devices: *const Handle, options: *const c_char, notify: Notify,
        data: *mut c_void,
    ) {
        let is_built = get::<Program>(program)?.build(text(options), &[]);
        notify.inspect(|notify| notify(program, data));
        is_built.then_some(()).ok_or(CL_BUILD_PROGRAM_FAILURE)
    }

    call clCompileProgram(
        program: Handle, _count: cl_uint, _devices: *const Handle, options: *const c_char, header_count: cl_uint,
        headers: *const Handle, names: *mut *const c_char, notify: Notify, data: *mut c_void,
    ) {
        let named = array(names, header_count).iter().zip(array(headers, header_count));
        let headers: Vec<_> = named.map(|(&name, &header)| Ok((text(name), get(header)?))).collect::<Result<_>>()?;
        let is_built = get::<Program>(program)?.build(text(options), &headers);
        notify.inspect(|notify| notify(program, data));
        is_built.then_some(()).ok_or(CL_COMPILE_PROGRAM_FAILURE)
    }

    create clLinkProgram(
        context: Handle, _count: cl_uint, _devices: *const Handle, _options: *const c_char, input_count: cl_uint,
        inputs: *const Handle, notify: Notify, data: *mut c_void,
    ) {
        let &[input] = array(inputs, input_count) else {
            note("refused", "the library has no separate compilation");
            return Err(CL_LINK_PROGRAM_FAILURE);
        };
        let input = get::<Program>(input)?;
        let (source, build) = (input.source.clone(), input.build.lock().clone().into());
        let linked = create(Program { context: get(context)?, source, stored_options: None, build });
        notify.inspect(|notify| notify(linked, data));
        Ok(linked)
    }

    call clGetProgramInfo(program: Handle, what: cl_program_info, room: usize, to: *mut c_void, size: *mut usize) {
        let program = get::<Program>(program)?;
        let names = || Ok::<_, cl_int>(Vec::from_iter(program.built()?.signatures().map(|it| it.name.clone())));
        let answer = match what {
            CL_PROGRAM_REFERENCE_COUNT => Answer::references(&program),
            CL_PROGRAM_CONTEXT => Answer::object(&program.context),
            CL_PROGRAM_NUM_DEVICES => Answer::uint(1),
            CL_PROGRAM_DEVICES => Answer::object(&DEVICE),
            CL_PROGRAM_SOURCE => Answer::text(&program.source),
            CL_PROGRAM_NUM_KERNELS => Answer::size(names()?.len()),
            CL_PROGRAM_KERNEL_NAMES => Answer::text(&names()?.join(";")),
            CL_PROGRAM_BINARY_SIZES => Answer::size(program.binary().len()),
            // The answer's place holds a pointer to where the binary goes.
            CL_PROGRAM_BINARIES => {
                let place = array(to.cast::<Handle>(), 1).first().map_or(ptr::null_mut(), |place| *place);
                Answer::list(&program.binary()).send(usize::MAX, place, ptr::null_mut())?;
                Answer::pointer(place)
            }
            _ => return Err(CL_INVALID_VALUE),
        };
        answer.send(room, to, size)
    }

    query clGetProgramBuildInfo(program: Handle, _device: Handle, what: cl_program_build_info) {
        let build = get::<Program>(program)?.build.lock().clone();
        let (status, log) = match build.as_ref().map(|build| &build.outcome) {
            None => (CL_BUILD_NONE, ""),
            Some(Ok(built)) => (CL_BUILD_SUCCESS, built.warnings()),
            Some(Err(error)) => (CL_BUILD_ERROR, error.as_str()),
        };
        Ok(match what {
            CL_PROGRAM_BUILD_STATUS => Answer::list(&[status]),
            CL_PROGRAM_BUILD_LOG => Answer::text(log),
            CL_PROGRAM_BUILD_OPTIONS => Answer::text(build.as_ref().map_or("", |build| &build.options)),
            CL_PROGRAM_BINARY_TYPE => Answer::uint(CL_PROGRAM_BINARY_TYPE_EXECUTABLE),
            _ => return Err(CL_INVALID_VALUE),
        })
    }
}
