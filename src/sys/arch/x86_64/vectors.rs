//! Vector instructions, where the processor has them.

use core::arch::x86_64::*;
use core::mem::{MaybeUninit, transmute};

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
    const AVX2_AND_BMI: u32 = 1 << 5 | 1 << 3 | 1 << 8;
    const AVX512_AND_BMI: u32 = AVX2_AND_BMI | 1 << 16 | 1 << 30;
    // SAFETY: `xgetbv` exists where this bit is set.
    let state = if __cpuid(1).ecx & OSXSAVE != 0 { unsafe { _xgetbv(0) } } else { 0 };
    let features = if state & AVX_STATE == AVX_STATE { __cpuid_count(7, 0).ebx } else { 0 };
    if features & AVX512_AND_BMI == AVX512_AND_BMI && state & AVX512_STATE == AVX512_STATE {
        WIDEST.set(Width::Avx512);
    } else if features & AVX2_AND_BMI == AVX2_AND_BMI {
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
    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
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

    /// Writes the words of `line` whose bits are in `mask` to the front of `out`. The rest of `out` may change too.
    #[inline(always)]
    pub fn pack(self, line: &Line, mask: u16, out: &mut [MaybeUninit<u32>; 16]) {
        let ([low, high], from, to) = (mask.to_le_bytes(), line.0.as_ptr(), out.as_mut_ptr());
        // SAFETY: the processor has this width, and a half line starts at most eight words into `line` or `out`.
        unsafe {
            match self.0 {
                Width::Avx512 => _mm512_storeu_si512(to.cast(), _mm512_maskz_compress_epi32(mask, *from.cast())),
                Width::Avx2 => {
                    _mm256_storeu_si256(to.cast(), gather(from, &PACKING[usize::from(low)]));
                    let rest = gather(from.add(8), &PACKING[usize::from(high)]);
                    _mm256_storeu_si256(to.add(low.count_ones() as usize).cast(), rest);
                }
                Width::Sse2 => bits(mask).zip(out).for_each(|(at, word)| _ = word.write(line.0[at])),
            }
        }
    }

    /// Undoes [`Vectors::pack`]: the first of `words` go where `mask` says, and the rest of the line is zero.
    #[inline(always)]
    pub fn unpack(self, words: &[u32], mask: u16) -> Line {
        let ([low, high], from) = (mask.to_le_bytes(), words[..mask.count_ones() as usize].as_ptr());
        match self.0 {
            // SAFETY: the processor has this width, the load reads one word for each bit, and a line is plain bytes.
            Width::Avx512 => unsafe { transmute::<__m512i, Line>(_mm512_maskz_expandloadu_epi32(mask, from.cast())) },
            // SAFETY: likewise, and both halves lie within the first 16 words.
            Width::Avx2 if words.len() >= 16 => unsafe {
                let first = gather(words.as_ptr(), &UNPACKING[usize::from(low)]);
                let second = gather(words.as_ptr().add(low.count_ones() as usize), &UNPACKING[usize::from(high)]);
                transmute::<[__m256i; 2], Line>([first, second])
            },
            _ => {
                let mut line = Line::default();
                bits(mask).zip(words).for_each(|(at, &word)| line.0[at] = word);
                line
            }
        }
    }
}

/// The positions of the bits that are set, lowest first.
#[inline(always)]
pub fn bits(mask: impl Into<u64>) -> impl Iterator<Item = usize> {
    let mut mask = mask.into();
    core::iter::from_fn(move || {
        let lowest = core::num::NonZero::new(mask)?.trailing_zeros();
        mask &= mask - 1;
        Some(lowest as usize)
    })
}

/// For each word of half a line: the index of the word that goes there, or -1 for a zero.
type Sources = [i8; 8];

/// By the mask of half a line.
static PACKING: [Sources; 256] = sources(true);
static UNPACKING: [Sources; 256] = sources(false);

const fn sources(packs: bool) -> [Sources; 256] {
    let (mut table, mut entry) = ([[-1; 8]; 256], 0_usize);
    while entry < 256 * 8 {
        let (mask, bit) = (entry / 8, entry % 8);
        let rank = (mask & ((1 << bit) - 1)).count_ones() as usize;
        let (to, from) = if packs { (rank, bit) } else { (bit, rank) };
        if mask & 1 << bit != 0 {
            table[mask][to] = from as i8;
        }
        entry += 1;
    }
    table
}

/// # Safety
/// The processor must have AVX2, and eight words must be readable at `words`.
#[inline(always)]
unsafe fn gather(words: *const u32, sources: &Sources) -> __m256i {
    // SAFETY: the caller's promise.
    unsafe {
        let sources = _mm256_cvtepi8_epi32(_mm_loadl_epi64(sources.as_ptr().cast()));
        let permuted = _mm256_permutevar8x32_epi32(_mm256_loadu_si256(words.cast()), sources);
        _mm256_andnot_si256(_mm256_srai_epi32::<31>(sources), permuted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_packs_and_unpacks_every_mask() {
        let line = Line(core::array::from_fn(|word| word as u32 + 1));
        let widths = [
            (Width::Sse2, true),
            (Width::Avx2, std::is_x86_feature_detected!("avx2")),
            (Width::Avx512, std::is_x86_feature_detected!("avx512bw")),
        ];
        for vectors in widths.into_iter().filter_map(|(width, is_there)| is_there.then_some(Vectors(width))) {
            for mask in 0..=u16::MAX {
                let mut packed = [MaybeUninit::new(u32::MAX); 16];
                vectors.pack(&line, mask, &mut packed);
                // SAFETY: every word had a value before.
                let packed = packed.map(|word| unsafe { word.assume_init() });
                let wanted = Line(core::array::from_fn(|word| line.0[word] * u32::from(mask >> word & 1)));
                assert_eq!(vectors.differing_words(&wanted, &Line::default()), mask);
                for length in [mask.count_ones() as usize, 16] {
                    assert_eq!(vectors.unpack(&packed[..length], mask).0, wanted.0, "{mask:#x}");
                }
            }
        }
    }
}
