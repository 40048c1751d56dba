//! Going back restores all that going forwards changed.

use std::sync::Mutex;

use softwarp_device::{
    Argument, Context, Device, KernelCall, LaunchShape, MemoryKind, Purpose, Settings, lock,
};

use super::machine::State;
use super::*;
use crate::session::{Motion, Stop};
use crate::{Session, Target};

#[derive(Default)]
struct Printed(Mutex<Vec<u8>>);

impl softwarp_device::Console for Printed {
    fn print(&self, text: &[u8]) {
        lock(&self.0).extend(text);
    }

    fn notice(&self, _: &str) {}
}

struct Debugged {
    session: Session,
    /// The address and size of the first buffer.
    output: (u64, usize),
    printed: Arc<Printed>,
}

impl Debugged {
    fn new(
        ptx: &str,
        (grid, block): ([u32; 3], [u32; 3]),
        buffers: &[&[u8]],
        value: Option<&[u8]>,
    ) -> Debugged {
        let (printed, settings) =
            (Arc::new(Printed::default()), Settings { purpose: Purpose::Debug, ..Settings::default() });
        let context = Context::new(&Device::new(&settings, printed.clone()).unwrap());
        let function = context.load(context.device().read(ptx.as_bytes()).unwrap()).unwrap().function_at(0);
        let upload = |bytes: &&[u8]| {
            let address = context.allocate(bytes.len().max(1) as u64, MemoryKind::Device).unwrap();
            context.write(context.default_stream(), address, bytes).map(|()| address).unwrap()
        };
        let addresses: Vec<u64> = buffers.iter().map(upload).collect();
        let by_value = value.map(|bytes| Argument::Value { bytes: bytes.into(), align: 16 });
        let params = function
            .pack(&addresses.iter().copied().map(Argument::Pointer).chain(by_value).collect::<Vec<_>>())
            .unwrap();
        let call = KernelCall { function, shape: LaunchShape::new(grid, block, 0), params };
        let target = Target { call, buffers: Vec::new(), findings: Vec::new(), timeout: None, replay: None };
        Debugged {
            session: Session::new(context, target, Arc::default()).unwrap(),
            output: (addresses[0], buffers[0].len()),
            printed,
        }
    }

    fn output(&self) -> Vec<u32> {
        let mut bytes = vec![0; self.output.1];
        assert!(self.session.replay.machine.launch.arena.read(self.output.0, &mut bytes));
        bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }

    fn state(&self) -> (State, Vec<u32>) {
        (self.session.replay.machine.save(), self.output())
    }

    /// Runs to the end with switches at random, and then visits earlier times in any order.
    fn wander(&mut self, random: &mut fastrand::Rng, stride: u64) {
        let (shape, mut seen) = (self.session.shape(), Vec::new());
        while self.session.replay.machine.end.is_none() {
            let warp = Warp {
                block: shape.grid.map(|size| random.u32(..size)),
                number: random.usize(..shape.warps_per_block()),
            };
            self.session.replay.prefer(warp);
            let time = self.session.replay.time();
            seen.push((time, self.state()));
            self.session.replay.seek(time + random.u64(1..stride + time / 2)).unwrap();
        }
        let end = (self.session.replay.time(), self.state());
        random.shuffle(&mut seen);
        for (time, state) in seen.into_iter().chain([end]) {
            self.session.replay.seek(time).unwrap();
            assert!(self.state() == state, "at time {time}");
        }
        assert_eq!(self.session.replay.machine.end, Some(Ok(())));
    }
}

fn generated(seed: u64) -> (Debugged, Vec<Option<u32>>) {
    let case = softwarp_kernelgen::generate(seed, None);
    let (zeros, (input, value)) = (vec![0; 4 * case.output().len()], case.inputs());
    (Debugged::new(&case.ptx(), case.shape(), &[&zeros, input], Some(value)), case.output().into())
}

#[test]
fn generated_kernels_have_the_same_state_whenever_a_time_comes_again() {
    for seed in 0..60 {
        let (mut debugged, expected) = generated(seed);
        debugged.wander(&mut fastrand::Rng::with_seed(seed), 50);
        let is_right = debugged
            .output()
            .into_iter()
            .zip(expected)
            .all(|(word, expected)| expected.is_none_or(|it| it == word));
        assert!(is_right, "seed {seed}");
    }
}

#[test]
fn each_step_back_undoes_one_step_forwards() {
    const ONE: Motion = Motion::Instruction { over: false };
    for seed in 100..130 {
        let (mut debugged, mut states) = (generated(seed).0, Vec::new());
        while states.len() < 40
            && debugged.session.focus.warp == Warp::default()
            && debugged.session.replay.machine.end.is_none()
        {
            states.push(debugged.state());
            debugged.session.go(ONE, false).unwrap();
        }
        debugged.session.focus = crate::thread::Thread::default();
        for state in states.into_iter().rev() {
            assert!(
                matches!(debugged.session.go(ONE, true), Ok(Stop::Step)) && debugged.state() == state,
                "seed {seed}"
            );
        }
    }
}

/// Blocks wait for the last to start, and then each takes and gives back heap blocks, reads the clock, and prints.
const RESTLESS: &str = r"
    .version 7.0
    .target sm_80
    .address_size 64
    .extern .func (.param .b64 r) malloc(.param .b64 size);
    .extern .func free(.param .b64 at);
    .extern .func (.param .b32 r) vprintf(.param .b64 format, .param .b64 values);
    .global .b8 dot[2] = {46, 0};
    .entry k(.param .u64 out) {
        .reg .b32 i, x, trips; .reg .b64 at, own, block, last; .reg .pred p;
        .param .b64 a, b, r; .param .b32 used;
        ld.param.u64 at, [out]; mov.u32 i, %ctaid.x; red.global.add.u32 [at], 1;
    wait:
        ld.volatile.global.u32 x, [at]; setp.lt.u32 p, x, 3; @p bra wait;
        mov.u32 trips, 0; mov.u64 last, 0;
    again:
        st.param.b64 [a], 40; call (r), malloc, (a); ld.param.b64 block, [r];
        st.param.b64 [a], last; call free, (a); mov.u64 last, block;
        mad.lo.u32 x, trips, 3, i; mad.wide.u32 own, x, 1024, at;
        st.global.u64 [own + 8], block; mov.u32 x, %clock; st.global.u32 [own + 16], x;
        cvta.global.u64 own, dot; st.param.b64 [a], own; st.param.b64 [b], 0; call (used), vprintf, (a, b);
        add.u32 trips, trips, 1; setp.lt.u32 p, trips, 50; @p bra again;
    }";

#[test]
fn the_heap_and_the_clock_repeat_and_printing_does_not_however_few_snapshots_fit() {
    for limit in [0, 100 << 10, MEMORY_LIMIT] {
        let mut debugged = Debugged::new(RESTLESS, ([3, 1, 1], [1, 1, 1]), &[&[0; 150 << 10]], None);
        debugged.session.replay.history.limit = limit;
        debugged.wander(&mut fastrand::Rng::with_seed(1), 200);
        let (count, bytes) = debugged.session.replay.snapshots();
        assert!(bytes <= limit && (count == 2) == (limit == 0), "{count} snapshots take {bytes} bytes");
        assert_eq!(*lock(&debugged.printed.0), [b'.'; 150]);
    }
}
