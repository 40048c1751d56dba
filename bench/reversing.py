"""Times the debugger's steps back after 100 million warp instructions. Needs `softwarp` on PATH."""

import subprocess
import tempfile
import time
from pathlib import Path

KERNEL = """
.version 7.0
.target sm_80
.address_size 64
.entry churn(.param .u64 out, .param .u32 n) {
    .reg .u32 i, t, x, trips; .reg .u64 at; .reg .pred more;
    mov.u32 i, %ctaid.x; mov.u32 t, %tid.x; mad.lo.u32 i, i, 256, t;
    ld.param.u64 at, [out]; mad.wide.u32 at, i, 4, at; ld.param.u32 trips, [n];
again:
    ld.global.u32 x, [at]; mad.lo.u32 x, x, 3, trips; st.global.u32 [at], x; bar.sync 0;
    sub.u32 trips, trips, 1; setp.ne.u32 more, trips, 0; @more bra again;
}
"""


def command(debugger, line):
    """Its seconds, and the state of the history after it."""
    began = time.perf_counter()
    print(line, "info history", sep="\n", file=debugger.stdin, flush=True)
    history = next(answer for answer in debugger.stdout if "so far" in answer)
    return time.perf_counter() - began, history.strip()


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "churn.ptx"
    path.write_text(KERNEL)
    # One long block, and then many that write twice the memory that snapshots may take.
    for blocks, trips in (1, 1_800_000), (500_000, 3):
        words = [
            "softwarp",
            "debug",
            path,
            f"--grid={blocks}",
            "--block=256",
            f"u32x{blocks * 256}",
            str(trips),
        ]
        with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as debugger:
            seconds, history = command(debugger, "continue")
            slowest = max(command(debugger, "reverse-stepi")[0] for _ in range(10))
        print(
            f"{blocks} blocks: {seconds:.1f} s forwards, and {slowest:.3f} s for the slowest of ten steps back\n  {history}"
        )
