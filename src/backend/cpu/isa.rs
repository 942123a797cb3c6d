//! The vector instructions that the kernels need, once per instruction set.

use bytemuck::Pod;
use half::f16;

/// Rows are padded to this many cells: one cache line, and whole vectors on every CPU.
pub const LINE: usize = 16;

/// A proof that this CPU has an instruction set.
pub trait Isa: Copy + Send + Sync + 'static {
    type Vector: Pod + Send + Sync;
    /// A vector's worth of `f16`.
    type Halves: Pod + Send + Sync;
    const LANES: usize = size_of::<Self::Vector>() / size_of::<f32>();
    const REGISTERS: usize;

    /// Compiles `work`, and what is inlined into it, for this instruction set.
    fn run<T>(self, work: impl FnOnce() -> T) -> T;
    fn splat(self, value: f32) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// a·b + c.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    fn widen(self, halves: Self::Halves) -> Self::Vector;
    /// Asks for the cache line at an address, which need not be valid.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}
    /// a₀ b₀ a₁ b₁ …, as two vectors.
    fn zip(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];
    /// x / max(the sum of a vector's lanes, least), for four vectors at once.
    fn over_sums(self, x: [f32; 4], vectors: [Self::Vector; 4], least: f32) -> [f32; 4];
}

/// Plain arrays, which the compiler turns into whatever vectors every CPU of the target has.
#[derive(Clone, Copy, Debug)]
pub struct Portable;

impl Isa for Portable {
    type Vector = [f32; 4];
    type Halves = [f16; 4];
    const REGISTERS: usize = if cfg!(target_arch = "aarch64") { 32 } else { 16 };

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn splat(self, value: f32) -> [f32; 4] {
        [value; 4]
    }

    #[inline(always)]
    fn mul(self, a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
        std::array::from_fn(|lane| a[lane] * b[lane])
    }

    #[inline(always)]
    fn max(self, a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
        std::array::from_fn(|lane| a[lane].max(b[lane]))
    }

    #[inline(always)]
    fn mul_add(self, a: [f32; 4], b: [f32; 4], c: [f32; 4]) -> [f32; 4] {
        // Where the instruction may be missing, `mul_add` is a slow library call.
        std::array::from_fn(|lane| {
            if cfg!(target_arch = "aarch64") {
                a[lane].mul_add(b[lane], c[lane])
            } else {
                a[lane] * b[lane] + c[lane]
            }
        })
    }

    #[inline(always)]
    fn widen(self, halves: [f16; 4]) -> [f32; 4] {
        halves.map(f16::to_f32)
    }

    #[inline(always)]
    fn zip(self, a: [f32; 4], b: [f32; 4]) -> [[f32; 4]; 2] {
        [[a[0], b[0], a[1], b[1]], [a[2], b[2], a[3], b[3]]]
    }

    #[inline(always)]
    fn over_sums(self, x: [f32; 4], vectors: [[f32; 4]; 4], least: f32) -> [f32; 4] {
        std::array::from_fn(|at| {
            let [a, b, c, d] = vectors[at];
            x[at] / ((a + b) + (c + d)).max(least)
        })
    }
}

#[cfg(target_arch = "x86_64")]
pub use x86::{Avx2, Avx512};

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m128i, __m256, __m256i, __m512, _MM_HINT_T0, _mm256_cvtph_ps};

    use bytemuck::cast;

    use super::Isa;

    pub use pulp::x86::V4 as Avx512;

    pulp::simd_type!({
        pub struct Avx2 {
            sse: f!("sse"),
            avx: f!("avx"),
            avx2: f!("avx2"),
            fma: f!("fma"),
            f16c: f!("f16c"),
        }
    });

    /// [`Isa::over_sums`] for both instruction sets, once the vectors are down to eight lanes.
    macro_rules! over_sums {
        ($isa:expr, $x:expr, $vectors:expr, $least:expr) => {{
            let (sse, avx, [a, b, c, d]) = ($isa.sse, $isa.avx, $vectors);
            let ab = avx._mm256_add_ps(avx._mm256_unpacklo_ps(a, b), avx._mm256_unpackhi_ps(a, b));
            let cd = avx._mm256_add_ps(avx._mm256_unpacklo_ps(c, d), avx._mm256_unpackhi_ps(c, d));
            let all = avx
                ._mm256_add_ps(avx._mm256_shuffle_ps::<0x44>(ab, cd), avx._mm256_shuffle_ps::<0xee>(ab, cd));
            let [low, high] = cast(all);
            cast(sse._mm_div_ps(cast($x), sse._mm_max_ps(sse._mm_add_ps(low, high), sse._mm_set1_ps($least))))
        }};
    }

    impl Isa for Avx2 {
        type Vector = __m256;
        type Halves = __m128i;
        const REGISTERS: usize = 16;

        #[inline(always)]
        fn run<T>(self, work: impl FnOnce() -> T) -> T {
            self.vectorize(work)
        }

        #[inline(always)]
        fn splat(self, value: f32) -> __m256 {
            self.avx._mm256_set1_ps(value)
        }

        #[inline(always)]
        fn mul(self, a: __m256, b: __m256) -> __m256 {
            self.avx._mm256_mul_ps(a, b)
        }

        #[inline(always)]
        fn max(self, a: __m256, b: __m256) -> __m256 {
            self.avx._mm256_max_ps(a, b)
        }

        #[inline(always)]
        fn mul_add(self, a: __m256, b: __m256, c: __m256) -> __m256 {
            self.fma._mm256_fmadd_ps(a, b, c)
        }

        #[inline(always)]
        fn widen(self, halves: __m128i) -> __m256 {
            // SAFETY: an `Avx2` exists only on a CPU with F16C. pulp does not wrap this one.
            unsafe { _mm256_cvtph_ps(halves) }
        }

        #[inline(always)]
        fn prefetch(self, address: *const u8) {
            self.sse._mm_prefetch::<_MM_HINT_T0>(address.cast());
        }

        #[inline(always)]
        fn zip(self, a: __m256, b: __m256) -> [__m256; 2] {
            let (low, high) = (self.avx._mm256_unpacklo_ps(a, b), self.avx._mm256_unpackhi_ps(a, b));
            [
                self.avx._mm256_permute2f128_ps::<0x20>(low, high),
                self.avx._mm256_permute2f128_ps::<0x31>(low, high),
            ]
        }

        #[inline(always)]
        fn over_sums(self, x: [f32; 4], vectors: [__m256; 4], least: f32) -> [f32; 4] {
            over_sums!(self, x, vectors, least)
        }
    }

    impl Isa for Avx512 {
        type Vector = __m512;
        type Halves = __m256i;
        const REGISTERS: usize = 32;

        #[inline(always)]
        fn run<T>(self, work: impl FnOnce() -> T) -> T {
            self.vectorize(work)
        }

        #[inline(always)]
        fn splat(self, value: f32) -> __m512 {
            self.avx512f._mm512_set1_ps(value)
        }

        #[inline(always)]
        fn mul(self, a: __m512, b: __m512) -> __m512 {
            self.avx512f._mm512_mul_ps(a, b)
        }

        #[inline(always)]
        fn max(self, a: __m512, b: __m512) -> __m512 {
            self.avx512f._mm512_max_ps(a, b)
        }

        #[inline(always)]
        fn mul_add(self, a: __m512, b: __m512, c: __m512) -> __m512 {
            self.avx512f._mm512_fmadd_ps(a, b, c)
        }

        #[inline(always)]
        fn widen(self, halves: __m256i) -> __m512 {
            self.avx512f._mm512_cvtph_ps(halves)
        }

        #[inline(always)]
        fn prefetch(self, address: *const u8) {
            self.sse._mm_prefetch::<_MM_HINT_T0>(address.cast());
        }

        #[inline(always)]
        fn zip(self, a: __m512, b: __m512) -> [__m512; 2] {
            const LOW: [u32; 16] = [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23];
            const HIGH: [u32; 16] = [8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31];
            [
                self.avx512f._mm512_permutex2var_ps(a, cast(LOW), b),
                self.avx512f._mm512_permutex2var_ps(a, cast(HIGH), b),
            ]
        }

        #[inline(always)]
        fn over_sums(self, x: [f32; 4], vectors: [__m512; 4], least: f32) -> [f32; 4] {
            let ([a, a2, b, b2, c, c2, d, d2], avx) = (cast::<_, [__m256; 8]>(vectors), self.avx);
            let halved = [
                avx._mm256_add_ps(a, a2),
                avx._mm256_add_ps(b, b2),
                avx._mm256_add_ps(c, c2),
                avx._mm256_add_ps(d, d2),
            ];
            over_sums!(self, x, halved, least)
        }
    }
}

#[cfg(target_arch = "aarch64")]
pub use pulp::aarch64::Neon;

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::{float16x8_t, float32x4_t, uint16x8_t};
    use std::arch::aarch64::{vcvt_f32_f16, vcvt_high_f32_f16, vget_low_f16};
    use std::arch::asm;

    use bytemuck::cast;

    use super::{Isa, Neon};

    /// A vector is two registers, which one instruction loads or stores. The 32 registers then have
    /// the shape of AVX2's 16, so the same ranks keep their sums in them.
    type Pair = [float32x4_t; 2];

    impl Isa for Neon {
        type Vector = Pair;
        type Halves = uint16x8_t;
        const REGISTERS: usize = 16;

        #[inline(always)]
        fn run<T>(self, work: impl FnOnce() -> T) -> T {
            self.vectorize(work)
        }

        #[inline(always)]
        fn splat(self, value: f32) -> Pair {
            [self.neon.vdupq_n_f32(value); 2]
        }

        #[inline(always)]
        fn mul(self, a: Pair, b: Pair) -> Pair {
            [self.neon.vmulq_f32(a[0], b[0]), self.neon.vmulq_f32(a[1], b[1])]
        }

        #[inline(always)]
        fn max(self, a: Pair, b: Pair) -> Pair {
            // Unlike `vmaxq_f32`, this gives `b` where `a` is NaN, as the other instruction sets do.
            [self.neon.vmaxnmq_f32(a[0], b[0]), self.neon.vmaxnmq_f32(a[1], b[1])]
        }

        #[inline(always)]
        fn mul_add(self, a: Pair, b: Pair, c: Pair) -> Pair {
            [self.neon.vfmaq_f32(c[0], a[0], b[0]), self.neon.vfmaq_f32(c[1], a[1], b[1])]
        }

        #[inline(always)]
        fn widen(self, halves: uint16x8_t) -> Pair {
            // SAFETY: both types are 16 bytes, and any bits are valid in either.
            let halves = unsafe { std::mem::transmute::<uint16x8_t, float16x8_t>(halves) };
            // SAFETY: these need NEON alone, which a `Neon` proves. pulp does not wrap them.
            unsafe { [vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)] }
        }

        #[inline(always)]
        fn prefetch(self, address: *const u8) {
            // SAFETY: this is a hint, which writes nothing and never faults, whatever the address.
            // Stable Rust has no intrinsic for it.
            unsafe {
                asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
            }
        }

        #[inline(always)]
        fn zip(self, a: Pair, b: Pair) -> [Pair; 2] {
            let neon = self.neon;
            [
                [neon.vzip1q_f32(a[0], b[0]), neon.vzip2q_f32(a[0], b[0])],
                [neon.vzip1q_f32(a[1], b[1]), neon.vzip2q_f32(a[1], b[1])],
            ]
        }

        #[inline(always)]
        fn over_sums(self, x: [f32; 4], vectors: [Pair; 4], least: f32) -> [f32; 4] {
            let (neon, [[a, a2], [b, b2], [c, c2], [d, d2]]) = (self.neon, vectors);
            let ab = neon.vpaddq_f32(neon.vaddq_f32(a, a2), neon.vaddq_f32(b, b2));
            let cd = neon.vpaddq_f32(neon.vaddq_f32(c, c2), neon.vaddq_f32(d, d2));
            cast(neon.vdivq_f32(cast(x), neon.vmaxnmq_f32(neon.vpaddq_f32(ab, cd), neon.vdupq_n_f32(least))))
        }
    }
}

/// ln(x·2^shift) for a normal x > 0, without branches so that loops over it vectorize.
#[inline(always)]
pub fn ln_shifted(x: f32, shift: i32) -> f32 {
    // x = 2^exponent · m with m in [√½, √2), and ln m = 2·atanh(s) with s = (m − 1)/(m + 1).
    let exponent = (x.to_bits() as i32 - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let m = f32::from_bits((x.to_bits() as i32 - (exponent << 23)) as u32);
    let s = (m - 1.0) / (m + 1.0);
    let z = s * s;
    let series = 2.0 + z * (2.0 / 3.0 + z * (2.0 / 5.0 + z * (2.0 / 7.0 + z * (2.0 / 9.0))));
    s * series + (exponent + shift) as f32 * std::f32::consts::LN_2
}

/// Σ term(a, b) over whole lines, kept lane by lane so that it vectorizes.
#[inline(always)]
pub fn sum_lines(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f64 {
    let mut sums = [0.0; LINE];
    for (a, b) in a.as_chunks::<LINE>().0.iter().zip(b.as_chunks::<LINE>().0) {
        for lane in 0..LINE {
            sums[lane] += f64::from(term(a[lane], b[lane]));
        }
    }
    sums.iter().sum()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_logarithm_is_as_close_as_f32_allows() {
        for step in -8000..8000 {
            let x = (step as f32 / 100.0).exp();
            let exact = f64::from(x).ln() + 3.0 * std::f64::consts::LN_2;
            let error = (f64::from(super::ln_shifted(x, 3)) - exact).abs();
            assert!(error <= 2e-7 * exact.abs().max(0.5), "ln {x} is off by {error}");
        }
    }
}
