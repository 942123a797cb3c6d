//! The inverse of H for least squares, on the device, so that no iteration waits for the host.
//!
//! Elimination gives a triangular W, and X = WᵀW inverts H + ρI. In a direction where H is zero, X
//! is 1/ρ, which would turn the rounding errors of the sums into weights. The host drops such
//! directions by their eigenvalues. Here a polynomial F of ρX drops them, for it is nearly 0 where
//! H is below ρ/5 and nearly 1 where H is above ρ. In between, H is mostly rounding error itself.
//! The result is X + ρX², as on the host.

use super::kernels::{Kernel, Kernels, Params, Window};
use super::memory::Region;
use super::recorder::Recorder;
use crate::Result;

/// The pivots that one workgroup takes between two steps of all workgroups.
pub const PANEL_ROWS: usize = 32;

/// The square matrices of `shaders/inverse.wgsl`. Elimination uses all but the last.
const INVERSE: usize = 0;
const FIRST: usize = 1;
const W: usize = 2;
const SECOND: usize = 3;

/// Mirrors the constants in `shaders/square_product.wgsl`.
#[derive(Clone, Copy)]
enum Form {
    ATransposedB,
    Complements,
    ScaledComplements,
    AB,
    APlusScaledProduct,
}

/// The rows of the buffer that holds H, the working matrices, the ridge and the trace.
pub fn system_rows(kernels: &Kernels) -> usize {
    4 * kernels.width() + 2
}

/// Replaces H, which the system kernel has left in `squares`, by its inverse.
pub fn invert(recorder: &mut Recorder, kernels: &Kernels, squares: &Region) -> Result<()> {
    let (width, vecs) = (kernels.width(), kernels.vecs());
    // A product reads eight `vec4`s for 64 multiplications, mostly from the cache.
    let product_work = (width * width * width / 2) as u64;
    recorder.expect_work(4 * product_work)?;
    for first in (0..width).step_by(PANEL_ROWS) {
        let count = PANEL_ROWS.min(width - first);
        let params = Params { first: first as u32, count: count as u32, ..Params::default() };
        recorder.dispatch(Kernel::Eliminate { in_panel: true }, &[squares], params, 1)?;
        let later_vecs = (width - first - count) * (vecs + count / 4);
        if later_vecs > 0 {
            let kernel = Kernel::Eliminate { in_panel: false };
            recorder.dispatch(kernel, &[squares], params, later_vecs.div_ceil(256))?;
        }
    }

    // Below this trace, ρX has no eigenvalue that F would change, and the device skips its steps.
    let least_trace = 0.25;
    // Squaring a matrix drives its eigenvalues below 1 towards 0, and squaring its complement drives
    // the others to 1. F multiplies W, since X itself has lost the digits of its small values.
    let steps = [
        (Form::ATransposedB, [W, W, SECOND], 0.0),
        (Form::ScaledComplements, [SECOND, SECOND, FIRST], least_trace),
        (Form::Complements, [FIRST, FIRST, INVERSE], least_trace),
        (Form::ATransposedB, [INVERSE, INVERSE, FIRST], least_trace),
        (Form::ATransposedB, [FIRST, FIRST, INVERSE], least_trace),
        (Form::ATransposedB, [INVERSE, INVERSE, FIRST], least_trace),
        (Form::Complements, [FIRST, FIRST, INVERSE], least_trace),
        (Form::AB, [W, INVERSE, FIRST], least_trace),
        (Form::ATransposedB, [FIRST, FIRST, SECOND], least_trace),
        (Form::APlusScaledProduct, [SECOND, SECOND, INVERSE], 0.0),
    ];
    for (form, matrices, floor) in steps {
        let [left, right, result] = matrices.map(|matrix| Window::new(matrix * width * vecs, vecs, vecs));
        let params = Params { mode: form as u32, floor, left, right, result, ..Params::default() };
        recorder.expect_work(product_work)?;
        recorder.dispatch(Kernel::SquareProduct, &[squares], params, (vecs * vecs).div_ceil(64))?;
    }
    Ok(())
}
