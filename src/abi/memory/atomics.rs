//! The atomic operations, at each width.

use unthread_engine::memory::history::Order;

use crate::race::atomic;
use crate::sys::user::User;

macro_rules! update {
    ($bits:literal, $word:ty, $name:literal, $change:expr) => {
        hook!(["__tsan_atomic", $bits, $name](cx, at: User<$word>, operand: $word, order: u32) -> $word {
            let change: fn($word, $word) -> $word = $change;
            atomic::update(cx, at, Order::from_code(order), |old| change(old, operand))
        });
    };
}

macro_rules! compare_exchange {
    ($bits:literal, $word:ty, $name:literal, $weak:literal) => {
        hook!(["__tsan_atomic", $bits, $name](cx, at: User<$word>, expected: User<$word>, new: $word, success: u32, failure: u32) -> i32 {
            let result = atomic::compare_exchange(cx, at, expected.read(), new, [success, failure].map(Order::from_code), $weak);
            result.map_err(|found| expected.write(found)).is_ok().into()
        });
    };
}

macro_rules! atomics {
    ($($bits:literal $word:ty,)*) => {$(
        hook!(["__tsan_atomic", $bits, "_load"](cx, at: User<$word>, order: u32) -> $word {
            atomic::load(cx, at, Order::from_code(order))
        });
        hook!(["__tsan_atomic", $bits, "_store"](cx, at: User<$word>, value: $word, order: u32) -> () {
            atomic::store(cx, at, value, Order::from_code(order))
        });
        update!($bits, $word, "_exchange", |_, operand| operand);
        update!($bits, $word, "_fetch_add", <$word>::wrapping_add);
        update!($bits, $word, "_fetch_sub", <$word>::wrapping_sub);
        update!($bits, $word, "_fetch_and", |old, operand| old & operand);
        update!($bits, $word, "_fetch_or", |old, operand| old | operand);
        update!($bits, $word, "_fetch_xor", |old, operand| old ^ operand);
        update!($bits, $word, "_fetch_nand", |old, operand| !(old & operand));
        compare_exchange!($bits, $word, "_compare_exchange_strong", false);
        compare_exchange!($bits, $word, "_compare_exchange_weak", true);
    )*};
}
atomics!(8 u8, 16 u16, 32 u32, 64 u64, 128 u128,);

macro_rules! compare_exchange_value {
    ($($bits:literal $word:ty,)*) => {$(
        hook!(["__tsan_atomic", $bits, "_compare_exchange_val"](cx, at: User<$word>, expected: $word, new: $word, success: u32, failure: u32) -> $word {
            atomic::compare_exchange(cx, at, expected, new, [success, failure].map(Order::from_code), false).err().unwrap_or(expected)
        });
    )*};
}
compare_exchange_value!(8 u8, 16 u16, 32 u32, 64 u64,);

// The order on failure is the seventh word, so it is on the caller's stack. The strongest is always right.
hook!(["__tsan_atomic128_compare_exchange_val"](cx, at: User<u128>, expected: u128, new: u128, success: u32) -> u128 {
    atomic::compare_exchange(cx, at, expected, new, [Order::from_code(success), Order::SeqCst], false).err().unwrap_or(expected)
});

hook!(["__tsan_atomic_thread_fence"](cx, order: u32) -> () { atomic::fence(cx, Order::from_code(order)) });

/// A handler runs on its own thread, whose accesses are ordered anyway.
#[unsafe(no_mangle)]
extern "C" fn __tsan_atomic_signal_fence() {}
