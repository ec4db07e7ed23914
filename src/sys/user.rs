//! Pointers that the program passes in, to data and to functions.

/// A pointer that the C caller promised is valid for a `T`, as it would to glibc.
/// If it is not, the fault is the program's own crash.
#[repr(transparent)]
pub struct User<T>(*mut T);

impl<T> Clone for User<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for User<T> {}

impl<T> User<T> {
    pub const NULL: User<T> = User(core::ptr::null_mut());

    /// # Safety
    /// The address must be one that the program has given for a `T`, or of a `T` that outlives the pointer.
    #[inline]
    pub unsafe fn at(address: usize) -> User<T> {
        User(address as *mut T)
    }

    #[inline]
    pub fn address(self) -> usize {
        self.0 as usize
    }

    /// How the model names the object here.
    #[inline]
    pub fn key(self) -> u64 {
        self.0 as u64
    }

    #[inline]
    pub fn as_ptr(self) -> *mut T {
        self.0
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The part of the object that is `offset` bytes in.
    #[inline]
    pub fn field<U>(self, offset: usize) -> User<U> {
        User(self.0.wrapping_byte_add(offset).cast())
    }

    #[inline]
    pub fn write(self, value: T) {
        // SAFETY: the caller's promise, as above.
        unsafe { self.0.write_unaligned(value) }
    }

    /// For a result that the caller may not want.
    #[inline]
    pub fn write_if_given(self, value: T) {
        if !self.is_null() {
            self.write(value);
        }
    }
}

impl<T: Copy> User<T> {
    #[inline]
    pub fn read(self) -> T {
        // SAFETY: the caller's promise, as above.
        unsafe { self.0.read_unaligned() }
    }

    #[inline]
    pub fn read_if_given(self) -> Option<T> {
        (!self.is_null()).then(|| self.read())
    }

    /// None where the kernel would give `EFAULT`.
    #[inline]
    pub fn read_if_readable(self) -> Option<T> {
        is_readable(self.address(), size_of::<T>()).then(|| self.read())
    }
}

impl User<u8> {
    pub fn bytes<'call>(self, length: usize) -> &'call [u8] {
        if length == 0 {
            return &[];
        }
        // SAFETY: the caller passed this length with the pointer, and no other thread runs meanwhile.
        unsafe { core::slice::from_raw_parts(self.0, length) }
    }

    /// For a buffer that the program has given to be filled.
    pub fn bytes_mut(&mut self, length: usize) -> &mut [u8] {
        if length == 0 {
            return &mut [];
        }
        // SAFETY: the caller passed this length with the pointer, and no other thread runs meanwhile.
        unsafe { core::slice::from_raw_parts_mut(self.0, length) }
    }

    /// The C string here, without its terminator.
    pub fn text<'call>(self) -> &'call [u8] {
        // SAFETY: the caller promised a terminated string.
        (unsafe { core::ffi::CStr::from_ptr(self.0.cast()) }).to_bytes()
    }
}

/// Whether the kernel could read all of these bytes. Only for a thread under control, whose faults we handle.
#[inline]
pub fn is_readable(address: usize, length: usize) -> bool {
    each_page(address, length, super::arch::can_read)
}

/// Like [`is_readable`], for writing.
#[inline]
pub fn is_writable(address: usize, length: usize) -> bool {
    each_page(address, length, super::arch::can_write)
}

/// The C string at `address`, without its terminator. None if the kernel could not read it.
pub fn text_if_readable<'call>(address: usize) -> Option<&'call [u8]> {
    let mut end = address;
    while is_readable(end, 1) {
        let rest_of_page = User(end as *mut u8).bytes(super::PAGE - end % super::PAGE);
        if let Some(length) = rest_of_page.iter().position(|&byte| byte == 0) {
            return Some(User(address as *mut u8).bytes(end + length - address));
        }
        end += rest_of_page.len();
    }
    None
}

#[inline]
fn each_page(address: usize, length: usize, can_touch: extern "C" fn(usize) -> bool) -> bool {
    let Some(end) = address.checked_add(length) else { return false };
    let mut at = address;
    while at < end {
        if at < super::PAGE || !can_touch(at) {
            return false;
        }
        at = (at | (super::PAGE - 1)) + 1;
    }
    true
}

/// A C function that the program has given us to call, or one of glibc's.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Callback(usize);

impl Callback {
    /// Calling it is the program's crash, as a null function pointer would be.
    pub const NULL: Callback = Callback(0);

    /// # Safety
    /// The address must be that of a C function, which takes the arguments that its users pass.
    #[inline]
    pub unsafe fn at(address: usize) -> Callback {
        Callback(address)
    }

    #[inline]
    pub fn address(self) -> usize {
        self.0
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.0 == 0
    }
}
