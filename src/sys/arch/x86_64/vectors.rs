//! Vector instructions, where the processor has them.

use core::arch::x86_64::*;

use crate::sys::process_cell::ProcessCell;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Width {
    Sse2,
    Avx2,
    Avx512,
}

static WIDEST: ProcessCell<Width> = ProcessCell::new(Width::Sse2);

/// Only a worker calls this, since `cpuid` is slow in a virtual machine.
pub fn detect_vectors() {
    const OSXSAVE: u32 = 1 << 27;
    const AVX_STATE: u64 = 0x06;
    const AVX512_STATE: u64 = 0xe6;
    const AVX2: u32 = 1 << 5;
    const AVX512_AND_BMI: u32 = 1 << 16 | 1 << 30 | 1 << 3 | 1 << 8;
    // SAFETY: `xgetbv` exists where this bit is set.
    let state = if __cpuid(1).ecx & OSXSAVE != 0 { unsafe { _xgetbv(0) } } else { 0 };
    let features = if state & AVX_STATE == AVX_STATE { __cpuid_count(7, 0).ebx } else { 0 };
    if features & AVX512_AND_BMI == AVX512_AND_BMI && state & AVX512_STATE == AVX512_STATE {
        WIDEST.set(Width::Avx512);
    } else if features & AVX2 != 0 {
        WIDEST.set(Width::Avx2);
    }
}

#[inline(always)]
pub(super) fn has_avx2() -> bool {
    WIDEST.get() >= Width::Avx2
}

#[inline(always)]
pub(super) fn has_avx512() -> bool {
    WIDEST.get() == Width::Avx512
}

/// A cache line.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Line(pub [u32; 16]);

impl core::ops::BitXor for Line {
    type Output = Line;

    #[inline(always)]
    fn bitxor(self, other: Line) -> Line {
        Line(core::array::from_fn(|word| self.0[word] ^ other.0[word]))
    }
}

impl core::ops::BitOr for Line {
    type Output = Line;

    #[inline(always)]
    fn bitor(self, other: Line) -> Line {
        Line(core::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

/// Proof that the processor has vectors of some width. [`vectorised`] gives one.
#[derive(Clone, Copy)]
pub struct Vectors(Width);

/// Does `work` with the widest vectors there are. It must be marked `#[inline(always)]` to be fast.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce(Vectors) -> R) -> R {
    #[target_feature(enable = "avx512f,avx512bw,bmi1,bmi2,popcnt")]
    fn with_avx512<R>(work: impl FnOnce(Vectors) -> R) -> R {
        work(Vectors(Width::Avx512))
    }
    #[target_feature(enable = "avx2")]
    fn with_avx2<R>(work: impl FnOnce(Vectors) -> R) -> R {
        work(Vectors(Width::Avx2))
    }
    match WIDEST.get() {
        // SAFETY: the processor has been asked.
        Width::Avx512 => unsafe { with_avx512(work) },
        // SAFETY: the processor has been asked.
        Width::Avx2 => unsafe { with_avx2(work) },
        Width::Sse2 => work(Vectors(Width::Sse2)),
    }
}

impl Vectors {
    /// A bit for each word in which two lines differ.
    #[inline(always)]
    pub fn differing_words(self, one: &Line, other: &Line) -> u16 {
        let (one, other) = (core::ptr::from_ref(one), core::ptr::from_ref(other));
        // SAFETY: the processor has this width, and each load is of an aligned part of a line.
        unsafe {
            match self.0 {
                Width::Avx512 => _mm512_cmpneq_epi32_mask(*one.cast(), *other.cast()),
                Width::Avx2 => {
                    let (one, other) = (one.cast::<__m256i>(), other.cast::<__m256i>());
                    let low = _mm256_castsi256_ps(_mm256_cmpeq_epi32(*one, *other));
                    let high = _mm256_castsi256_ps(_mm256_cmpeq_epi32(*one.add(1), *other.add(1)));
                    !((_mm256_movemask_ps(low) | _mm256_movemask_ps(high) << 8) as u16)
                }
                Width::Sse2 => {
                    let same = |at| _mm_cmpeq_epi32(*one.cast::<__m128i>().add(at), *other.cast::<__m128i>().add(at));
                    let bytes = _mm_packs_epi16(_mm_packs_epi32(same(0), same(1)), _mm_packs_epi32(same(2), same(3)));
                    !(_mm_movemask_epi8(bytes) as u16)
                }
            }
        }
    }

    /// The words of `line` whose bits are in `mask`, at the front of a line.
    #[inline(always)]
    pub fn pack(self, line: &Line, mut mask: u16) -> Line {
        if self.0 == Width::Avx512 {
            // SAFETY: the processor has this width, and a line and a vector are the same plain bytes.
            return unsafe { from_vector(_mm512_maskz_compress_epi32(mask, *core::ptr::from_ref(line).cast())) };
        }
        let mut packed = Line::default();
        for word in &mut packed.0[..mask.count_ones() as usize] {
            *word = line.0[mask.trailing_zeros() as usize % 16];
            mask &= mask - 1;
        }
        packed
    }

    /// Undoes [`Vectors::pack`]: the first of `words` go where `mask` says, and the rest of the line is zero.
    #[inline(always)]
    pub fn unpack(self, words: &[u32], mut mask: u16) -> Line {
        let words = &words[..mask.count_ones() as usize];
        if self.0 == Width::Avx512 {
            // SAFETY: the processor has this width, and the load reads one word for each bit.
            return unsafe { from_vector(_mm512_maskz_expandloadu_epi32(mask, words.as_ptr().cast())) };
        }
        let mut line = Line::default();
        for &word in words {
            line.0[mask.trailing_zeros() as usize % 16] = word;
            mask &= mask - 1;
        }
        line
    }
}

#[inline(always)]
fn from_vector(vector: __m512i) -> Line {
    // SAFETY: both are 64 plain bytes.
    unsafe { core::mem::transmute(vector) }
}
