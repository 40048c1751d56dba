//! The boundary with compiled code: calling it, and serving its requests.

#![allow(unsafe_code)]

use std::mem::{MaybeUninit, offset_of};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;

use smallvec::SmallVec;
use softwarp_ir::ops::{Effects, SystemOp};
use softwarp_ir::{Lanes, Op, WARP};
use softwarp_machine::{Context, FaultKind, Frame, Halt};

use crate::code::Code;
use crate::request::{Request, SLOTS, Slot, Source, Task};
use crate::tensor;

/// The one argument of a compiled function, which returns nonzero if the launch was stopped.
#[repr(C, align(64))]
pub(crate) struct Call {
    /// Serves a request and keeps every register, so that a rare path costs the common one nothing.
    /// It takes this struct in `r11`, and stands first so that the call is `call *(%r11)`.
    pub serve_saving: unsafe extern "C" fn(),
    pub serve: unsafe extern "C" fn(*mut Call),
    pub frame: *mut Frame,
    pub registers: *mut u8,
    /// The records to run.
    pub input: *mut u64,
    pub input_end: *mut u64,
    /// Where parked strands go. The code leaves it after the last one.
    pub output: *mut u64,
    /// Whether the code may pass plain barriers, by running its output as input and writing over its input.
    pub alone: u32,
    pub request: u32,
    pub warp: u32,
    pub mask: u32,
    server: *mut (),
    pub slots: Slots,
}

#[repr(C, align(64))]
pub(crate) struct Slots(MaybeUninit<[Slot; SLOTS]>);

/// A compiled function, and the requests that it makes.
pub(crate) struct Variant {
    pub code: Code,
    pub requests: Vec<Request>,
    pub row: usize,
    pub avx512: bool,
}

struct Server<'a> {
    variant: &'a Variant,
    context: *mut Context,
    halt: Option<Halt>,
    lanes: Vec<Lanes>,
}

impl Variant {
    /// Runs the records `input`, and gives the end of those that it parked. They start at `output`, or with
    /// `alone` perhaps at the start of `input`.
    ///
    /// # Safety
    /// The code was compiled for the context's launch. `registers` has its footprint for each warp. The
    /// records are ones that it wrote, or starts, and suit this variant. `output`, and with `alone` the
    /// input too, has room for a record for each thread.
    pub unsafe fn run(
        &self,
        context: &mut Context,
        registers: &mut [u8],
        input: std::ops::Range<*mut u64>,
        output: *mut u64,
        alone: bool,
    ) -> Result<*mut u64, Halt> {
        let frame = context.frame_pointer();
        let mut server = Server { variant: self, context, halt: None, lanes: Vec::new() };
        let mut call = Call {
            serve_saving,
            serve,
            frame,
            registers: registers.as_mut_ptr(),
            input: input.start,
            input_end: input.end,
            output,
            alone: alone.into(),
            request: 0,
            warp: 0,
            mask: 0,
            server: (&raw mut server).cast(),
            slots: Slots(MaybeUninit::uninit()),
        };
        // SAFETY: the emitter gave the function this type. It checks each access against the frame, and the
        // rest is the caller's promise.
        let stopped = unsafe {
            let function: unsafe extern "C" fn(*mut Call) -> u32 =
                std::mem::transmute(self.code.function().as_ptr());
            function(&raw mut call) != 0
        };
        server.halt.or(stopped.then_some(Halt::Stopped)).map_or(Ok(call.output), Err)
    }
}

/// After a fault the code goes on with zeros, which saves a test after each request. It can do no harm, for
/// its accesses are still checked, and it ends at the next latch, which finds this in place of the stop flag.
static STOPPED: AtomicBool = AtomicBool::new(true);

unsafe extern "C" fn serve(call: *mut Call) {
    // SAFETY: compiled code passes the struct that `Variant::run` made, and waits for us. Slots are plain
    // bytes, of which the code has written those that the request describes.
    let (call, server, context, slots) = unsafe {
        let server = &mut *(*call).server.cast::<Server>();
        let context = &mut *server.context;
        (
            (&raw const (*call).request).cast::<[u32; 3]>().read(),
            server,
            context,
            (*call).slots.0.assume_init_mut(),
        )
    };
    let [request, warp, mask] = call;
    let request = &server.variant.requests[request as usize];
    if server.halt.is_none() {
        let work = || answer(request, context, warp as usize, mask, server.variant, slots, &mut server.lanes);
        let outcome = catch_unwind(AssertUnwindSafe(work));
        server.halt = outcome.unwrap_or_else(|_| Err(Halt::Bug("the JIT's runtime panicked".into()))).err();
    }
    if server.halt.is_some() {
        slots.iter_mut().take(request.dsts.len()).for_each(|slot| slot.fill(0));
        // SAFETY: the frame is the context's, and the flag lives for ever.
        unsafe { (*context.frame_pointer()).stop = STOPPED.as_ptr() as u64 };
    }
}

const _: () =
    assert!(offset_of!(Call, mask) == offset_of!(Call, request) + 8 && offset_of!(Call, serve_saving) == 0);

fn answer(
    request: &Request,
    context: &mut Context,
    warp: usize,
    mask: u32,
    &Variant { row, avx512, .. }: &Variant,
    slots: &mut [Slot],
    lanes: &mut Vec<Lanes>,
) -> Result<(), Halt> {
    if tensor::multiply(request, mask, avx512, slots) {
        return Ok(());
    }
    lanes.resize(lanes.len().max(request.srcs.len() + request.dsts.len()), [0; WARP]);
    let (srcs, dsts) = lanes.split_at_mut(request.srcs.len());
    let dsts = &mut dsts[..request.dsts.len()];
    for ((source, slot), lanes) in request.srcs.iter().zip(&*slots).zip(&mut *srcs) {
        match source {
            Source::Constant(bits) => lanes.fill(*bits),
            Source::Held(form) => form.read(slot, row, lanes),
        }
    }
    match request.task {
        Task::Evaluate { ref steps, ref results } => {
            let mut values = srcs.to_vec();
            for step in steps {
                let (mut result, source) = ([0; WARP], |index| {
                    step.srcs.get(index).map_or(&[0; WARP], |&place: &usize| &values[place])
                });
                step.op.eval_lanes(mask, std::array::from_fn(source), &mut result);
                values.push(result);
            }
            dsts.iter_mut().zip(results).for_each(|(dst, &place)| *dst = values[place]);
        }
        Task::Execute(Op::System(SystemOp::Probe { number, .. })) => context.probe(number, mask, srcs),
        Task::Execute(op) if op.effects() == Effects::JoinsWarp => Context::exchange(op, mask, srcs, dsts),
        Task::Execute(op) if op.is_scalar() => {
            op.eval_lanes(
                mask,
                std::array::from_fn(|index| srcs.get(index).unwrap_or(&[0; WARP])),
                &mut dsts[0],
            );
        }
        Task::Execute(op) => {
            context.execute(op, request.at, warp, mask, &srcs.iter().collect::<SmallVec<[_; 16]>>(), dsts)?;
        }
        Task::Post => context.post(warp, mask, &*srcs),
        Task::Collect => dsts.copy_from_slice(&context.results(warp)[..dsts.len()]),
        Task::Trap(trap) => return Err(context.fault(FaultKind::Trap(trap), request.at, warp, mask)),
    }
    for ((form, lanes), slot) in request.dsts.iter().zip(dsts).zip(slots) {
        form.write(lanes, mask, row, slot);
    }
    Ok(())
}

/// Saves what the C convention lets [`serve`] change. `0xe7` selects the x87, SSE, AVX and AVX-512 states,
/// which end before byte 2,688 of the area; `xsave` needs its header, at 512, zeroed.
#[unsafe(naked)]
unsafe extern "C" fn serve_saving() {
    std::arch::naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
        "push \\register",
        ".endr",
        "sub rsp, 2688",
        "and rsp, -64",
        ".irp offset, 512, 520, 528, 536, 544, 552, 560, 568",
        "mov qword ptr [rsp + \\offset], 0",
        ".endr",
        "mov eax, 0xe7",
        "xor edx, edx",
        "xsave [rsp]",
        "mov rdi, r11",
        "call {serve}",
        "mov eax, 0xe7",
        "xor edx, edx",
        "xrstor [rsp]",
        "lea rsp, [rbp - 72]",
        ".irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax",
        "pop \\register",
        ".endr",
        "pop rbp",
        "ret",
        serve = sym serve,
    )
}
