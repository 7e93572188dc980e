//! What `rms_row`, `rms_load` and `rms_store` are in C. All access to operands is in this file.

use crate::abi::{Call, Dtype, Operand, BF16, F32, OUTER_RANK};
use std::marker::PhantomData;

/// One row of an operand. It is not a slice, since an output may be the very memory of an input,
/// and Rust allows no `&mut [T]` beside a `&[T]` of the same elements.
pub struct Row<'a> {
    start: *mut u8,
    dtype: Dtype,
    width: usize,
    call: PhantomData<&'a Call<'a>>,
}

impl<'a> Row<'a> {
    /// `operand` is one of the call's.
    pub fn new(call: &'a Call, operand: &Operand, mut row: i64) -> Self {
        assert!((0..call.rows).contains(&row));
        // Rows are numbered over the outer axes, with the last one fastest.
        let mut elements = 0;
        for axis in (0..OUTER_RANK).rev() {
            elements += row % call.outer[axis] * operand.strides[axis];
            row /= call.outer[axis];
        }
        let element_bytes = i64::from(operand.dtype >> 8) / 8;
        let offset = operand.buffer.offset + elements * element_bytes;
        Row {
            start: operand.buffer.handle.wrapping_offset(offset as isize),
            dtype: operand.dtype,
            width: call.width as usize,
            call: PhantomData,
        }
    }

    fn element<T>(&self, i: usize) -> *mut T {
        assert!(i < self.width);
        self.start.cast::<T>().wrapping_add(i)
    }

    pub fn load(&self, i: usize) -> f64 {
        // SAFETY: the core gives `width` elements of this dtype, each aligned to its size.
        f64::from(match self.dtype {
            F32 => unsafe { self.element::<f32>(i).read() },
            BF16 => from_bf16(unsafe { self.element::<u16>(i).read() }),
            _ => unreachable!("the core passes only the dtypes that are declared"),
        })
    }

    /// Only for a row of an output.
    pub fn store(&self, i: usize, value: f64) {
        // SAFETY: as in `load`, and no reference to an operand's elements ever exists.
        match self.dtype {
            F32 => unsafe { self.element::<f32>(i).write(value as f32) },
            BF16 => unsafe { self.element::<u16>(i).write(to_bf16(value as f32)) },
            _ => unreachable!("the core passes only the dtypes that are declared"),
        }
    }
}

/// A bf16 is the upper half of an f32.
fn from_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

/// Rounds to nearest, with ties to even. That addition could turn a NaN into a number.
fn to_bf16(value: f32) -> u16 {
    const QUIET_NAN: u16 = 0x7fc0;
    if value.is_nan() {
        return QUIET_NAN;
    }
    let bits = value.to_bits();
    let last_kept_bit = (bits >> 16) & 1;
    ((bits + 0x7fff + last_kept_bit) >> 16) as u16
}
