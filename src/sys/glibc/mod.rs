//! The private facts about glibc that we rely on.
//!
//! Each coroutine gets a descriptor and a TLS block that glibc takes for a real thread's. So its
//! own keys, cleanup handlers, forced unwinding and `pthread_self` work as they are.

mod stdio;

use core::ffi::{CStr, c_int, c_void};
use core::ops::Range;

pub use self::stdio::{buffer_stdout, has_printed, standard_streams, streams};
use super::arch::thread_pointer;
use super::process_cell::ProcessCell;
use super::user::Callback;
use super::{PAGE, modules};

/// Offsets in `tcbhead_t`, which compilers rely on too.
const SELF_POINTERS: [usize; 2] = [0, 0x10];
const MULTIPLE_THREADS: usize = 0x18;
const GUARDS: [usize; 2] = [0x28, 0x30];
const FEATURES: usize = 0x48;

/// Bits of `cancelhandling`.
const CANCEL_DISABLED: u32 = 1;
const CANCEL_ASYNCHRONOUS: u32 = 2;

const KEYS: usize = 1024;
const KEYS_IN_A_BLOCK: usize = 32;
/// Room for a `struct __res_state`, which has 568 bytes.
const RESOLVER_SIZE: usize = 576;
const RSEQ_SIZE: usize = 32;
const RSEQ_UNREGISTERED: i32 = -2;

/// The most TLS that glibc itself may have; it has 144 bytes in 2.36.
const OWN_TLS_LIMIT: usize = 512;

#[derive(Clone, Copy)]
#[repr(C)]
struct Key {
    /// Odd while the key exists, and zero if it never did.
    sequence: usize,
    destructor: usize,
}

#[repr(C)]
struct ListNode {
    next: *mut ListNode,
    previous: *mut ListNode,
}

struct Facts {
    /// With the resolver's state, which we put at its end because glibc does not tell where its own is.
    descriptor_size: usize,
    /// Where the TLS has `__resp`, the pointer to that state, from the descriptor.
    resolver_pointer: usize,
    /// With the descriptor.
    tls_size: usize,
    tls_align: usize,
    tid: usize,
    list: usize,
    cancelhandling: usize,
    specific: usize,
    rseq: Option<usize>,
    /// glibc's own TLS, as a distance below the descriptor and a size.
    own_tls: (usize, usize),
    user_stacks: usize,
    keys: usize,
    allocate_tls: usize,
    deallocate_tls: usize,
    ctype_init: usize,
    call_tls_dtors: usize,
}

static FACTS: ProcessCell<Option<&'static Facts>> = ProcessCell::new(None);

#[inline]
fn facts() -> &'static Facts {
    FACTS.get().expect("glibc is inspected at start-up")
}

fn symbol(name: &'static CStr) -> Result<usize, &'static CStr> {
    // SAFETY: the name is terminated.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    if address.is_null() { Err(name) } else { Ok(address as usize) }
}

/// The offset in one of the records that glibc keeps for debuggers: bits, count and offset.
fn field_offset(name: &'static CStr) -> Result<usize, &'static CStr> {
    // SAFETY: every such symbol is three 32-bit numbers.
    Ok(unsafe { (*(symbol(name)? as *const [u32; 3]))[2] } as usize)
}

/// Learns the layouts, and checks them against the main thread. An error names what does not fit.
pub fn inspect() -> Result<(), &'static CStr> {
    let (mut tls_size, mut tls_align) = (0usize, 0usize);
    let main = thread_pointer();
    let ctype_init = symbol(c"__ctype_init")?;
    let mut own_tls = (0, usize::MAX);
    modules::each(|info, headers| {
        let tls = headers.iter().find(|header| header.p_type == libc::PT_TLS);
        if let Some(tls) = tls.filter(|_| modules::extent(info, headers).contains(&ctype_init)) {
            own_tls = (main.wrapping_sub(info.dlpi_tls_data as usize), tls.p_memsz as usize);
        }
    });
    // SAFETY: these symbols have had these types since glibc 2.34, and the reads are within the main thread's descriptor.
    unsafe {
        let static_info: extern "C" fn(&mut usize, &mut usize) =
            core::mem::transmute(symbol(c"_dl_get_tls_static_info")?);
        static_info(&mut tls_size, &mut tls_align);
        let found = Facts {
            descriptor_size: *(symbol(c"_thread_db_sizeof_pthread")? as *const u32) as usize + RESOLVER_SIZE,
            resolver_pointer: symbol(c"__resp")?.wrapping_sub(main),
            tls_size: tls_size + RESOLVER_SIZE,
            tls_align: tls_align.max(64),
            tid: field_offset(c"_thread_db_pthread_tid")?,
            list: field_offset(c"_thread_db_pthread_list")?,
            cancelhandling: field_offset(c"_thread_db_pthread_cancelhandling")?,
            specific: field_offset(c"_thread_db_pthread_specific")?,
            rseq: has_rseq().then(|| symbol(c"__rseq_offset").map(|at| *(at as *const usize))).transpose()?,
            own_tls,
            user_stacks: symbol(c"_rtld_global")? + field_offset(c"_thread_db_rtld_global__dl_stack_user")?,
            keys: symbol(c"__pthread_keys")?,
            allocate_tls: symbol(c"_dl_allocate_tls")?,
            deallocate_tls: symbol(c"_dl_deallocate_tls")?,
            ctype_init,
            call_tls_dtors: symbol(c"__call_tls_dtors")?,
        };
        let key_size = *(symbol(c"_thread_db_sizeof_pthread_key_struct")? as *const u32) as usize;
        let fits = SELF_POINTERS.iter().all(|offset| *((main + offset) as *const usize) == main)
            && found.descriptor_size < found.tls_size
            && found.resolver_pointer.wrapping_neg() <= own_tls.0
            && own_tls.0 < tls_size
            && own_tls.1 <= OWN_TLS_LIMIT
            && key_size == size_of::<Key>();
        if !fits {
            return Err(c"the layout of its thread descriptor");
        }
        FACTS.set(Some(alloc::boxed::Box::leak(found.into())));
    }
    Ok(())
}

/// Asked by version, since a failed `dlsym` allocates.
fn has_rseq() -> bool {
    !version().to_bytes().starts_with(b"2.34")
}

pub fn version() -> &'static CStr {
    // SAFETY: glibc returns a static string.
    unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }
}

/// Tells glibc that there are threads from now on, as its own `pthread_create` does.
pub fn become_multithreaded() {
    // SAFETY: `_IO_enable_locks` takes nothing; the flags are bytes, and the header is the running thread's.
    unsafe {
        if let Ok(enable_locks) = symbol(c"_IO_enable_locks") {
            core::mem::transmute::<usize, extern "C" fn()>(enable_locks)();
        }
        // An executable that uses the flag has a copy of it, while glibc goes on using its own.
        for scope in [libc::RTLD_DEFAULT, libc::RTLD_NEXT] {
            if let Some(flag) = libc::dlsym(scope, c"__libc_single_threaded".as_ptr()).cast::<u8>().as_mut() {
                *flag = 0;
            }
        }
        *((thread_pointer() + MULTIPLE_THREADS) as *mut c_int) = 1;
        // Threads never run at once, and every further arena reserves 64 MB.
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // The first allocation grows the heap, which had better come before a snapshot.
        libc::free(core::hint::black_box(libc::malloc(1)));
    }
}

/// Has glibc serve blocks of up to 1 MiB from its heap, since mapping one costs as much as several short runs.
/// Any process is in that state once it has freed such a block, unless it has set a threshold of its own.
pub fn keep_large_blocks_in_heap() {
    unsafe extern "C" {
        safe fn __libc_malloc(size: usize) -> *mut c_void;
        fn __libc_free(block: *mut c_void);
    }
    // The first block is mapped, and freeing it raises the threshold. The second grows the heap.
    for _ in 0..2 {
        // SAFETY: the block is glibc's, and is freed once.
        unsafe { __libc_free(__libc_malloc(1 << 20)) };
    }
}

/// Loads the unwinder now, which `pthread_exit` would otherwise do in every run.
pub fn load_unwinder() {
    if let Ok(load) = symbol(c"__libc_unwind_link_get") {
        // SAFETY: it takes nothing.
        unsafe { core::mem::transmute::<usize, extern "C" fn() -> usize>(load)() };
    }
}

/// The room that a descriptor and its TLS take at the top of a stack.
#[inline]
pub fn thread_area_size() -> usize {
    facts().tls_size + facts().tls_align
}

/// A thread's descriptor; its address is the `pthread_t` and the thread pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor(pub usize);

impl Descriptor {
    #[inline]
    pub fn running() -> Descriptor {
        Descriptor(thread_pointer())
    }

    /// Where the descriptor goes in memory that ends at `top`.
    #[inline]
    pub fn below(top: usize) -> Descriptor {
        Descriptor((top - facts().descriptor_size) & !(facts().tls_align - 1))
    }

    /// The like in whole pages, placed so that a thread with little on its stack writes only one of them.
    #[inline]
    pub fn astride(top: usize) -> Descriptor {
        // The values of keys come after all that every thread changes.
        let usually_written = facts().specific - KEYS_IN_A_BLOCK * size_of::<Key>();
        Descriptor(Descriptor::below(top).0.min((top - PAGE - usually_written) & !(facts().tls_align - 1)))
    }

    /// The descriptor and the static TLS; the stack grows down from its start.
    #[inline]
    pub fn area(self) -> Range<usize> {
        let end = self.0 + facts().descriptor_size;
        end - facts().tls_size..end
    }

    #[inline]
    fn at<T>(self, offset: usize) -> *mut T {
        self.0.wrapping_add(offset) as *mut T
    }

    /// Makes a new thread's descriptor and TLS. It calls the program's allocator.
    ///
    /// # Safety
    /// The area must be unused memory: zeros if `Fresh`, and an ended thread's descriptor if `Reused`.
    pub unsafe fn initialise(self, memory: Memory) -> bool {
        let facts = facts();
        let running = Descriptor::running();
        let own_tls = self.at::<u8>(facts.own_tls.0.wrapping_neg());
        let mut kept = core::mem::MaybeUninit::<[u8; OWN_TLS_LIMIT]>::uninit();
        // SAFETY: every offset is within the area, and the functions are glibc's for just this.
        unsafe {
            if memory == Memory::Reused {
                // Nothing exported frees an ended thread's malloc cache, so the next thread inherits it.
                own_tls.copy_to_nonoverlapping(kept.as_mut_ptr().cast(), facts.own_tls.1);
                self.retire();
                self.free_tls();
            }
            if memory != Memory::Fresh {
                self.at::<u8>(0).write_bytes(0, facts.descriptor_size);
            }
            if core::mem::transmute::<usize, extern "C" fn(usize) -> usize>(facts.allocate_tls)(self.0) == 0 {
                return false;
            }
            if memory == Memory::Reused {
                own_tls.copy_from_nonoverlapping(kept.as_ptr().cast(), facts.own_tls.1);
            }
            *self.at(facts.resolver_pointer) = self.0 + facts.descriptor_size - RESOLVER_SIZE;
            SELF_POINTERS.iter().for_each(|&offset| *self.at(offset) = self.0);
            GUARDS.iter().for_each(|&offset| *self.at::<usize>(offset) = *running.at(offset));
            *self.at::<u32>(FEATURES) = *running.at(FEATURES);
            *self.at::<c_int>(MULTIPLE_THREADS) = 1;
            if let Some(rseq) = facts.rseq {
                *self.at(rseq.wrapping_add(4)) = RSEQ_UNREGISTERED;
            }
            // `dlopen` walks this list to give running threads a new library's static TLS.
            let (head, node) = (facts.user_stacks as *mut ListNode, self.at::<ListNode>(facts.list));
            node.write(ListNode { next: (*head).next, previous: head });
            (*(*head).next).previous = node;
            (*head).next = node;
        }
        true
    }

    /// Takes an ended thread out of glibc's sight, unless that has been done.
    ///
    /// # Safety
    /// The descriptor must have been initialised.
    pub unsafe fn retire(self) {
        let node = self.at::<ListNode>(facts().list);
        // SAFETY: the node is in the list.
        unsafe {
            (*(*node).next).previous = (*node).previous;
            (*(*node).previous).next = (*node).next;
        }
        self.mark_retired();
    }

    /// For a thread that glibc has dropped by itself, as it does in the child of a `fork`.
    pub fn mark_retired(self) {
        let node = self.at::<ListNode>(facts().list);
        // SAFETY: within a descriptor whose memory is still ours.
        unsafe { node.write(ListNode { next: node, previous: node }) };
    }

    /// Frees what glibc allocated for the thread's TLS. It calls the program's allocator.
    ///
    /// # Safety
    /// The descriptor must be retired, and this is its last use.
    pub unsafe fn free_tls(self) {
        // SAFETY: the first block of key values is inside the descriptor, and the others are from `calloc`.
        unsafe {
            for block in (1..KEYS / KEYS_IN_A_BLOCK).map(|index| *self.at::<*mut c_void>(facts().specific + 8 * index))
            {
                if !block.is_null() {
                    libc::free(block);
                }
            }
            core::mem::transmute::<usize, extern "C" fn(usize, bool)>(facts().deallocate_tls)(self.0, false);
        }
    }

    /// The area of restartable sequences, which the kernel updates whenever the process is preempted.
    pub fn written_by_kernel(self) -> Range<usize> {
        facts().rseq.map_or(0..0, |rseq| self.0.wrapping_add(rseq)..self.0.wrapping_add(rseq) + RSEQ_SIZE)
    }

    /// Stops the kernel from writing that area. No other thread has it registered either.
    pub fn unregister_rseq(self) -> bool {
        const UNREGISTER: usize = 1;
        const SIGNATURE: usize = 0x5305_3053;
        // SAFETY: glibc does without the area when it is marked as unregistered, which the kernel does.
        unsafe { raw_syscall!(libc::SYS_rseq, self.written_by_kernel().start, RSEQ_SIZE, UNREGISTER, SIGNATURE) == 0 }
    }

    /// The id by which glibc's own locks know their owner.
    pub fn set_tid(self, tid: c_int) {
        // SAFETY: within a live descriptor.
        unsafe { *self.at(facts().tid) = tid }
    }

    fn cancelhandling(self) -> *mut u32 {
        self.at(facts().cancelhandling)
    }

    #[inline]
    pub fn cancel_enabled(self) -> bool {
        // SAFETY: within a live descriptor.
        unsafe { *self.cancelhandling() & CANCEL_DISABLED == 0 }
    }

    /// The state is kept where glibc keeps it, because glibc disables cancellation inside some of its functions.
    pub fn set_cancel_enabled(self, enabled: bool) {
        // SAFETY: within a live descriptor.
        unsafe { *self.cancelhandling() = *self.cancelhandling() & !CANCEL_DISABLED | u32::from(!enabled) }
    }

    /// Whether the system call that has been trapped with this stack pointer is one of glibc's cancellation points.
    /// Before 2.41 glibc sets a bit around such a call. Since then it leaves the address of the bits above the return address.
    pub fn in_cancellable_call(self, stack: usize) -> bool {
        // SAFETY: within a live descriptor, and within the frames of a running thread.
        unsafe {
            *self.cancelhandling() & CANCEL_ASYNCHRONOUS != 0
                || *((stack + 8) as *const *mut u32) == self.cancelhandling()
        }
    }

    /// Undoes what glibc does around a system call that is a cancellation point, when that call is left by unwinding.
    pub fn leave_cancellable_call(self) {
        // SAFETY: within a live descriptor.
        unsafe { *self.cancelhandling() &= !CANCEL_ASYNCHRONOUS }
    }
}

/// What a descriptor's area held before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Fresh,
    /// A descriptor that has been initialised, and not yet used.
    Prepared,
    Reused,
    /// Part of a stack that the program supplied.
    Unknown,
}

/// What a new thread does before anything else.
pub fn begin_thread(memory: Memory) {
    unsafe extern "C" {
        fn __h_errno_location() -> *mut c_int;
    }
    // SAFETY: each acts on the running thread's own state.
    unsafe {
        if memory == Memory::Reused {
            libc::uselocale(-1isize as libc::locale_t);
            libc::dlerror();
            *__h_errno_location() = 0;
            super::real::set_errno(0);
        }
        core::mem::transmute::<usize, extern "C" fn()>(facts().ctype_init)();
    }
}

/// The function that destroys the running thread's `thread_local` objects.
pub fn tls_destructors() -> Callback {
    // SAFETY: it is glibc's `__call_tls_dtors`.
    unsafe { Callback::at(facts().call_tls_dtors) }
}

/// Each key under which the running thread has a value, with that value.
#[inline]
pub fn key_values() -> impl Iterator<Item = (usize, usize)> {
    // SAFETY: the table has this many keys; they are taken lowest first, so the first unused one ends it.
    let is_used = |&index: &usize| unsafe { (*(facts().keys as *const Key).add(index)).sequence != 0 };
    // SAFETY: any key below the limit may be asked for.
    let value_of = |index| unsafe { libc::pthread_getspecific(index as libc::pthread_key_t) } as usize;
    (0..KEYS).take_while(is_used).map(move |index| (index, value_of(index))).filter(|&(_, value)| value != 0)
}

/// Takes each value that the running thread has under a key, and gives it to `destroy` with the key's destructor.
pub fn take_key_values(mut destroy: impl FnMut(Callback, usize)) {
    for index in 0..KEYS {
        // SAFETY: the table has this many keys; they are taken lowest first, so the first unused one ends it.
        unsafe {
            let key = (facts().keys as *const Key).add(index).read_volatile();
            if key.sequence == 0 {
                return;
            }
            let value = libc::pthread_getspecific(index as libc::pthread_key_t);
            if !value.is_null() {
                libc::pthread_setspecific(index as libc::pthread_key_t, core::ptr::null());
                if key.sequence % 2 == 1 && key.destructor != 0 {
                    destroy(Callback::at(key.destructor), value as usize);
                }
            }
        }
    }
}

/// glibc's own `clock_gettime`. By that name the next one may be a sanitizer's, which has yet to start.
pub fn clock_function() -> usize {
    static PRIVATE: super::real::Real = super::real::Real::new("__clock_gettime\0");
    PRIVATE.find().unwrap_or_else(|| real!(clock_gettime).address())
}

/// The id of the thread that holds one of glibc's own mutexes, or zero.
pub fn mutex_owner<T>(mutex: super::user::User<T>) -> c_int {
    mutex.field(8).read()
}
