//! The only functions that compiled kernels may call.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

macro_rules! imports {
    ($(fn $name:ident($($argument:ty),*) -> $result:ty;)*) => {
        unsafe extern "C" {
            $(fn $name($(_: $argument),*) -> $result;)*
        }

        /// The address of the C library's function `name`, if kernels may call it.
        pub fn address(name: &str) -> Option<usize> {
            match name {
                $(stringify!($name) => Some($name as *const () as usize),)*
                _ => None,
            }
        }
    };
}

imports! {
    fn memcpy(*mut c_void, *const c_void, usize) -> *mut c_void;
    fn memmove(*mut c_void, *const c_void, usize) -> *mut c_void;
    fn memset(*mut c_void, c_int, usize) -> *mut c_void;
    fn fmaf(f32, f32, f32) -> f32;
    fn fma(f64, f64, f64) -> f64;
    fn floorf(f32) -> f32;
    fn floor(f64) -> f64;
    fn ceilf(f32) -> f32;
    fn ceil(f64) -> f64;
    fn truncf(f32) -> f32;
    fn trunc(f64) -> f64;
    fn roundevenf(f32) -> f32;
    fn roundeven(f64) -> f64;
    fn rintf(f32) -> f32;
    fn rint(f64) -> f64;
    fn nearbyintf(f32) -> f32;
    fn nearbyint(f64) -> f64;
    fn fminf(f32, f32) -> f32;
    fn fmin(f64, f64) -> f64;
    fn fmaxf(f32, f32) -> f32;
    fn fmax(f64, f64) -> f64;
}
