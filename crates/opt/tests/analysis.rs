//! What the analysis must keep finding, or code stays right and becomes slow.

use softwarp_ir::ops::MemoryOp;
use softwarp_ir::{Body, DataLayout, FunctionId, Module, Op, link};
use softwarp_opt::{Analysis, Geometry, rewrite};

/// `code` starts with a pointer in %0, `tid.x` in %10 and a number in %11. Registers under 10 have 64 bits,
/// those under 20 have 32, and the rest are predicates.
fn analyse(block: [u32; 3], code: &str) -> (Body, Analysis) {
    let regs = ["b64 ".repeat(10), "b32 ".repeat(10), "b1 ".repeat(4)].concat();
    let text = format!(
        "module 80 independent\nfunction \"k\" entry\nregs {regs}\nblock0:
         %0 = load.param.b64.1.weak.block 0:b32\n%10 = read.thread_x\n%11 = load.param.b32.1.weak.block 8:b32\n{}",
        code.replace(';', "\n").replace("STORE", "store.global.b32.1.weak.block")
    );
    let module: Module = text.parse().unwrap();
    let kernel = link(&module, &DataLayout::new(&module), FunctionId(0)).unwrap();
    let geometry = Geometry::exact(block, false);
    let body = rewrite(&kernel, geometry);
    let analysis = Analysis::new(&kernel, &body, geometry);
    (body, analysis)
}

/// The classes of the address and the value of the last store.
fn stored(block: [u32; 3], code: &str) -> [String; 2] {
    let (body, analysis) = analyse(block, code);
    let store =
        body.insts().filter(|inst| matches!(inst.op, Op::Memory(MemoryOp::Store { .. }))).last().unwrap();
    [0, 1].map(|index| analysis.class(store.srcs[index]).to_string())
}

const INDEXED: &str =
    "%1 = extend.b32.b64.signed %12; %1 = shl.b64 %1 2:b32; %1 = add.b64 %0 %1; STORE %1 %13; exit";

#[test]
fn thread_indices_follow_the_block_shape() {
    let code = format!("%12 = copy.b32 %10; %13 = read.thread_y; {INDEXED}");
    assert_eq!(stored([96, 2, 1], &code), ["stride 4", "stride 0"]);
    assert_eq!(stored([16, 16, 1], &code), ["stride 4 per row", "stride 0 per row"]);
    assert_eq!(stored([5, 7, 1], &code), ["varying", "varying"]);
}

#[test]
fn an_index_may_wrap_unless_its_row_is_aligned() {
    let code = |factor| {
        format!("%12 = mul.b32 %11 {factor}:b32; %12 = add.b32 %12 %10; %13 = shr.b32 %12 5:b32; {INDEXED}")
    };
    assert_eq!(stored([256, 1, 1], &code(256)), ["stride 4", "stride 0"]);
    assert_eq!(stored([256, 1, 1], &code(100)), ["stride 4, may wrap", "varying"]);
}

#[test]
fn a_counter_varies_only_if_lanes_leave_its_loop_apart() {
    let code = |bound| {
        format!(
            "jump block1; block1:; %13 = add.b32 %13 1:b32; %20 = compare.lt.b32 %13 {bound}; branch %20 block1 block2; block2:; STORE %0 %13; exit"
        )
    };
    assert_eq!(stored([64, 1, 1], &code("%11"))[1], "stride 0");
    assert_eq!(stored([64, 1, 1], &code("%10"))[1], "varying");
}

#[test]
fn a_pointer_in_two_halves_keeps_its_stride_around_a_loop() {
    let code = "%1 = extend.b32.b64 %10; %1 = shl.b64 %1 2:b32; %1 = add.b64 %0 %1;
        %14 = truncate.b64.b32 %1; %15 = high.b32 %1; jump block1; block1:;
        %2 = pack.b32 %14 %15; STORE %2 %11;
        %21 = carry.b32 %14 512:b32 0:b1; %14 = add.b32 %14 512:b32; %16 = extend.b1.b32 %21; %15 = add.b32 %15 %16;
        %13 = add.b32 %13 1:b32; %20 = compare.lt.b32 %13 %11; branch %20 block1 block2; block2:; exit";
    assert_eq!(stored([64, 1, 1], code)[0], "stride 4");
}

#[test]
fn a_barrier_saves_only_what_changed_and_cannot_be_recomputed() {
    let code = "%1 = extend.b32.b64 %10; %1 = shl.b64 %1 2:b32; %1 = add.b64 %0 %1; %13 = load.global.b32.1.weak.block %1;
        barrier 0:b32 0:b32; barrier 0:b32 0:b32; STORE %1 %13; exit";
    let (body, analysis) = analyse([64, 1, 1], code);
    let parkings = body.blocks.ids().filter_map(|id| analysis.stop(id));
    let saved: Vec<_> = parkings
        .map(|(_, parking)| [parking.scalars.len(), parking.vectors.len(), parking.changed.len()])
        .collect();
    assert_eq!(saved, [[0, 1, 1], [0, 1, 0]]);
}

#[test]
fn halves_of_a_difference_and_of_a_product_are_rejoined() {
    let halves = "%1 = load.global.b64.1.weak.block %0; %14 = truncate.b64.b32 %1; %15 = high.b32 %1;
        %16 = truncate.b64.b32 %0; %17 = high.b32 %0;";
    let difference = "%12 = sub.b32 %14 %16; %18 = xor.b32 %16 0xffffffff:b32; %20 = carry.b32 %14 %18 1:b1;
        %13 = xor.b32 %17 0xffffffff:b32; %13 = add.b32 %13 %15; %18 = extend.b1.b32 %20; %13 = add.b32 %13 %18;";
    let product = "%2 = extend.b32.b64 %14; %3 = extend.b32.b64 %16; %2 = mul.b64 %2 %3; %12 = truncate.b64.b32 %2;
        %13 = high.b32 %2; %18 = mul.b32 %14 %17; %13 = add.b32 %13 %18; %18 = mul.b32 %15 %16; %13 = add.b32 %18 %13;";
    for (code, whole) in [(difference, "sub.b64"), (product, "mul.b64")] {
        let code =
            format!("{halves} {code} %4 = pack.b32 %12 %13; store.global.b64.1.weak.block %0 %4; exit");
        let (body, _) = analyse([32, 1, 1], &code);
        let computed = body.insts().filter(|inst| !matches!(inst.op, Op::Memory(_)));
        assert_eq!(computed.map(|inst| inst.op.to_string()).collect::<Vec<_>>(), [whole]);
    }
}
