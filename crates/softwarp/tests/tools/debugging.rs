use crate::{HEADER, Ran, Scratch, assert_in_order, softwarp, with_input};

const SMOOTH: &str = "examples/smooth.ptx --grid 3 --block 64 f32x192 f32x192=iota 192";

/// Odd and even lanes part, and meet at a barrier. Thread 37 then spoils the result of thread 5.
const PARTING: &str = ".entry k(.param .u64 out) {
    .shared .u32 tile[64];
    .reg .u32 %t, %odd, %x, %at; .reg .u64 %p; .reg .pred %is; .reg .v2 .f32 %v;
    mov.u32 %t, %tid.x; and.b32 %odd, %t, 1; setp.eq.u32 %is, %odd, 0;
    @%is bra even;
    mul.lo.u32 %x, %t, 10;
    bra joined;
even:
    mov.u32 %x, 7;
joined:
    mov.u32 %at, tile; mad.lo.u32 %at, %t, 4, %at;
    st.shared.u32 [%at], %x;
    bar.sync 0;
    setp.eq.u32 %is, %t, 37;
    @%is mov.u32 %t, 5;
    ld.param.u64 %p, [out]; mad.wide.u32 %p, %t, 4, %p; mov.v2.f32 %v, {1.5, 2.5};
    st.global.u32 [%p], %x;
}";

fn debug(words: &str, script: &str) -> Ran {
    with_input(&format!("debug {words}"), script.replace("; ", "\n").as_bytes())
}

#[track_caller]
fn shows(words: &str, script: &str, pieces: &[&str]) {
    let ran = debug(words, script);
    assert_eq!(ran.status, 0, "{}{}", ran.out, ran.err);
    assert_in_order(&ran.out, pieces);
}

fn parting(scratch: &Scratch) -> String {
    format!("{} --grid 2 --block 64 u32x64", scratch.write("parting.ptx", format!("{HEADER}{PARTING}")))
}

#[test]
fn a_wrong_value_leads_back_to_its_instruction_and_thread_in_ptx() {
    let script = "run; print out[5]; last-write out[5]; last-write %t; print %t; last-write %x";
    let writer = "block (1,0,0), thread (37,0,0), warp 1, lane 5";
    let pieces = [
        "out[5] = 370",
        writer,
        "st.global.u32 [%p], %x",
        "@%is mov.u32 %t, 5",
        "%t = 37",
        writer,
        "mul.lo.u32 %x, %t, 10",
    ];
    shows(&parting(&Scratch::new()), script, &pieces);
}

#[test]
fn a_wrong_value_leads_back_through_a_recursion_in_a_cubin() {
    let scratch = Scratch::new();
    let cubin = scratch.path("calls.cubin");
    assert_eq!(softwarp(&format!("asm tests/kernels/sass/calls.sass -o {cubin}")).status, 0);
    let script = "run; last-write $arg0[4]; print R2.u64 - (long)$arg0; lw $R4; lw $R4; lw $R4; print $R4; backtrace; reverse-finish; bt; \
                  break *0x130 thread 4 if $R4 == 1; continue; backtrace; finish; backtrace";
    let pieces = [
        "$arg0[4] = 1031",
        "thread (4,0,0)",
        "=> 0x01d0  STG.E",
        "= 16",
        "IADD3 R4, R4, R5",
        "VIADD R4",
        "IMAD R4, R4, R9",
        "$R4 = 6",
        "#0  factorial at offset 0x1f0\n#1  factorials at offset 0x50\n(",
        "CALL.REL",
        "#0  factorials at offset 0x50\n(",
        "Breakpoint 1\n",
        "#3  factorial at offset 0x1a0\n#4  factorials",
        "#2  factorial at offset 0x1a0\n#3  factorials",
    ];
    shows(&format!("{cubin} --block 6 u32x6"), script, &pieces);
}

#[test]
fn lanes_are_active_diverged_or_waiting_and_any_warp_can_step() {
    let script = "break even; run; info cuda warps; lanes %odd; delete; cuda warp 1; next 9; info cuda warps; cuda block 1 lane 3; stepi; print %t; \
                  info cuda blocks; cuda block 0 thread 0; break joined; continue; continue; x/2 (@shared int *)0";
    let pieces = [
        "* warp 0  lanes 0,2,4,",
        "active",
        "mov.u32 %x, 7",
        "warp 0  lanes 1,3,5,",
        "diverged",
        "mul.lo.u32",
        "lane  0: 0 1 0 1",
        "[block (0,0,0), thread (32,0,0)",
        "info cuda warps",
        "warp 0  lanes 0-31",
        "* warp 1  lanes 0-31     active",
        "not started]",
        "%t = 35",
        "* block (1,0,0) is running\n  block (0,0,0) is running",
        "block (1,0,0), thread (32,0,0)",
        "shared 0x0: 0 0",
    ];
    let scratch = Scratch::new();
    shows(&parting(&scratch), script, &pieces);
    shows(
        &parting(&scratch),
        "break joined thread 32; run; info cuda warps",
        &["warp 0  lanes 0-31     waiting", "bar.sync 0"],
    );
}

#[test]
fn watchpoints_and_breakpoints_work_both_ways() {
    let script = "watch out[5] block 1; run; continue; reverse-continue; delete; break 15 thread 40; reverse-continue; reverse-continue; reverse-continue";
    let pieces = [
        "out[5] = 50 was written",
        "thread (5,0,0)",
        "out[5] = 370 was written",
        "thread (37,0,0)",
        "out[5] = 50 is about to be written",
        "[block (1,0,0), thread (40,0,0)",
        "[block (0,0,0), thread (40,0,0)",
        "At the start",
    ];
    shows(&parting(&Scratch::new()), script, &pieces);
}

#[test]
fn expressions_follow_c() {
    let cases = [
        ("1 + 2 * 3 << 1", "14"),
        ("-7 / 2", "-3"),
        ("7 % 4 == 3 && !0", "true"),
        ("(unsigned char)300", "44"),
        ("0xffffffff == -1", "true"),
        ("1 / 4.0", "0.25"),
        ("(int)2.9f", "2"),
        ("threadIdx.x + blockDim.x", "67"),
        ("%t % 2", "1"),
        ("$x", "30"),
        ("%v.y", "2.5"),
        ("%v.x.u32", "1069547520"),
        ("tile[2]@3", "{7, 30, 7}"),
        ("&tile[3] - tile", "3"),
        ("*(@shared u16 *)12", "30"),
        ("*(out + 2)", "0"),
        ("blockIdx", "{x = 0, y = 0, z = 0}"),
    ];
    let script: String = cases.iter().map(|(expression, _)| format!("; print {expression}")).collect();
    let pieces = cases.map(|(expression, value)| format!("\n{expression} = {value}\n"));
    shows(
        &parting(&Scratch::new()),
        &format!("break 20 thread 3; run{script}"),
        &pieces.each_ref().map(String::as_str),
    );
}

#[test]
fn source_variables_and_lines_come_from_dwarf() {
    let script = "break mean thread 5 block 2; run; next 2; info locals; print *window.middle@2; up; print i; finish; down";
    let ran = debug(SMOOTH, script);
    assert_in_order(
        &ran.out,
        &[
            "smooth.cu:7",
            "sum += window.middle[k]",
            "sum = 0.0\nk = -1",
            "{133.0, 134.0}",
            "smooth.cu:20",
            "i = 133",
        ],
    );
    assert!(
        ran.status == 2 && ran.err.contains("line 8: the thread is in no function that it could leave"),
        "{}",
        ran.err
    );
    let lines =
        ["smooth.cu:15", "smooth.cu:16", "smooth.cu:17", "smooth.cu:18", "smooth.cu:17", "smooth.cu:16"];
    shows(SMOOTH, "cuda thread 1; next; next; next; next; reverse-next; reverse-next", &lines);
}

#[test]
fn it_stops_at_a_fault_and_at_the_very_access_of_a_finding() {
    let fault = debug("examples/mistakes.ptx --kernel swap_pair i32x4", "run; reverse-stepi; continue");
    assert_in_order(
        &fault.out,
        &[
            "Fault: misaligned 8-byte read",
            "mistakes.cu:10",
            "ld.global",
            "reverse-stepi",
            "ld.global",
            "Fault: misaligned",
        ],
    );
    let scratch = Scratch::new();
    let looping = ".entry k(.param .u64 out) { .reg .u32 i; .reg .u64 p, at; .reg .pred more; ld.param.u64 p, [out]; mov.u32 i, 0;
        again: mad.wide.u32 at, i, 4, p; st.global.u32 [at], i; add.u32 i, i, 1; setp.lt.u32 more, i, 12; @more bra again; }";
    let finding = debug(
        &format!("{} --check memory u32x10", scratch.write("k.ptx", format!("{HEADER}{looping}"))),
        "run; print i",
    );
    assert_in_order(&finding.out, &["error[out-of-bounds]", "st.global.u32 [at], i", "i = 10"]);
    assert_eq!((fault.status, finding.status), (1, 1));
}

#[test]
fn an_endless_kernel_is_interrupted_at_the_time_out() {
    let scratch = Scratch::new();
    shows(
        &format!("{} --timeout 0.1", scratch.write("k.ptx", format!("{HEADER}.entry k() {{ L: bra L; }}"))),
        "run; rsi",
        &["Interrupted", "bra L", "bra L"],
    );
}

#[test]
fn a_script_may_be_saved_in_any_way_and_its_mistakes_are_named() {
    let scratch = Scratch::new();
    let saved = scratch.write("script", "\u{feff}# note\r\n\r\n\tprint\u{a0}n \r\nquit\r\nnonsense");
    assert_eq!(softwarp(&format!("debug {SMOOTH} -x {saved}")).out.lines().count(), 3);
    let deep = format!("print {}1", "(".repeat(10_000));
    let mistakes = [
        ("brake 3", "`brake` is no command"),
        ("break 999", "no code at `999`"),
        ("print nosuch", "nothing is named `nosuch`"),
        ("print 1 +", "found nothing"),
        ("print 1 / 0", "division by zero"),
        ("cuda thread 64", "there is no thread `64`"),
        ("x/4 0", "cannot read 4 bytes"),
        ("watch 3", "only memory"),
        ("delete 4", "no breakpoint 4"),
        ("cuda block 1; info registers", "block (1,0,0) has not started"),
        (&deep, "at most 256"),
    ];
    for (script, message) in mistakes {
        let ran = debug(SMOOTH, script);
        assert!(ran.status == 2 && ran.err.contains(message), "{script:.20}: {}", ran.err);
    }
}
