//! Making a page equal to its original again.
//!
//! Runs change the same few blocks of a page. Those are copied without a look, and the others only checked.

use core::arch::x86_64::*;

use crate::sys::PAGE;

type Block = [__m256i; 8];
const BLOCK: usize = size_of::<Block>();

/// A bit for each block of a page.
#[derive(Clone, Copy, Default)]
pub struct Blocks {
    /// All zeros in the original, which then need not be read.
    zero: u16,
    /// Found changed.
    hot: u16,
}

impl Blocks {
    pub fn of(original: &[u64; PAGE / 8]) -> Blocks {
        let is_zero = |block: &[u64]| block.iter().fold(0, |any, word| any | word) == 0;
        Blocks {
            zero: original.chunks(BLOCK / 8).rfold(0, |bits, block| bits << 1 | u16::from(is_zero(block))),
            hot: 0,
        }
    }

    pub fn are_all_zero(self) -> bool {
        self.zero == u16::MAX
    }

    /// Says whether any has changed since the last call.
    pub fn cool_down(&mut self) -> bool {
        core::mem::take(&mut self.hot) != 0
    }
}

#[inline(always)]
fn offsets(mut blocks: u16) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let lowest = core::num::NonZero::new(blocks)?.trailing_zeros();
        blocks &= blocks - 1;
        Some(lowest as usize * BLOCK)
    })
}

/// # Safety
/// Both must be whole pages, `blocks` must be theirs, and `page` must be writable if it has ever differed.
#[inline]
pub unsafe fn restore_page(page: usize, original: usize, blocks: &mut Blocks) {
    // SAFETY: the caller's promise, and the processor has been asked.
    unsafe {
        if !super::has_avx2() || !restore_hot(page, original, *blocks) {
            blocks.hot |= restore_all(page, original);
        }
    }
}

/// Gives the blocks that differed.
#[inline(never)]
unsafe fn restore_all(page: usize, original: usize) -> u16 {
    type Words = [u64; BLOCK / 8];
    offsets(u16::MAX).fold(0, |changed, offset| {
        // SAFETY: within the two pages, which nothing else uses meanwhile.
        let (block, wanted) =
            unsafe { (&mut *((page + offset) as *mut Words), &*((original + offset) as *const Words)) };
        let differs = block.iter().zip(wanted).fold(0, |any, (is, was)| any | (is ^ was)) != 0;
        if differs {
            *block = *wanted;
        }
        changed | u16::from(differs) << (offset / BLOCK)
    })
}

/// Says whether that was all.
#[target_feature(enable = "avx2")]
unsafe fn restore_hot(page: usize, original: usize, Blocks { zero, hot }: Blocks) -> bool {
    // SAFETY: every address below is that of a block within one of the two pages.
    let read = |address: usize| unsafe { (address as *const Block).read() };
    let union = |[a, b, c, d, e, f, g, h]: Block| {
        let or = |one, other| _mm256_or_si256(one, other);
        or(or(or(or(a, b), c), d), or(or(or(e, f), g), h))
    };
    let mut difference = _mm256_setzero_si256();
    for offset in offsets(!hot & zero) {
        difference = _mm256_or_si256(difference, union(read(page + offset)));
    }
    for offset in offsets(!hot & !zero) {
        let (is, was) = (read(page + offset), read(original + offset));
        difference =
            _mm256_or_si256(difference, union(core::array::from_fn(|lane| _mm256_xor_si256(is[lane], was[lane]))));
    }
    let write = |offset: usize, block: Block| {
        for (lane, value) in block.into_iter().enumerate() {
            // SAFETY: as above, and the caller's promise. Volatile, or the loop would become a call.
            unsafe { ((page + offset) as *mut __m256i).add(lane).write_volatile(value) };
        }
    };
    offsets(hot & zero).for_each(|offset| write(offset, [_mm256_setzero_si256(); _]));
    offsets(hot & !zero).for_each(|offset| write(offset, read(original + offset)));
    _mm256_testz_si256(difference, difference) != 0
}
