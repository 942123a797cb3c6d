//! The sparse pass: MTTKRP, and the fused KL pass.

use bytemuck::{Pod, cast, cast_slice, cast_slice_mut};
use rayon::prelude::*;

use super::isa::{Isa, LINE, ln_shifted, sum_lines};
use crate::backend::{TINY, headroom, power_of_two};
use crate::tensor::{Layout, QUAD, Schedule, Segment};

/// 512 entries: short enough for an `f32` sum.
pub const SEGMENT_QUADS: usize = 128;
/// About how many cells one task gathers per mode: tens of microseconds of work.
const TASK_CELLS: usize = 1 << 19;

/// How far ahead rows are asked for. It makes a pass 1.2 to 2 times as fast once the factors
/// outgrow the second-level cache.
const PREFETCH_BYTES: usize = 20 << 10;
const CACHED_BYTES: usize = 512 << 10;

/// The factors that a pass gathers from, one per other mode.
pub enum Gathered<'a> {
    Full(Vec<&'a [f32]>),
    Mirror(Vec<&'a [half::f16]>),
}

/// What a pass sums over a row's entries: see [`crate::backend::Backend::sparse_pass`].
pub enum Summand<'a> {
    Mttkrp,
    Kl { factor: &'a [f32], weights: &'a [f32], with_loss: bool },
}

pub struct SparsePass<'a, I> {
    pub isa: I,
    pub layout: &'a Layout,
    pub width: usize,
    pub gathered: Gathered<'a>,
    pub summand: Summand<'a>,
}

/// The rows and spare slots that a run of segments writes, from its first segment's on.
struct Output<'a> {
    sums: &'a mut [f32],
    spare: &'a mut [f32],
}

impl<I: Isa> SparsePass<'_, I> {
    /// Writes each row's sums, and gives Σ x·ln(x/m) if the loss was asked for.
    pub fn run(&self, schedule: &Schedule, sums: &mut [f32], spare: &mut [f32]) -> f64 {
        let Some(first) = schedule.segments.first() else { return 0.0 };
        let loss = self
            .split(&schedule.segments, Output { sums: &mut sums[first.row as usize * self.width..], spare });
        self.add_slots(schedule, sums, spare);
        loss
    }

    /// Halves the work down to a fixed size, so the loss does not depend on the thread count.
    fn split(&self, segments: &[Segment], output: Output) -> f64 {
        let [first, .., last] = segments else { return self.task(segments, output) };
        if (last.end() - first.first) * QUAD * self.width.min(256) <= TASK_CELLS {
            return self.task(segments, output);
        }
        let halfway = first.first.midpoint(last.end());
        let (left, right) =
            segments.split_at(segments.partition_point(|segment| segment.end() <= halfway).max(1));
        let sums = output.sums.split_at_mut((right[0].row - first.row) as usize * self.width);
        let spare = output.spare.split_at_mut((right[0].slot - first.slot) as usize * self.width);
        let (left, right) = rayon::join(
            || self.split(left, Output { sums: sums.0, spare: spare.0 }),
            || self.split(right, Output { sums: sums.1, spare: spare.1 }),
        );
        left + right
    }

    fn add_slots(&self, schedule: &Schedule, sums: &mut [f32], spare: &[f32]) {
        let (width, mut next_row) = (self.width, 0);
        let mut rest = sums.chunks_exact_mut(width);
        let rows = schedule.long_rows.iter().filter_map(|(row, slots)| {
            let skipped = row - std::mem::replace(&mut next_row, row + 1);
            Some((
                rest.nth(skipped as usize)?,
                &spare[slots.start as usize * width..slots.end as usize * width],
            ))
        });
        rows.collect::<Vec<_>>().into_par_iter().with_min_len(64).for_each(|(row, slots)| {
            let mut total = vec![0.0; width];
            self.isa.run(
                #[inline(always)]
                || {
                    for slot in slots.chunks_exact(width) {
                        for (total, &part) in total.iter_mut().zip(slot) {
                            *total += f64::from(part);
                        }
                    }
                    for (cell, &total) in row.iter_mut().zip(&total) {
                        *cell = total as f32;
                    }
                },
            );
        });
    }

    fn task(&self, segments: &[Segment], output: Output) -> f64 {
        match self.summand {
            Summand::Mttkrp => self.gather_from::<false>(segments, output),
            Summand::Kl { .. } => self.gather_from::<true>(segments, output),
        }
    }

    fn gather_from<const KL: bool>(&self, segments: &[Segment], output: Output) -> f64 {
        match &self.gathered {
            Gathered::Full(factors) => self.specialize::<_, Full, KL>(factors, segments, output),
            Gathered::Mirror(factors) => self.specialize::<_, Mirror, KL>(factors, segments, output),
        }
    }

    /// Makes the number of gathers a constant, and for common shapes the row's length too, which
    /// keeps its sum in registers.
    fn specialize<T: Pod, C: Cells<I>, const KL: bool>(
        &self,
        factors: &[&[T]],
        segments: &[Segment],
        output: Output,
    ) -> f64 {
        macro_rules! kernels {
            ($(($gathers:literal, $vectors:literal)),* ; $($any:literal),*) => {
                match (factors.len(), self.width / I::LANES) {
                    $(($gathers, $vectors) if const { I::LANES > 4 } => self.kernel::<T, C, KL, $gathers, $vectors>(factors, segments, output),)*
                    $(($any, _) => self.kernel::<T, C, KL, $any, 0>(factors, segments, output),)*
                    _ => self.kernel::<T, C, KL, 7, 0>(factors, segments, output),
                }
            };
        }
        kernels!(
            (1, 1), (1, 2), (1, 3), (1, 4), (1, 7), (1, 8),
            (2, 1), (2, 2), (2, 3), (2, 4), (2, 7), (2, 8),
            (3, 2), (3, 4), (4, 2), (4, 4);
            1, 2, 3, 4, 5, 6
        )
    }

    /// `VECTORS` is the row's length, or 0 if that is known only at run time.
    #[inline(never)]
    fn kernel<T: Pod, C: Cells<I>, const KL: bool, const GATHERS: usize, const VECTORS: usize>(
        &self,
        factors: &[&[T]],
        segments: &[Segment],
        output: Output,
    ) -> f64 {
        let isa = self.isa;
        isa.run(
            #[inline(always)]
            || {
                align_the_stack();
                let zero = isa.splat(0.0);
                let len = if VECTORS > 0 { VECTORS } else { self.width / I::LANES };
                let factors: [&[C::Stored]; GATHERS] =
                    std::array::from_fn(|gather| cast_slice(factors[gather]));
                let (sums, spare): (&mut [I::Vector], &mut [I::Vector]) =
                    (cast_slice_mut(output.sums), cast_slice_mut(output.spare));
                let (own_factor, weights, with_loss): (&[I::Vector], &[I::Vector], bool) = match self.summand
                {
                    // Testing the constant too keeps the loss's code out of MTTKRP.
                    Summand::Kl { factor, weights, with_loss } if KL => {
                        (cast_slice(factor), &cast_slice(weights)[..len], with_loss)
                    }
                    Summand::Kl { .. } | Summand::Mttkrp => (&[], &[], false),
                };
                let undo_headroom = isa.splat(power_of_two(-headroom(GATHERS + 1) * GATHERS as i32));
                let vectors = &*self.layout.vectors;
                let [first, last] = [&segments[0], &segments[segments.len() - 1]];
                let mut loss = LossTerms::new(if with_loss { last.end() - first.first } else { 0 });
                let mut on_heap = vec![zero; if VECTORS > 0 { 0 } else { 2 * len }];

                // The hardware fetches along a row of more than a few kilobytes by itself.
                let ahead = (PREFETCH_BYTES / (QUAD * GATHERS * len * size_of::<C::Stored>())).min(24);
                let is_cached =
                    factors.iter().map(|factor| size_of_val(*factor)).sum::<usize>() <= CACHED_BYTES;
                let first_later = (first.first + ahead) * (GATHERS + 1);
                let prefetches = ahead > 0 && !is_cached && first_later <= vectors.len();
                let later = if prefetches { &vectors[first_later..] } else { &[] };
                let mut later_quads = later.chunks_exact(GATHERS + 1);
                for segment in segments {
                    let mut in_registers = [[zero; VECTORS]; 2];
                    let scratch =
                        if VECTORS > 0 { in_registers.as_flattened_mut() } else { &mut on_heap[..2 * len] };
                    let (sum, own) = scratch.split_at_mut(len);
                    sum.fill(zero);
                    if KL {
                        let row = &own_factor[segment.row as usize * len..][..len];
                        for v in 0..len {
                            own[v] = isa.mul(row[v], weights[v]);
                        }
                    }
                    let quads = &vectors[segment.first * (GATHERS + 1)..segment.end() * (GATHERS + 1)];
                    for (quad, at) in quads.chunks_exact(GATHERS + 1).zip(segment.first - first.first..) {
                        if let Some(later) = later_quads.next() {
                            Entries::<I, C, GATHERS>::prefetch(isa, &factors, later, len);
                        }
                        let entries = Entries::<I, C, GATHERS>::gather(isa, &factors, quad, len);
                        let mut times: [f32; QUAD] = cast(quad[GATHERS]);
                        if KL {
                            times = isa.over_sums(times, entries.dots(own), TINY);
                            if with_loss {
                                (loss.values[at], loss.ratios[at]) = (cast(quad[GATHERS]), times);
                            }
                        }
                        entries.add_to(sum, times);
                    }
                    let target = if segment.is_part {
                        &mut spare[(segment.slot - first.slot) as usize * len..][..len]
                    } else {
                        &mut sums[(segment.row - first.row) as usize * len..][..len]
                    };
                    for v in 0..len {
                        target[v] = isa.mul(sum[v], if KL { own[v] } else { undo_headroom });
                    }
                }
                loss.sum(GATHERS + 1)
            },
        )
    }
}

/// Starts the caller's frame on a cache line. Otherwise the vectors that do not fit the registers
/// straddle two lines or not as the depth of the call has it, which costs a pass up to 7%.
#[inline(always)]
fn align_the_stack() {
    #[repr(align(64))]
    struct CacheLine(#[expect(dead_code, reason = "it only takes up room")] u8);
    std::hint::black_box(&mut CacheLine(0));
}

/// How a gathered vector is stored.
trait Cells<I: Isa> {
    type Stored: Pod;
    fn load(isa: I, stored: Self::Stored) -> I::Vector;
}

struct Full;
struct Mirror;

impl<I: Isa> Cells<I> for Full {
    type Stored = I::Vector;

    #[inline(always)]
    fn load(_: I, stored: I::Vector) -> I::Vector {
        stored
    }
}

impl<I: Isa> Cells<I> for Mirror {
    type Stored = I::Halves;

    #[inline(always)]
    fn load(isa: I, stored: I::Halves) -> I::Vector {
        isa.widen(stored)
    }
}

/// The factor rows of a quad's entries.
struct Entries<'a, I: Isa, C: Cells<I>, const GATHERS: usize> {
    isa: I,
    rows: [[&'a [C::Stored]; GATHERS]; QUAD],
}

#[expect(
    clippy::needless_range_loop,
    reason = "iterator adapters are not always inlined, which would lose the instruction set"
)]
impl<'a, I: Isa, C: Cells<I>, const GATHERS: usize> Entries<'a, I, C, GATHERS> {
    #[inline(always)]
    fn gather(isa: I, factors: &[&'a [C::Stored]; GATHERS], quad: &[[u32; QUAD]], len: usize) -> Self {
        let mut rows = [[&[][..]; GATHERS]; QUAD];
        for gather in 0..GATHERS {
            for entry in 0..QUAD {
                let start = quad[gather][entry] as usize * len;
                rows[entry][gather] = &factors[gather][start..start + len];
            }
        }
        Self { isa, rows }
    }

    #[inline(always)]
    fn prefetch(isa: I, factors: &[&[C::Stored]; GATHERS], quad: &[[u32; QUAD]], len: usize) {
        for line in (0..len * size_of::<C::Stored>()).step_by(LINE * size_of::<f32>()) {
            for gather in 0..GATHERS {
                for row in quad[gather] {
                    isa.prefetch(
                        factors[gather]
                            .as_ptr()
                            .wrapping_add(row as usize * len)
                            .cast::<u8>()
                            .wrapping_add(line),
                    );
                }
            }
        }
    }

    #[inline(always)]
    fn product(&self, entry: usize, v: usize) -> I::Vector {
        let mut product = C::load(self.isa, self.rows[entry][0][v]);
        for gather in 1..GATHERS {
            product = self.isa.mul(product, C::load(self.isa, self.rows[entry][gather][v]));
        }
        product
    }

    /// The model at each entry, spread over a vector's lanes.
    #[inline(always)]
    fn dots(&self, own: &[I::Vector]) -> [I::Vector; QUAD] {
        let mut dots = [self.isa.splat(0.0); QUAD];
        for v in 0..own.len() {
            for entry in 0..QUAD {
                dots[entry] = self.isa.mul_add(own[v], self.product(entry, v), dots[entry]);
            }
        }
        dots
    }

    #[inline(always)]
    fn add_to(&self, sum: &mut [I::Vector], times: [f32; QUAD]) {
        let isa = self.isa;
        for v in 0..sum.len() {
            // Adding the quad as a whole keeps the chain of roundings, and of waits, short.
            let mut quad = isa.mul(isa.splat(times[0]), self.product(0, v));
            for entry in 1..QUAD {
                quad = isa.mul_add(isa.splat(times[entry]), self.product(entry, v), quad);
            }
            sum[v] = isa.mul_add(quad, isa.splat(1.0), sum[v]);
        }
    }
}

/// A task's x and x/m, kept so that the logarithms can be taken a whole vector at a time.
struct LossTerms {
    values: Vec<[f32; QUAD]>,
    ratios: Vec<[f32; QUAD]>,
}

impl LossTerms {
    fn new(quads: usize) -> Self {
        let padded = quads.next_multiple_of(LINE / QUAD);
        Self { values: vec![[0.0; QUAD]; padded], ratios: vec![[0.0; QUAD]; padded] }
    }

    #[inline(always)]
    fn sum(&self, order: usize) -> f64 {
        let shift = headroom(order) * order as i32;
        sum_lines(
            self.values.as_flattened(),
            self.ratios.as_flattened(),
            #[inline(always)]
            |x, ratio| x * ln_shifted(ratio.max(f32::MIN_POSITIVE), shift),
        )
    }
}
