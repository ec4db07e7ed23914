//! Making a page equal to its original again.
//!
//! Runs change the same few blocks of a page. Those are copied without a look, and the others only checked.

use core::arch::x86_64::*;

use crate::sys::PAGE;

const BLOCK: usize = 256;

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
fn offsets(blocks: u16) -> impl Iterator<Item = usize> {
    super::bits(blocks).map(|block| block * BLOCK)
}

/// # Safety
/// Both must be whole pages, `blocks` must be theirs, and `page` must be writable if it has ever differed.
#[inline]
pub unsafe fn restore_page(page: usize, original: usize, blocks: &mut Blocks) {
    // SAFETY: the caller's promise, and the processor has been asked.
    unsafe {
        let is_done = if super::has_avx512() {
            restore_hot_avx512(page, original, *blocks)
        } else {
            super::has_avx2() && restore_hot_avx2(page, original, *blocks)
        };
        if !is_done {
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

/// Defines a function that restores the hot blocks with one kind of vector, and says whether that was all.
macro_rules! restore_hot {
    ($name:ident, $feature:literal, $vector:ty, $zero:expr, $or:expr, $xor:expr, $is_zero:expr) => {
        #[target_feature(enable = $feature)]
        unsafe fn $name(page: usize, original: usize, Blocks { zero, hot }: Blocks) -> bool {
            type Block = [$vector; BLOCK / size_of::<$vector>()];
            // SAFETY: every address below is that of a block within one of the two pages.
            let read = |address: usize| unsafe { (address as *const Block).read() };
            let union = |block: Block| block.into_iter().fold($zero, |one, other| $or(one, other));
            let mut difference = $zero;
            for offset in offsets(!hot & zero) {
                difference = $or(difference, union(read(page + offset)));
            }
            for offset in offsets(!hot & !zero) {
                let (is, was) = (read(page + offset), read(original + offset));
                difference = $or(difference, union(core::array::from_fn(|lane| $xor(is[lane], was[lane]))));
            }
            let write = |offset: usize, block: Block| {
                for (lane, value) in block.into_iter().enumerate() {
                    // SAFETY: as above, and the caller's promise. Volatile, or the loop would become a call.
                    unsafe { ((page + offset) as *mut $vector).add(lane).write_volatile(value) };
                }
            };
            offsets(hot & zero).for_each(|offset| write(offset, [$zero; _]));
            offsets(hot & !zero).for_each(|offset| write(offset, read(original + offset)));
            $is_zero(difference)
        }
    };
}

restore_hot!(
    restore_hot_avx2,
    "avx2,bmi1",
    __m256i,
    _mm256_setzero_si256(),
    _mm256_or_si256,
    _mm256_xor_si256,
    |all| { _mm256_testz_si256(all, all) != 0 }
);
restore_hot!(
    restore_hot_avx512,
    "avx512f,bmi1",
    __m512i,
    _mm512_setzero_si512(),
    _mm512_or_si512,
    _mm512_xor_si512,
    |all| { _mm512_test_epi64_mask(all, all) == 0 }
);
