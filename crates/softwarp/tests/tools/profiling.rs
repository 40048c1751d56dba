//! The expected counts are worked out from the CUDA programming guide: a request takes each 32-byte sector that it
//! touches once, and a bank gives one word at a time to any number of lanes.

use serde_json::{Value, json};

use crate::{HEADER, Scratch, softwarp};

const LOAD_SECTORS: &str = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum";
const STORE_SECTORS: &str = "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum";
const IDEAL: &str = "memory_l2_theoretical_sectors_global_ideal";
const INSTRUCTIONS: &str = "smsp__inst_executed.sum";

/// The same on both engines.
fn profile(words: &str) -> Value {
    let [one, other] = ["interpreter", "jit"].map(|engine| {
        let ran = softwarp(&format!("profile {words} --json --engine {engine}"));
        assert_eq!(ran.status, 0, "{}", ran.err);
        serde_json::from_str::<Value>(&ran.out).unwrap()["kernels"][0].take()
    });
    assert_eq!(one["metrics"], other["metrics"]);
    one
}

fn of_body(body: &str, words: &str) -> Value {
    let kernel = format!(
        "{HEADER}.entry k(.param .u64 data) {{ .reg .b32 t, a, b, c, d; .reg .b64 p; .reg .f64 w; .reg .pred is; .shared .align 16 .b8 tile[4096];
         mov.u32 t, %tid.x; ld.param.u64 p, [data];\n{body} }}"
    );
    let scratch = Scratch::new();
    profile(&format!("{} {words} u32x8192", scratch.write("k.ptx", kernel)))
}

fn counts<const N: usize>(kernel: &Value, names: [&str; N]) -> [u64; N] {
    names.map(|name| kernel["metrics"][name].as_u64().unwrap_or(0))
}

fn first_hint(kernel: &Value) -> &str {
    kernel["lines"][0]["hints"][0].as_str().unwrap()
}

#[test]
fn sectors_of_contiguous_strided_misaligned_and_broadcast_loads() {
    let cases = [
        (4, 0, [4, 4], "nothing is wasted"),
        (8, 0, [8, 4], "8-byte stride"),
        (128, 0, [32, 4], "128-byte stride"),
        (4, 4, [5, 4], "starts 4 bytes into a sector"),
        (4, 32, [4, 4], "nothing is wasted"),
        (0, 0, [1, 1], "nothing is wasted"),
    ];
    for (stride, offset, sectors, hint) in cases {
        let kernel = of_body(
            &format!("mad.wide.u32 p, t, {stride}, p;\nld.global.u32 a, [p + {offset}];"),
            "--grid 5 --block 64",
        );
        assert_eq!(
            counts(&kernel, [LOAD_SECTORS, IDEAL]),
            sectors.map(|each| 10 * each),
            "{stride}, {offset}"
        );
        assert_eq!(
            counts(&kernel, ["l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum", "global_bytes"]),
            [10, 1280]
        );
        assert!(first_hint(&kernel).contains(hint), "{}", first_hint(&kernel));
    }
    let wide = of_body("mad.wide.u32 p, t, 16, p; ld.v4.u32 {a, b, c, d}, [p];", "--block 32");
    assert_eq!(counts(&wide, [LOAD_SECTORS, IDEAL]), [16, 16]);
}

#[test]
fn a_transpose_has_wasted_sectors_or_conflicts_until_it_is_padded() {
    let names = [
        LOAD_SECTORS,
        STORE_SECTORS,
        "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
        "shared_bank_conflicts",
    ];
    for (name, per_warp) in
        [("naive", [4, 32, 0, 0]), ("tiled<32>", [4, 4, 31, 31]), ("tiled<33>", [4, 4, 0, 0])]
    {
        let kernel = profile(&format!(
            "examples/transpose.ptx --kernel {name} --grid 2,2 --block 32,32 f32x4096 f32x4096=iota 64"
        ));
        assert_eq!(counts(&kernel, names), per_warp.map(|each| 128 * each), "{name}");
    }
}

#[test]
fn instructions_lanes_and_branches_are_those_of_the_code_as_written() {
    let body = "setp.lt.u32 is, t, 8; @is bra few; add.f32 a, a, a; @is mul.f32 a, a, a; bra done; few: fma.rn.f64 w, w, w, w; sin.approx.f32 a, a; done: ret;";
    let kernel = of_body(body, "--block 64");
    // Both warps run 4 instructions, then 3 and the last. Only the first has the 8 lanes that run the other 2.
    let lanes = 4 * 64 + 3 * 56 + 2 * 8 + 64;
    assert_eq!(
        counts(&kernel, [INSTRUCTIONS, "smsp__thread_inst_executed.sum", "branches", "divergent_branches"]),
        [18, lanes, 6, 1]
    );
    assert_eq!(
        counts(&kernel, ["flop_count_sp", "flop_count_dp", "instructions_fp32", "instructions_control"]),
        [56, 16, 5, 6]
    );
}

#[test]
fn machine_code_counts_its_own_instructions() {
    let kernel = profile("tests/kernels/sass/calls.sass --block 1 u32x1");
    assert_eq!(counts(&kernel, [INSTRUCTIONS, STORE_SECTORS]), [23, 1]);
}

#[test]
fn atomics_contend_and_products_count() {
    let kernel =
        of_body("and.b32 a, t, 3; mad.wide.u32 p, a, 4, p;\nred.global.add.u32 [p], 1;", "--block 64");
    assert_eq!(counts(&kernel, ["atomic_updates", "atomic_updates_contended"]), [64, 56]);
    assert!(
        first_hint(&of_body("\natom.global.add.u32 a, [p], 1;", "--grid 40"))
            .contains("all 40 atomic updates go to one address")
    );
    let product = of_body(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {a, b, c, d}, {t, t, t, t}, {t, t}, {a, b, c, d};",
        "--block 32",
    );
    assert_eq!(counts(&product, ["flop_count_tensor", "instructions_tensor"]), [2 * 16 * 8 * 16, 1]);
}

#[test]
fn occupancy_names_its_limit() {
    let occupancy = |words| of_body("", words)["occupancy"].take();
    let limits = ["--block 32", "--block 256", "--block 256 --shared 40000"]
        .map(|words| json!([occupancy(words)["warps"], occupancy(words)["limited_by"]]));
    assert_eq!(limits, [json!([16, ["blocks"]]), json!([48, ["warps"]]), json!([16, ["shared_mem"]])]);
}
