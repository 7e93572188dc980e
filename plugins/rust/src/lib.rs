//! A whole backend in Rust, to copy and change. It computes in f64, one element at a time.
//!
//! ```sh
//! cargo build --release
//! cp target/release/librmsnorm_rust.so rmsnorm-rust.so
//! rmsnorm conform ./rmsnorm-rust.so
//! ```

mod abi;
mod row;

use abi::{Backend, Call, DeviceInfo, Error, Status};
use row::Row;
use std::ffi::c_void;
use std::panic::{catch_unwind, AssertUnwindSafe};

/// The row of an operand that this direction always has. That includes the weight: since there are
/// no without_affine slots, the core passes one of ones where the caller has none.
fn required<'a>(call: &'a Call, operand: Option<&abi::Operand>, row: i64) -> Row<'a> {
    Row::new(call, operand.expect("a required operand is NULL"), row)
}

fn mean(call: &Call, term: impl Fn(usize) -> f64) -> f64 {
    (0..call.width as usize).map(term).sum::<f64>() / call.width as f64
}

/// rstd = 1 / sqrt(mean(x²) + eps)
fn compute_rstd(call: &Call, x: &Row) -> f64 {
    1.0 / (mean(call, |i| x.load(i).powi(2)) + call.eps).sqrt()
}

/// y = x_hat * scale, where x_hat = x * rstd and scale = weight + weight_offset
fn forward_rows(call: &Call) {
    let weight = required(call, call.weight, 0);
    for row in 0..call.rows {
        let x = Row::new(call, call.x, row);
        let y = required(call, call.y, row);
        let rstd = compute_rstd(call, &x);
        for i in 0..call.width as usize {
            y.store(i, x.load(i) * rstd * (weight.load(i) + call.weight_offset));
        }
    }
}

/// With g = dy * scale: dx = (g - x_hat * mean(g * x_hat)) * rstd, and dweight += dy * x_hat
fn backward_rows(call: &Call) {
    let weight = required(call, call.weight, 0);
    let dweight = call.dweight.map(|operand| Row::new(call, operand, 0));
    if let (Some(dweight), false) = (&dweight, call.accumulate) {
        (0..call.width as usize).for_each(|i| dweight.store(i, 0.0));
    }
    for row in 0..call.rows {
        let x = Row::new(call, call.x, row);
        let dy = required(call, call.dy, row);
        let dx = call.dx.map(|operand| Row::new(call, operand, row));
        let rstd = compute_rstd(call, &x);
        let g = |i| dy.load(i) * (weight.load(i) + call.weight_offset);
        let mean_g_xhat = mean(call, |i| g(i) * (x.load(i) * rstd));
        for i in 0..call.width as usize {
            // dx may be x or dy, so it is written last.
            let x_hat = x.load(i) * rstd;
            if let Some(dweight) = &dweight {
                dweight.store(i, dweight.load(i) + dy.load(i) * x_hat);
            }
            if let Some(dx) = &dx {
                dx.store(i, (g(i) - x_hat * mean_g_xhat) * rstd);
            }
        }
    }
}

/// Turns a panic into an error. One that reached the core would end the caller's process.
fn run_slot(error: *mut Error, work: impl FnOnce()) -> Status {
    let panic = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(()) => return abi::OK,
        Err(panic) => panic,
    };
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let cause = formatted.or_else(|| panic.downcast_ref::<&str>().copied());
    let message = abi::c_text(cause.unwrap_or("the backend panicked"));
    // SAFETY: the core passes room for an error. It is not initialized, so it is not a reference.
    unsafe { error.write(Error { message }) };
    abi::ERROR_DEVICE
}

extern "C" fn forward(_state: *mut c_void, call: &Call, error: *mut Error) -> Status {
    run_slot(error, || forward_rows(call))
}

extern "C" fn backward(_state: *mut c_void, call: &Call, error: *mut Error) -> Status {
    run_slot(error, || backward_rows(call))
}

/// There is one device, and it has no state.
extern "C" fn open(_: i32, info: &mut DeviceInfo, _: *mut *mut c_void, _: *mut Error) -> Status {
    // The core refuses any call that needs a feature which is not declared here.
    info.features = abi::FEATURE_F32
        | abi::FEATURE_BF16
        | abi::FEATURE_MIXED_DTYPES
        | abi::FEATURE_WEIGHT_OFFSET;
    info.promises = abi::PROMISE_FULL_RANGE; // an f64 holds the square of any f32
    info.description = abi::c_text("plain Rust, one thread");
    abi::OK
}

static BACKEND: Backend = Backend {
    size: std::mem::size_of::<Backend>() as u32,
    abi_version: abi::ABI_VERSION,
    name: "rust\0".as_ptr().cast(),
    description: "a template for your own backend in Rust\0".as_ptr().cast(),
    priority: 0, // used only when asked for by name
    memory: abi::MEMORY_HOST,
    open,
    forward,
    backward: Some(backward), // None makes a forward-only backend
};

/// The one export. The core itself refuses another major version of the ABI.
#[no_mangle]
pub extern "C" fn rms_plugin_entry(_host_abi_version: u32) -> &'static Backend {
    &BACKEND
}
