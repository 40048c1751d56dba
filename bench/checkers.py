#!/usr/bin/env python3
"""Times the kernels on $LIBCUDA with checkers on, over their time compiled and unchecked, on one core."""

import argparse
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from cases import CASES
from contenders import Cuda


def measure(image, name, checks):
    """The fastest launch in seconds, the bytes of its buffers, and how much the process grew meanwhile."""
    os.environ.update(SOFTWARP_CHECK=checks, SOFTWARP_ENGINE="jit", SOFTWARP_THREADS="1")
    case, gpu = CASES[name](np.random.default_rng(0)), Cuda()
    gpu.load(image)
    arrays = [np.zeros_like(case.answer), *case.args]
    args = [arg if np.isscalar(arg) else gpu.upload(arg) for arg in arrays]
    launch, times, before = gpu.bind(name, case.grid, case.block, args), [], resident()
    while len(times) < 2 or sum(times) < 0.3:
        began = time.perf_counter()
        launch()
        times.append(time.perf_counter() - began)
    return min(times), sum(arg.nbytes for arg in arrays), resident() - before


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=[name for name in CASES if name != "empty"])
    parser.add_argument("--sass", action="store_true", help="give $LIBCUDA an sm_86 cubin in place of PTX")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        image = Cuda.compile("kernels.cu", Path(folder), options.sass)
    print(f"{'':18}{'unchecked':>12}{'memory':>9}{'all':>9}   shadows over buffers")
    ratios = []
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in options.kernels:
            runs = [pool.apply(measure, (image, name, checks)) for checks in ("", "memory", "all")]
            (plain, *_), (memory, *_), (everything, size, growth) = runs
            ratios.append((memory / plain, everything / plain))
            cells = "".join(f"{ratio:8.1f}x" for ratio in ratios[-1])
            print(f"{name:18}{plain * 1e3:9.2f} ms{cells}{growth / size:8.1f}x", flush=True)
    means = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
    print(f"{'geometric mean':30}" + "".join(f"{mean:8.1f}x" for mean in means))


if __name__ == "__main__":
    main()
