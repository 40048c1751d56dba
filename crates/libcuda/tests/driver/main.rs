//! The C entry points, called as a C program would call them. `conformance/` checks the built library further.

#![allow(unsafe_code)]

extern crate cuda;

use std::ffi::{CStr, c_char};
use std::ptr::null;

const KERNELS: &CStr = c"
.version 7.8
.target sm_90
.address_size 64
.global .u32 total = 5;

// Waits until *flag is not 0, and adds it to `total`.
.entry add(.param .u64 flag) {
    .reg .pred %p; .reg .u32 %v; .reg .u64 %flag;
    ld.param.u64 %flag, [flag];
AGAIN:
    ld.volatile.global.u32 %v, [%flag];
    setp.eq.u32 %p, %v, 0;
    @%p bra AGAIN;
    red.global.add.u32 [total], %v;
}

.entry ranks() {
    .reg .u32 %v;
    mov.u32 %v, %cluster_ctarank;
    red.global.add.u32 [total], %v;
}

// Appends a decimal digit to the number at an address, so that the number shows the order of launches.
.entry append(.param .u64 address, .param .u32 digit) {
    .reg .u32 %v, %digit; .reg .u64 %address;
    ld.param.u64 %address, [address];
    ld.param.u32 %digit, [digit];
    ld.global.u32 %v, [%address];
    mad.lo.u32 %v, %v, 10, %digit;
    st.global.u32 [%address], %v;
}

.entry unsupported() {
    wgmma.fence.sync.aligned;
}";

/// Calls an entry point and gives its status. Each argument takes a whole register, so `u64` serves for all.
macro_rules! cu {
    ($name:ident($($argument:expr),*)) => {{
        unsafe extern "C" {
            fn $name();
        }
        let arguments = [$(Word::word($argument)),*];
        // SAFETY: each test passes what the manual asks for, or handles and addresses, which are checked.
        unsafe { call($name, &arguments) }
    }};
}

macro_rules! ok {
    ($($call:tt)*) => { assert_eq!(cu!($($call)*), 0, stringify!($($call)*)) };
}

/// Gives what an entry point wrote through its first argument.
macro_rules! get {
    ($name:ident($($argument:expr),*)) => {{
        let mut out = 0u64;
        ok!($name(&raw mut out $(, $argument)*));
        out
    }};
}

mod graphs;
mod linking;
mod virtual_memory;

/// # Safety
/// The arguments suit the function. On x86-64 it ignores those that it does not take.
unsafe fn call(function: unsafe extern "C" fn(), arguments: &[u64]) -> u32 {
    type Widest = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u32;
    let [a, b, c, d, e, f, g, h, i, j, k] = std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
    // SAFETY: the caller's promise.
    unsafe {
        std::mem::transmute::<unsafe extern "C" fn(), Widest>(function)(a, b, c, d, e, f, g, h, i, j, k)
    }
}

trait Word {
    fn word(self) -> u64;
}

impl Word for u64 {
    fn word(self) -> u64 {
        self
    }
}

impl<T> Word for *const T {
    fn word(self) -> u64 {
        self as u64
    }
}

impl<T> Word for *mut T {
    fn word(self) -> u64 {
        self as u64
    }
}

struct Program {
    context: u64,
    module: u64,
}

impl Program {
    fn new() -> Self {
        ok!(cuInit(0));
        Self { context: get!(cuCtxCreate_v2(0, 0)), module: get!(cuModuleLoadData(KERNELS.as_ptr())) }
    }

    fn kernel(&self, name: &CStr) -> u64 {
        get!(cuModuleGetFunction(self.module, name.as_ptr()))
    }

    fn append(&self, stream: u64, address: u64, digit: u64) {
        let arguments = [&raw const address, &raw const digit];
        ok!(cuLaunchKernel(self.kernel(c"append"), 1, 1, 1, 1, 1, 1, 0, stream, arguments.as_ptr(), 0));
    }

    fn total(&self) -> u64 {
        get!(cuMemcpyDtoH_v2(get!(cuModuleGetGlobal_v2(0, self.module, c"total".as_ptr())), 4))
    }
}

fn zero() -> u64 {
    let address = get!(cuMemAlloc_v2(4));
    ok!(cuMemsetD32_v2(address, 0, 1));
    address
}

fn read(address: u64) -> u64 {
    get!(cuMemcpyDtoH_v2(address, 4))
}

impl Drop for Program {
    fn drop(&mut self) {
        cu!(cuCtxDestroy_v2(self.context));
    }
}

#[test]
fn errors_have_names() {
    let mut text: *const c_char = null();
    ok!(cuGetErrorName(716, &raw mut text));
    // SAFETY: the call succeeded, so this is a C string.
    assert_eq!(unsafe { CStr::from_ptr(text) }, c"CUDA_ERROR_MISALIGNED_ADDRESS");
    assert_eq!((cu!(cuGetErrorString(12345, &raw mut text)), text), (1, null()));
}

#[test]
fn what_is_valid_but_missing_is_told_from_what_is_invalid() {
    let (_program, graph, mut node) = (Program::new(), get!(cuGraphCreate(0)), 0u64);
    let operation = |kind| cu!(cuStreamBatchMemOp_v2(0, 1, [kind, 0, 0, 0, 0, 0u64].as_ptr(), 0));
    assert_eq!([8, 7].map(operation), [801, 1]);
    assert_eq!([10, 99].map(|limit: u64| cu!(cuCtxSetLimit(limit, 0))), [215, 1]);
    let add = |kind| {
        let mut params = [0u64; 32];
        params[0] = kind;
        cu!(cuGraphAddNode_v2(&raw mut node, graph, 0, 0, 0, params.as_mut_ptr()))
    };
    assert_eq!([14, 18, 99].map(add), [801, 801, 1]);
}

#[test]
fn the_device_describes_itself() {
    ok!(cuInit(0));
    let mut name = [b'#'; 8];
    ok!(cuDeviceGetName(name.as_mut_ptr(), 5, 0));
    assert_eq!(&name, b"Soft\0###");
    assert_eq!([1, 4, 10].map(|attribute| get!(cuDeviceGetAttribute(attribute, 0))), [1024, 64, 32]);
    assert_eq!([cu!(cuDeviceGet(name.as_mut_ptr(), 1)), cu!(cuDeviceGetCount(0))], [101, 1]);
    assert_eq!(cu!(cuGetExportTable(name.as_mut_ptr(), name.as_ptr())), 801);
}

#[test]
fn contexts_form_a_stack_and_own_their_objects() {
    let (outer, inner) = (Program::new(), Program::new());
    let (stream, kernel) = (get!(cuStreamCreate(0)), inner.kernel(c"ranks"));
    assert_eq!([get!(cuCtxPopCurrent_v2()), get!(cuCtxGetCurrent())], [inner.context, outer.context]);
    assert_eq!(cu!(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)), 400);
    ok!(cuCtxPushCurrent_v2(inner.context));
    drop(inner);
    assert_eq!((get!(cuCtxGetCurrent()), cu!(cuStreamQuery(stream))), (outer.context, 400));
    drop(outer);
    assert_eq!(cu!(cuCtxSynchronize()), 201);
}

#[test]
fn the_primary_context_lives_until_its_last_release() {
    ok!(cuInit(0));
    let primary = get!(cuDevicePrimaryCtxRetain(0));
    assert_eq!(get!(cuDevicePrimaryCtxRetain(0)), primary);
    ok!(cuCtxSetCurrent(primary));
    for after in [0, 709] {
        ok!(cuDevicePrimaryCtxRelease_v2(0));
        assert_eq!(cu!(cuCtxSynchronize()), after);
    }
    assert_eq!(cu!(cuDevicePrimaryCtxRelease_v2(0)), 201);
}

#[test]
fn a_kernel_polls_pinned_memory_while_queries_say_not_ready() {
    let program = Program::new();
    let (flag, stream) = (get!(cuMemAllocHost_v2(4)), get!(cuStreamCreate(1)));
    let ([start, end], mut milliseconds) = ([(); 2].map(|()| get!(cuEventCreate(0))), -1f32);
    ok!(cuMemsetD32_v2(flag, 0, 1));
    ok!(cuEventRecord(start, stream));
    let arguments = [&raw const flag];
    ok!(cuLaunchKernel(program.kernel(c"add"), 3, 1, 1, 2, 1, 1, 0, stream, arguments.as_ptr(), 0));
    ok!(cuEventRecord(end, stream));
    let elapsed = cu!(cuEventElapsedTime(&raw mut milliseconds, start, end));
    assert_eq!([cu!(cuStreamQuery(stream)), cu!(cuEventQuery(end)), elapsed], [600; 3]);
    // SAFETY: it is four bytes of host memory.
    unsafe { (flag as *mut u32).write_volatile(10) };
    ok!(cuEventSynchronize(end));
    ok!(cuEventElapsedTime(&raw mut milliseconds, start, end));
    assert_eq!((program.total(), milliseconds >= 0.0), (65, true));
    assert_eq!([cu!(cuMemFree_v2(flag)), cu!(cuMemFreeHost(flag))], [1, 0]);
}

#[test]
fn copies_and_fills_keep_their_order_in_a_stream() {
    let _program = Program::new();
    let (memory, stream, mut host) = (get!(cuMemAlloc_v2(8)), get!(cuStreamCreate(0)), [1u8, 2]);
    ok!(cuMemsetD16Async(memory, 0xabcd, 4, stream));
    ok!(cuMemcpyHtoDAsync_v2(memory, host.as_ptr(), 2, stream));
    host.fill(0);
    ok!(cuMemcpyDtoDAsync_v2(memory + 6, memory, 1, stream));
    assert_eq!(get!(cuMemcpyDtoHAsync_v2(memory, 8, stream)), 0xab01_abcd_abcd_0201);
    assert_eq!([cu!(cuMemsetD32_v2(memory + 2, 0, 1)), cu!(cuMemsetD32_v2(memory, 0, 3))], [1, 1]);
    assert_eq!(get!(cuMemGetAddressRange_v2(0, memory + 7)), memory);
}

#[test]
fn a_launch_can_give_a_cluster_shape() {
    let program = Program::new();
    let launch = |cluster: u64| {
        let attribute: [u64; 9] = [4, 1 << 32 | cluster, 1, 0, 0, 0, 0, 0, 0];
        let config: [u64; 7] = [1 << 32 | 8, 1 << 32 | 1, 1 << 32 | 1, 0, 0, attribute.as_ptr() as u64, 1];
        cu!(cuLaunchKernelEx(config.as_ptr(), program.kernel(c"ranks"), 0, 0))
    };
    assert_eq!([launch(3), launch(4)], [912, 0]);
    assert_eq!(program.total(), 5 + 2 * (1 + 2 + 3));
}

#[test]
fn large_shared_memory_needs_opting_in() {
    let program = Program::new();
    let (kernel, most) = (program.kernel(c"ranks"), get!(cuDeviceGetAttribute(97, 0)));
    let launch = |shared: u64| cu!(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, shared, 0, 0, 0));
    assert_eq!(
        [launch(48 << 10), launch((48 << 10) + 1), cu!(cuFuncSetAttribute(kernel, 8, most + 1))],
        [0, 1, 1]
    );
    ok!(cuFuncSetAttribute(kernel, 8, most));
    assert_eq!((launch(most), get!(cuFuncGetAttribute(8, kernel))), (0, most));
}

#[test]
fn an_unsupported_kernel_fails_only_at_its_launch() {
    let program = Program::new();
    assert_eq!(cu!(cuLaunchKernel(program.kernel(c"unsupported"), 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)), 801);
    assert_eq!(program.total(), 5);
}

#[test]
fn the_log_tells_why_a_launch_was_refused() {
    thread_local!(static HEARD: std::cell::RefCell<Vec<String>> = const { std::cell::RefCell::new(Vec::new()) });
    extern "C" fn listen(_data: usize, _level: u32, message: *const c_char, _length: usize) {
        // SAFETY: the driver passes a C string.
        HEARD
            .with_borrow_mut(|heard| heard.push(unsafe { CStr::from_ptr(message) }.to_string_lossy().into()));
    }
    let (program, mut listener) = (Program::new(), 0u64);
    let launch = || cu!(cuLaunchKernel(program.kernel(c"ranks"), 0, 1, 1, 1, 1, 1, 0, 0, 0, 0));
    ok!(cuLogsRegisterCallback(listen as *const (), 0, &raw mut listener));
    assert_eq!([launch(), cu!(cuLogsUnregisterCallback(listener)), launch()], [1, 0, 1]);
    assert_eq!(HEARD.take(), ["the grid's x size is 0; it must be from 1 to 2147483647"]);
}
