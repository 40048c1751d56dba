"""How time and memory grow with the grid, on a kernel that computes and keeps nothing. Needs `softwarp` on PATH."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

KERNEL = """
.version 7.0
.target sm_80
.address_size 64
.entry churn(.param .u64 out) {
    .reg .u32 x, trips; .reg .u64 at; .reg .pred more, found;
    mov.u32 x, %tid.x; mov.u32 trips, 0;
again:
    mad.lo.u32 x, x, x, 12345; add.u32 trips, trips, 1; setp.lt.u32 more, trips, 64; @more bra again;
    bar.sync 0;
    ld.param.u64 at, [out]; setp.eq.u32 found, x, 1; @found st.global.u32 [at], x;
}
"""


def measure(path, engine, blocks):
    """Seconds, and the peak of resident memory in MiB."""
    line = [
        "softwarp",
        "run",
        path,
        f"--engine={engine}",
        "--threads=1",
        f"--grid={blocks}",
        "--block=256",
        "u32x1",
    ]
    began = time.perf_counter()
    process = subprocess.Popen(line, stderr=subprocess.DEVNULL, env={**os.environ, "CUDA_CACHE_DISABLE": "1"})
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, line
    return time.perf_counter() - began, usage.ru_maxrss / 1024


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "churn.ptx"
    path.write_text(KERNEL)
    for engine, most in ("interpreter", 100_000), ("jit", 10_000_000):
        for blocks in 1, most // 10, most:
            seconds, memory = measure(path, engine, blocks)
            print(f"{engine:12}{blocks:>11,} blocks{seconds:8.2f} s{memory:8.1f} MiB")
