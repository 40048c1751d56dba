"""Launches, faults, time-outs and new contexts from eight threads, for as long as asked.

    LIBCUDA=/path/to/libcuda.so.1 python soak.py SECONDS

It fails on a wrong result or error code, or if the last quarter needs more memory than the second.
"""

import collections
import concurrent.futures
import os
import resource
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from driver import CudaError, Device

THREADS, TIMEOUT, SLACK = 8, 2, 1.1
ILLEGAL_ADDRESS, TIMED_OUT, MISALIGNED, TRAPPED = 700, 702, 716, 719

# SALT differs between loads, so that kernels keep being linked and compiled.
PTX = """
.version 7.0
.target sm_80
.address_size 64
.entry sum(.param .u64 total, .param .u64 values) {
    .shared .u32 part;
    .reg .u32 t, i, x; .reg .u64 at; .reg .pred first;
    mov.u32 t, %tid.x; mov.u32 i, %ctaid.x; mov.u32 x, %ntid.x; mad.lo.u32 i, i, x, t; setp.eq.u32 first, t, 0;
    @first st.shared.u32 [part], 0;
    bar.sync 0;
    ld.param.u64 at, [values]; mad.wide.u32 at, i, 4, at; ld.global.u32 x, [at];
    xor.b32 x, x, SALT; red.shared.add.u32 [part], x;
    bar.sync 0;
    ld.param.u64 at, [total]; ld.shared.u32 x, [part];
    @first red.global.add.u32 [at], x;
}
.entry locked(.param .u64 words) {
    .reg .u32 x; .reg .u64 at; .reg .pred busy;
    ld.param.u64 at, [words];
again:
    atom.acquire.gpu.global.cas.b32 x, [at], 0, 1; setp.ne.u32 busy, x, 0; @busy bra again;
    ld.global.u32 x, [at + 4]; add.u32 x, x, 1; st.global.u32 [at + 4], x;
    st.release.gpu.global.u32 [at], 0;
}
.entry store(.param .u64 to) { .reg .u64 at; ld.param.u64 at, [to]; st.global.u32 [at], 1; }
.entry give_up() { trap; }
"""


def launch_well(device, module, salt, rng):
    grid, block = int(rng.integers(1, 1500)), int(rng.choice([1, 33, 64, 256]))
    values = rng.integers(0, 2**32, grid * block, dtype=np.uint32)
    buffers = [device.zeros(1, np.uint32), device.upload(values), device.zeros(2, np.uint32)]
    module.launch("sum", grid, block, *buffers[:2], wait=False)
    module.launch("locked", grid % 20 + 1, 2, buffers[2])
    assert buffers[0].read()[0] == (values ^ np.uint32(salt)).sum(dtype=np.uint32)
    assert buffers[2].read().tolist() == [0, 2 * (grid % 20 + 1)]
    for buffer in buffers:
        buffer.free()


def launch_badly(device, module, rng):
    """Gives the error, which must be the right one and must stay."""
    held = device.upload(np.ones(2, np.uint32))
    choices = [
        (ILLEGAL_ADDRESS, "store", [np.uint64(8)]),
        (MISALIGNED, "store", [np.uint64(held.address + 1)]),
        (TRAPPED, "give_up", []),
        (TIMED_OUT, "locked", [held]),
    ]
    expected, kernel, args = choices[rng.choice(4, p=[0.33, 0.33, 0.33, 0.01])]
    for attempt in (lambda: module.launch(kernel, 4, 64, *args), device.synchronize):
        try:
            attempt()
        except CudaError as error:
            assert error.code == expected, error
        else:
            raise AssertionError(f"{kernel} did not fail")
    return f"error {expected}"


def work(seed, until):
    rng, done = np.random.default_rng(seed), collections.Counter()
    while time.monotonic() < until:
        device, salt = Device(), int(rng.integers(2**32))
        module = device.load(PTX.replace("SALT", str(salt)).encode())
        for _ in range(rng.integers(1, 20)):
            launch_well(device, module, salt, rng)
            done["launches"] += 2
            time.sleep(rng.random() / 10)
        done["contexts"] += 1
        if rng.random() < 0.5:
            done[launch_badly(device, module, rng)] += 1
        device.close()
    return done


def main():
    os.environ.update(SOFTWARP_TIMEOUT=str(TIMEOUT), CUDA_CACHE_DISABLE="1")
    seconds, sizes = float(sys.argv[1]), []
    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        threads = [pool.submit(work, seed, time.monotonic() + seconds) for seed in range(THREADS)]
        while concurrent.futures.wait(threads, seconds / 400).not_done:
            sizes.append(
                int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20
            )
        print(dict(sum((thread.result() for thread in threads), collections.Counter())))
    quarters = [statistics.median(part) for part in np.array_split(sizes, 4)]
    print("MiB resident, by quarter:", *(f"{size:.0f}" for size in quarters))
    assert quarters[3] <= SLACK * quarters[1], "memory grows"


if __name__ == "__main__":
    main()
