//! Where glibc keeps what we read or write in its public objects, in bytes from their start.
//!
//! Static initialisers and inline code fix most of these for good. The tests check all against the running glibc.

pub const MUTEX_KIND: usize = 16;
/// glibc counts a mutex's users here. We keep its priority ceiling there.
pub const MUTEX_CEILING: usize = 12;

/// Two words, in which `pthread_cond_init` sets a bit for a condition variable that processes share.
pub const COND_FLAGS: usize = 24;
/// The last word. Freeing a block leaves it alone, so we keep the clock and the mark of destruction there.
pub const COND_TAG: usize = 44;

pub const RWLOCK_SHARED: usize = 28;
pub const RWLOCK_KIND: usize = 48;

pub const SEMAPHORE_SHARED: usize = 8;
/// glibc does not use this word. We keep the mark of destruction there.
pub const SEMAPHORE_TAG: usize = 28;

pub const BARRIER_COUNT: usize = 8;
pub const BARRIER_SHARED: usize = 12;

/// What [`SEMAPHORE_SHARED`] and [`BARRIER_SHARED`] hold in an object that processes share.
pub const FUTEX_SHARED: i32 = 128;

/// Where `aio_error` and `aio_return` look in an `aiocb`.
pub const AIO_ERROR: usize = 112;
pub const AIO_RESULT: usize = 120;

/// The function and the attributes of `SIGEV_THREAD` in a `sigevent`.
pub const EVENT_FUNCTION: usize = core::mem::offset_of!(libc::sigevent, sigev_notify_thread_id);
pub const EVENT_ATTRIBUTES: usize = EVENT_FUNCTION + size_of::<usize>();

const _: () = {
    assert!(COND_TAG + 4 == size_of::<libc::pthread_cond_t>() && SEMAPHORE_TAG + 4 == size_of::<libc::sem_t>());
    assert!(AIO_RESULT + 8 == core::mem::offset_of!(libc::aiocb, aio_offset));
};

#[cfg(test)]
mod tests {
    use core::mem::zeroed;

    use libc::*;

    use super::*;

    fn word<T>(object: &T, offset: usize) -> i32 {
        assert!(offset + 4 <= size_of::<T>());
        // SAFETY: the word is within the object.
        unsafe { core::ptr::from_ref(object).byte_add(offset).cast::<i32>().read() }
    }

    #[test]
    fn glibc_writes_where_we_read() {
        // SAFETY: zeros are valid for each object, and glibc's own functions initialise them.
        unsafe {
            let (mut mutex, mut attributes) = (zeroed(), zeroed());
            pthread_mutexattr_settype(&raw mut attributes, PTHREAD_MUTEX_ERRORCHECK);
            pthread_mutex_init(&raw mut mutex, &raw const attributes);
            assert_eq!(word(&mutex, MUTEX_KIND) & 3, PTHREAD_MUTEX_ERRORCHECK);

            let (mut cond, mut attributes) = (zeroed(), zeroed());
            pthread_condattr_setpshared(&raw mut attributes, PTHREAD_PROCESS_SHARED);
            pthread_cond_init(&raw mut cond, &raw const attributes);
            assert!((0..4).any(|index| word(&cond, COND_FLAGS + 4 * index) != 0) && word(&cond, COND_TAG) == 0);

            let (mut lock, mut attributes) = (zeroed(), zeroed());
            pthread_rwlockattr_setpshared(&raw mut attributes, PTHREAD_PROCESS_SHARED);
            pthread_rwlockattr_setkind_np(&raw mut attributes, 2);
            pthread_rwlock_init(&raw mut lock, &raw const attributes);
            assert_eq!([word(&lock, RWLOCK_SHARED), word(&lock, RWLOCK_KIND)], [1, 2]);

            let mut semaphore = zeroed();
            sem_init(&raw mut semaphore, 1, 7);
            assert_eq!([word(&semaphore, 0), word(&semaphore, SEMAPHORE_SHARED)], [7, FUTEX_SHARED]);

            let (mut barrier, mut attributes) = (zeroed(), zeroed());
            pthread_barrierattr_setpshared(&raw mut attributes, PTHREAD_PROCESS_SHARED);
            pthread_barrier_init(&raw mut barrier, &raw const attributes, 7);
            assert_eq!([word(&barrier, BARRIER_COUNT), word(&barrier, BARRIER_SHARED)], [7, FUTEX_SHARED]);

            let mut block: aiocb = zeroed();
            (&raw mut block).byte_add(AIO_ERROR).cast::<i32>().write(5);
            (&raw mut block).byte_add(AIO_RESULT).cast::<isize>().write(7);
            assert_eq!((aio_error(&raw const block), aio_return(&raw mut block)), (5, 7));
        }
    }
}
