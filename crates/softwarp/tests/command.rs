//! The command, as a user runs it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

const KERNELS: &str = r".version 8.0
.target sm_90a
.address_size 64
.const .u32 table[4];

// Copies its first 24 bytes to the buffer.
.entry echo(.param .align 8 .b8 fields[24], .param .u64 out) {
    .reg .u64 %out, %a, %b, %c;
    ld.param.u64 %out, [out];
    ld.param.u64 %a, [fields]; ld.param.u64 %b, [fields + 8]; ld.param.u64 %c, [fields + 16];
    st.u64 [%out], %a; st.u64 [%out + 8], %b; st.u64 [%out + 16], %c;
}

// Flips a buffer's lowest bit. The buffer is a struct's second field.
.entry _Z4flip4Span(.param .align 8 .b8 span[16]) {
    .reg .u64 %at;
    ld.param.u64 %at, [span + 8];
    red.xor.b32 [%at], 1;
}

.entry store(.param .u64 out, .param .b32 bits) {
    .reg .u64 %out; .reg .b32 %bits;
    ld.param.u64 %out, [out]; ld.param.b32 %bits, [bits];
    st.global.b32 [%out], %bits;
}

.entry hopper() {
    wgmma.fence.sync.aligned;
}
";

/// A folder to run in, with `saxpy.ptx` and `k.ptx`.
struct Folder(PathBuf);

impl Folder {
    fn new(name: &str) -> Self {
        let path =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("command-{name}-{}", std::process::id()));
        fs::create_dir_all(&path).unwrap();
        fs::write(path.join("saxpy.ptx"), include_str!("../../../examples/saxpy.ptx")).unwrap();
        fs::write(path.join("k.ptx"), KERNELS).unwrap();
        Self(path)
    }

    /// The exit status, standard output and standard error. Leading `NAME=VALUE` words set variables.
    fn run(&self, line: &str) -> (i32, String, String) {
        let words = shlex::split(line).unwrap();
        let (variables, words) = words.split_at(words.iter().take_while(|word| word.contains('=')).count());
        let mut command = Command::new(env!("CARGO_BIN_EXE_softwarp"));
        command.env_clear().envs(variables.iter().filter_map(|word| word.split_once('=')));
        let output = command.args(words).current_dir(&self.0).output().unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (output.status.code().unwrap(), out, errors)
    }

    fn prints(&self, line: &str) -> String {
        let (status, out, errors) = self.run(line);
        assert_eq!(status, 0, "{line}\n{errors}");
        out
    }

    fn refuses(&self, line: &str, words: &str) {
        let (status, out, errors) = self.run(line);
        assert!(status == 2 && out.is_empty() && errors.contains(words), "{line}\n{status}: {errors}");
    }

    /// Writes a version 1.0 `.npy` file.
    fn npy(&self, name: &str, dtype: &str, fortran: &str, shape: &str, data: &[u8]) {
        let header = format!("{{'descr': {dtype}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        let length = (header.len() as u16).to_le_bytes();
        fs::write(self.0.join(name), [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), data].concat())
            .unwrap();
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

#[test]
fn the_example_prints_the_buffer_that_changed_abridged() {
    let out = Folder::new("example")
        .prints("run saxpy.ptx --grid 4 --block 256 1000 2.0 f32x1000=iota f32x1000=0.5");
    assert_eq!(
        out,
        "argument 3 (f32x1000): 0.5 2.5 4.5 6.5 8.5 10.5 12.5 14.5 ... 1992.5 1994.5 1996.5 1998.5\n"
    );
}

#[test]
fn scalars_and_fills_have_their_values() {
    let folder = Folder::new("values");
    let cases = [
        ("i32x1 -7", "-7"),
        ("u32x1 -1", "4294967295"),
        ("f32x1 -1e-3", "-0.001"),
        ("f32x1 -.5", "-0.5"),
        ("i32x1 -0x10", "-16"),
        ("f32x1 f32:0x40490fdb", "3.1415927"),
        ("f32x1 f32:-inf", "-inf"),
        ("u32x1 ' u32: 0x10 '", "16"),
        ("i16x7=-1,2,3 0", "0 0 3 -1 2 3 -1"),
        ("f16x4=0.1,65504 0", "0.0 0.0 0.1 65500.0"),
        ("bf16x4=iota 0", "0.0 0.0 2.0 3.0"),
        ("f64x2=1e300 0", "9.999996607026703e299 1e300"),
    ];
    for (words, values) in cases {
        let out = folder.prints(&format!("run k.ptx {words} --kernel store"));
        assert_eq!(out.trim_end().split_once(": ").unwrap().1, values, "{words}");
    }
    let random = || folder.prints("run k.ptx --kernel store f32x30=random f32:0.5");
    let values: Vec<f32> = random().split_whitespace().skip(3).map(|word| word.parse().unwrap()).collect();
    assert!(values.iter().all(|value| (0.0..1.0).contains(value)) && values[1] != values[2]);
    assert_eq!(random(), random());
}

#[test]
fn a_struct_has_c_layout() {
    let folder = Folder::new("struct");
    let out = folder.prints("run k.ptx --kernel echo '{u8:1, {u16:2 u32:3} u16:4 u64:5}' u32x6");
    assert_eq!(out, "argument 1 (u32x6): 1 2 3 4 5 0\n");
    let out = folder.prints("run k.ptx --kernel _Z4flip4Span '{i32:4 u32x2=6}'");
    assert_eq!(out, "argument 0, buffer 0 (u32x2): 7 6\n");
}

#[test]
fn an_array_keeps_its_type_and_shape_through_a_file() {
    let folder = Folder::new("npy");
    folder.npy("a b.npy", "'<i2'", "False", "(2, 2)", &[9, 9, 9, 9, 3, 0, 0xfc, 0xff]);
    folder.prints("run k.ptx --kernel store 'a b.npy' 0x20001 --save 0=b.npy");
    let saved = npyz::NpyFile::new(fs::File::open(folder.0.join("b.npy")).unwrap()).unwrap();
    assert_eq!((saved.shape().to_vec(), saved.into_vec::<i16>().unwrap()), (vec![2, 2], vec![1, 2, 3, -4]));
    folder.npy("c.npy", "'<c8'", "False", "(1,)", &[0, 0, 0, 0, 0, 0, 0x80, 0x3f]);
    assert_eq!(folder.prints("run k.ptx --kernel store c.npy 2.5"), "argument 0 (f32x1x2): 2.5 1.0\n");
}

#[test]
fn a_kernel_gets_the_same_bytes_from_any_byte_order_and_memory_order() {
    let folder = Folder::new("npy-orders");
    let rows = [0, 0, 0, 0, 2, 0, 3, 0, 4, 0, 5, 0];
    let columns = [0, 0, 3, 0, 0, 0, 4, 0, 2, 0, 5, 0];
    let swapped = |bytes: [u8; 12]| std::array::from_fn(|index| bytes[index ^ 1]);
    let cases = [
        ("<", "False", rows),
        (">", "False", swapped(rows)),
        ("<", "True", columns),
        (">", "True", swapped(columns)),
    ];
    for (order, fortran, bytes) in cases {
        folder.npy("a.npy", &format!("'{order}u2'"), fortran, "(2, 3)", &bytes);
        assert_eq!(
            folder.prints("run k.ptx --kernel store a.npy 0x10009"),
            "argument 0 (u16x2x3): 9 1 2 3 4 5\n"
        );
    }
    folder.npy("a.npy", "[('a', '<u4'), ('b', '>u2', (2,))]", "False", "(1,)", &[0, 0, 0, 0, 1, 2, 3, 4]);
    assert!(folder.prints("run k.ptx --kernel store a.npy 1").ends_with(": 1 0 0 0 2 1 4 3\n"));
}

#[test]
fn a_cpp_kernel_s_own_types_are_shown_and_compared() {
    let folder = Folder::new("cpp-types");
    fs::write(folder.0.join("f.ptx"), KERNELS.replace("store", "_Z5storePfi")).unwrap();
    folder.refuses("run f.ptx --kernel store f32x1", "declared as store(float*, int)");
    let notes = |buffer| folder.run(&format!("run f.ptx --kernel store {buffer} 1")).2;
    assert!(notes("f64x1").contains("argument 0 holds f64, but the kernel takes `float*`"));
    assert_eq!(["f32x1", "u8x4"].map(notes), ["", ""]);
}

#[test]
fn an_array_that_would_be_misread_is_refused() {
    let folder = Folder::new("bad-npy");
    let deep = format!("{}{}", "(".repeat(4000), ")".repeat(4000));
    let cases = [
        ("'|O'", "False", "(1,)", "objects"),
        ("'<u4'", "False", "(3,)", "cut short"),
        ("'<u4'", "False", "(4294967296, 4294967296, 4)", "a.npy"),
        ("'<u4'", "False", &deep, "a.npy"),
    ];
    for (dtype, fortran, shape, words) in cases {
        folder.npy("a.npy", dtype, fortran, shape, &[0; 8]);
        folder.refuses("run k.ptx --kernel store a.npy 1", words);
    }
}

#[test]
fn mistakes_get_status_2_and_their_cause() {
    let folder = Folder::new("mistakes");
    fs::write(folder.0.join("k.cu"), "__global__ void k() {}").unwrap();
    let cases = [
        ("run absent.ptx", "cannot read absent.ptx"),
        ("run k.cu", "nvcc -ptx"),
        ("run k.ptx", "choose one with --kernel"),
        ("run k.ptx --kernel flip4", "did you mean flip?"),
        ("run k.ptx --kernel echo 1 u32x6", "a struct of 24 bytes"),
        ("run k.ptx --kernel echo {u64:1 u64:2 u64:3} u32x6", "quotes"),
        ("run k.ptx --kernel echo '{u64:1 2}' u32x6", "`2` needs a type"),
        ("run k.ptx --kernel echo '{u64:1}' u32x6", "has 8 bytes, but parameter `fields` has 24"),
        ("run saxpy.ptx 1", "saxpy(u32 n, f32 a, u64 x, u64 y)"),
        ("run saxpy.ptx 1.5 2 f32x1 f32x1", "argument 0: `1.5` is not a whole number"),
        ("run saxpy.ptx 4294967296 2 f32x1 f32x1", "does not fit in u32"),
        ("run saxpy.ptx 1 1e39 f32x1 f32x1", "does not fit in f32"),
        ("run saxpy.ptx 1 i32:2 f32x1 f32x1", "parameter `a` is f32"),
        ("run saxpy.ptx f32x1 2 f32x1 f32x1", "is a buffer"),
        ("run saxpy.ptx 1 2 s32x1 f32x1", "`s32` is no type"),
        ("run saxpy.ptx 1 2 f32x1=1,2 f32x1", "too many"),
        ("run saxpy.ptx 1 2 f32x1=ones f32x1", "iota"),
        ("run saxpy.ptx 1 2 f32x99999999999999 f32x1", "cannot allocate"),
        ("run saxpy.ptx 1 2 data.csv f32x1", "cannot tell what `data.csv` is"),
        ("run saxpy.ptx 1 2 f32x1 f32x1 --save 1=a.npy", "not a buffer"),
        ("run saxpy.ptx 1 2 f32x1 f32x1 --save 3=no/a.npy", "cannot write no/a.npy"),
        ("run saxpy.ptx 1 2 f32x1 f32x1 --block 64,32", "2048 threads"),
        ("run saxpy.ptx 1 2 f32x1 f32x1 --grid 4x4", "16,16"),
        ("run saxpy.ptx 1 2 f32x1 f32x1 --blocks 4", "--block"),
        ("run saxpy.ptx 1 2 f32x1 f32x1 --threads 0", "--threads is `0`"),
        ("run saxpy.ptx 1 2 f32x1 f32x1 --cpu abacus", "abacus"),
        ("run saxpy.ptx 1 2 f32x1 f32x1 --llvm k.cu", "k.cu"),
        ("SOFTWARP_ENGINE=fast run saxpy.ptx 1 2 f32x1 f32x1", "SOFTWARP_ENGINE is `fast`"),
    ];
    cases.into_iter().for_each(|(line, words)| folder.refuses(line, words));
    folder
        .prints("SOFTWARP_ENGINE=fast SOFTWARP_THREADS= run saxpy.ptx 1 2 f32x1 f32x1 --engine interpreter");
}

#[test]
fn a_fault_quotes_its_line() {
    let (status, _, errors) = Folder::new("fault").run("run k.ptx --kernel store 16 1");
    let expected = "\
error[fault]: out-of-bounds 4-byte write to global address 0x10
  --> k.ptx:24:5
   |
24 |     st.global.b32 [%out], %bits;
   |     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
   |
   = note: in kernel `store`, block (0,0,0), thread (0,0,0)
";
    assert_eq!((status, errors.as_str()), (1, expected));
}

#[test]
fn json_holds_results_and_errors() {
    let folder = Folder::new("json");
    let report = |line| serde_json::from_str::<serde_json::Value>(&folder.run(line).1).unwrap();
    let buffer =
        json!({"argument": 0, "member": null, "type": "f32", "shape": [3], "values": ["NaN", 1.5, "inf"]});
    assert_eq!(
        report("run k.ptx --kernel store --json f32x3=0,1.5,inf f32:nan"),
        json!({"version": 1, "kernel": "store", "output": "", "buffers": [buffer]})
    );
    let error = json!({
        "kind": "fault", "message": "out-of-bounds 4-byte write to global address 0x10", "file": "k.ptx",
        "line": 24, "kernel": "store", "block": [0, 0, 0], "thread": [0, 0, 0], "address": 16,
    });
    assert_eq!(
        report("run k.ptx --kernel store --json 16 1"),
        json!({"version": 1, "output": "", "error": error})
    );
}

#[test]
fn an_unsupported_kernel_is_listed_and_gets_status_3() {
    let folder = Folder::new("inspect");
    let out = folder.prints("inspect k.ptx");
    let lines = [
        "k.ptx: PTX for sm_90, with 4 kernels",
        "  parameter 0   b8[24] fields",
        "  unsupported   wgmma.fence.sync.aligned, on line 28",
        "const variable table: 16 bytes",
    ];
    assert!(lines.iter().all(|line| out.lines().any(|found| found == *line)), "{out}");
    let (status, _, errors) = folder.run("run k.ptx --kernel hopper");
    assert!(status == 3 && errors.contains("k.ptx:28"), "{errors}");
}

#[test]
fn machine_code_can_be_edited_and_run() {
    let folder = Folder::new("asm");
    let write = |name, text: &str| fs::write(folder.0.join(name), text).unwrap();
    write("first.sass", include_str!("../../../tests/kernels/sass/calls.sass"));
    folder.prints("asm first.sass -o first.cubin");
    assert!(folder.prints("inspect first.cubin").contains("a cubin for sm_90, with 1 kernel"));
    assert!(folder.prints("disasm first.cubin").contains("Function : factorials"));

    let text = folder.prints("disasm --lossless first.cubin");
    write("edited.sass", &text.replace("VIADD R4, R4, 0x3e8", "VIADD R4, R4, 0x64"));
    folder.prints("asm edited.sass -o edited.cubin");
    assert!(folder.prints("run edited.cubin --block 3 u32x3").ends_with(": 108 8 109\n"));

    write("unknown.sass", &text.replace("VIADD", "VIADX"));
    folder.refuses("asm unknown.sass -o none.cubin", "no instruction `VIADX` is known for sm_90");
    folder.refuses("asm saxpy.ptx -o none.cubin", "this is PTX");
    folder.refuses("asm first.cubin -o none.cubin", "not text");
    folder.refuses("disasm saxpy.ptx", "not a cubin");
    assert!(!folder.0.join("none.cubin").exists());

    write("word.sass", "code for sm_86\nFunction : k\nNOP ;\n.instruction 0x7fff\nEXIT ;\n");
    folder.prints("asm word.sass -o word.cubin");
    let (status, out, errors) = folder.run("disasm word.cubin");
    assert!(status == 3 && out.contains("EXIT") && errors.contains("opcode 0xfff"), "{status}: {errors}");
}
