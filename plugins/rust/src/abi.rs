//! The part of `rmsnorm/plugin.h` that this backend uses. That header documents every field.
//!
//! Its structs grow only at the end, so each one here may stop early. To use a later field, add all
//! the fields up to it, in the header's order. C's enums are plain integers here: a later core may
//! pass a value that a Rust enum would not have.

use std::ffi::c_void;
use std::os::raw::c_char;

pub const ABI_VERSION: u32 = (1 << 16) | 2;
pub const MEMORY_HOST: i32 = 1;
pub const OUTER_RANK: usize = 3;

pub type Status = u32;
pub const OK: Status = 0;
pub const ERROR_DEVICE: Status = 6;

pub type Dtype = u32;
pub const F32: Dtype = 2 | (32 << 8);
pub const BF16: Dtype = 4 | (16 << 8);

pub const FEATURE_F32: u64 = 1 << 0;
pub const FEATURE_BF16: u64 = 1 << 2;
pub const FEATURE_MIXED_DTYPES: u64 = 1 << 4;
pub const FEATURE_WEIGHT_OFFSET: u64 = 1 << 6;
pub const PROMISE_FULL_RANGE: u32 = 1 << 1;

#[repr(C)]
pub struct Error {
    pub message: [u8; 512],
}

#[repr(C)]
pub struct DeviceInfo {
    pub size: u32,
    pub promises: u32,
    pub features: u64,
    pub description: [u8; 128],
}

#[repr(C)]
pub struct Buffer {
    pub handle: *mut u8,
    pub offset: i64,
}

#[repr(C)]
pub struct Operand {
    pub buffer: Buffer,
    pub dtype: Dtype,
    pub strides: [i64; OUTER_RANK],
}

/// A pointer that may be NULL is an `Option` of a reference, which has the same layout.
#[repr(C)]
pub struct Call<'a> {
    pub size: u32,
    pub direction: u32,
    pub rows: i64,
    pub width: i64,
    pub outer: [i64; OUTER_RANK],
    pub eps: f64,
    pub stream: *mut c_void,
    pub scratch: Buffer,
    pub scratch_size: i64,
    pub x: &'a Operand,
    pub weight: Option<&'a Operand>,
    pub y: Option<&'a Operand>,
    pub dy: Option<&'a Operand>,
    pub dx: Option<&'a Operand>,
    pub dweight: Option<&'a Operand>,
    pub accumulate: bool,
    pub early_rounding: Dtype,
    pub weight_offset: f64,
}

pub type Open = extern "C" fn(i32, &mut DeviceInfo, *mut *mut c_void, *mut Error) -> Status;
pub type Compute = extern "C" fn(*mut c_void, &Call, *mut Error) -> Status;

/// The core reads a vtable only up to its `size`, and takes all later slots to be NULL.
#[repr(C)]
pub struct Backend {
    pub size: u32,
    pub abi_version: u32,
    pub name: *const c_char,
    pub description: *const c_char,
    pub priority: i32,
    pub memory: i32,
    pub open: Open,
    pub forward: Compute,
    pub backward: Option<Compute>,
}

// SAFETY: its pointers are to constant strings.
unsafe impl Sync for Backend {}

/// Text as a C array, which ends with a zero. Whole characters are dropped if it is too long.
pub fn c_text<const BYTES: usize>(text: &str) -> [u8; BYTES] {
    let mut length = text.len().min(BYTES - 1);
    while !text.is_char_boundary(length) {
        length -= 1;
    }
    let mut array = [0; BYTES];
    array[..length].copy_from_slice(&text.as_bytes()[..length]);
    array
}
