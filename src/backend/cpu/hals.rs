//! One sweep of coordinate descent over each row.
//!
//! A row's cells depend on each other, but rows do not. So a tile of rows is transposed, each lane
//! takes one row, and the sweep runs at the speed of a matrix product.

#![expect(
    clippy::needless_range_loop,
    reason = "iterator adapters are not always inlined, which would lose the instruction set"
)]

use bytemuck::{cast_slice, cast_slice_mut};
use ndarray::Array2;

use super::isa::{Isa, LINE};

/// Cells that one step of the sweep works on.
const GROUP: usize = 4;

/// b_k ← max(0, m_k·gain_k + offset_k + Σ_j b_j·pull_jk), with b = u∘scale at first.
pub struct Sweep {
    width: usize,
    rank: usize,
    scale: Vec<f32>,
    gain: Vec<f32>,
    offset: Vec<f32>,
    /// By group of k, then j.
    pull: Vec<[f32; GROUP]>,
}

impl Sweep {
    /// A component that is not `alive` keeps its column.
    pub fn new(system: &Array2<f32>, scale: &[f32], l1: &[f32], alive: &[bool], width: usize) -> Self {
        let rank = system.nrows();
        let padded = |cell: &dyn Fn(usize) -> f32| {
            (0..width).map(|k| if k < rank { cell(k) } else { 0.0 }).collect::<Vec<_>>()
        };
        let gain = padded(&|k| if alive[k] { 1.0 / system[[k, k]] } else { 0.0 });
        let pull = |j: usize, k: usize| match j < rank && k < rank {
            true if j == k => f32::from(!alive[k]),
            true => -system[[k, j]] * gain[k],
            false => 0.0,
        };
        let rank = rank.next_multiple_of(GROUP);
        let pull = (0..rank)
            .step_by(GROUP)
            .flat_map(|k| (0..rank).map(move |j| std::array::from_fn(|at| pull(j, k + at))));
        Self {
            width,
            rank,
            scale: padded(&|k| scale[k]),
            offset: padded(&|k| -l1[k] * gain[k]),
            pull: pull.collect(),
            gain,
        }
    }

    #[inline(always)]
    pub fn run<I: Isa>(&self, isa: I, rows: &mut [f32], sums: &[f32]) {
        if I::REGISTERS >= 32 {
            self.tiles::<I, 4>(isa, rows, sums)
        } else {
            self.tiles::<I, 2>(isa, rows, sums)
        }
    }

    /// A tile is `TALL` vectors of rows.
    #[inline(always)]
    fn tiles<I: Isa, const TALL: usize>(&self, isa: I, rows: &mut [f32], sums: &[f32]) {
        let (zero, cells) = (isa.splat(0.0), TALL * I::LANES * self.width);
        let (mut b, mut m) = (vec![[zero; TALL]; self.width], vec![[zero; TALL]; self.width]);
        for (rows, sums) in rows.chunks_mut(cells).zip(sums.chunks(cells)) {
            let rows: &mut [I::Vector] = cast_slice_mut(rows);
            read_tile(isa, rows, &mut b);
            read_tile(isa, cast_slice(sums), &mut m);
            for k in 0..self.rank {
                for t in 0..TALL {
                    b[k][t] = isa.mul(b[k][t], isa.splat(self.scale[k]));
                }
            }
            for (pull, first) in self.pull.chunks_exact(self.rank).zip((0..).step_by(GROUP)) {
                self.step(isa, &mut b[..self.rank], &m, pull, first);
            }
            write_tile(isa, &b, rows);
        }
    }

    #[inline(always)]
    fn step<I: Isa, const TALL: usize>(
        &self,
        isa: I,
        b: &mut [[I::Vector; TALL]],
        m: &[[I::Vector; TALL]],
        pull: &[[f32; GROUP]],
        first: usize,
    ) {
        let zero = isa.splat(0.0);
        let mut sum = [[zero; TALL]; GROUP];
        for k in 0..GROUP {
            for t in 0..TALL {
                sum[k][t] = isa.mul_add(
                    m[first + k][t],
                    isa.splat(self.gain[first + k]),
                    isa.splat(self.offset[first + k]),
                );
            }
        }
        for outside in [0..first, first + GROUP..b.len()] {
            for (b, pull) in b[outside.clone()].iter().zip(&pull[outside]) {
                for k in 0..GROUP {
                    for t in 0..TALL {
                        sum[k][t] = isa.mul_add(b[t], isa.splat(pull[k]), sum[k][t]);
                    }
                }
            }
        }
        let (b, pull) = (&mut b[first..first + GROUP], &pull[first..first + GROUP]);
        for k in 0..GROUP {
            for t in 0..TALL {
                for j in 0..GROUP {
                    sum[k][t] = isa.mul_add(b[j][t], isa.splat(pull[j][k]), sum[k][t]);
                }
                b[k][t] = isa.max(sum[k][t], zero);
            }
        }
    }
}

/// Rows past the end read as zeros.
#[inline(always)]
fn read_tile<I: Isa, const TALL: usize>(isa: I, rows: &[I::Vector], tile: &mut [[I::Vector; TALL]]) {
    let (zero, len) = (isa.splat(0.0), tile.len() / I::LANES);
    for t in 0..TALL {
        for v in 0..len {
            let mut square = [zero; LINE];
            for lane in 0..I::LANES {
                square[lane] = rows.get((t * I::LANES + lane) * len + v).copied().unwrap_or(zero);
            }
            let (square, columns) = (transposed(isa, square), &mut tile[v * I::LANES..][..I::LANES]);
            for lane in 0..I::LANES {
                columns[lane][t] = square[lane];
            }
        }
    }
}

#[inline(always)]
fn write_tile<I: Isa, const TALL: usize>(isa: I, tile: &[[I::Vector; TALL]], rows: &mut [I::Vector]) {
    let len = tile.len() / I::LANES;
    for t in 0..TALL {
        for v in 0..len {
            let (mut square, columns) = ([isa.splat(0.0); LINE], &tile[v * I::LANES..][..I::LANES]);
            for lane in 0..I::LANES {
                square[lane] = columns[lane][t];
            }
            let square = transposed(isa, square);
            for lane in 0..I::LANES {
                if let Some(cell) = rows.get_mut((t * I::LANES + lane) * len + v) {
                    *cell = square[lane];
                }
            }
        }
    }
}

/// Transposes the first `LANES` vectors, by log₂(LANES) perfect shuffles.
#[inline(always)]
fn transposed<I: Isa>(isa: I, mut square: [I::Vector; LINE]) -> [I::Vector; LINE] {
    for _ in 0..I::LANES.ilog2() {
        let old = square;
        for at in 0..I::LANES / 2 {
            [square[2 * at], square[2 * at + 1]] = isa.zip(old[at], old[at + I::LANES / 2]);
        }
    }
    square
}
