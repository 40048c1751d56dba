"""Captures and profiles of a whole program."""

import json
import os
import sys
from pathlib import Path

import pytest

from command import ROOT, softwarp

# Three launches that go well, one in a child process, and then a fault.
PROGRAM = f"""
import os, subprocess, sys
sys.path.insert(0, {str(ROOT / "conformance")!r})
import numpy as np
from driver import CudaError, Device
device = Device()
module, x = device.load(open({str(ROOT / "examples/mistakes.ptx")!r}, "rb").read()), device.upload(np.ones(64, np.float32))
if sys.argv[1:]:
    module.launch("_Z7reversePi", 1, 64, x)
    os._exit(0)
for _ in range(3):
    module.launch("_Z5scalePfi", 1, 32, x, np.int32(63))
subprocess.run([sys.executable, __file__, "child"])
try:
    module.launch("_Z5scalePfi", 1, 32, np.uint64(x.address + 1), np.int32(63))
except CudaError:
    pass
"""


@pytest.fixture
def program(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    return "--", sys.executable, tmp_path / "program.py"


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ([], ["reverse-1", "scale-1", "scale-4"]),
        (["--capture-kernel=sc*", "--capture-launch=2-3"], ["scale-2", "scale-3"]),
        (["--capture-launch=fault", "--check"], ["scale-4"]),
    ],
)
def test_chosen_launches_are_captured(program, tmp_path, flags, names):
    softwarp("exec", "--capture", tmp_path / "kept", *flags, *program, status=int("--check" in flags))
    assert sorted(path.stem for path in (tmp_path / "kept").iterdir()) == names
    if "scale-3" in names:
        (buffer,) = json.loads(softwarp("run", tmp_path / "kept/scale-3.capture", "--json").stdout)["buffers"]
        assert bytes(buffer["values"][:4]).hex() == "00000041", "1.0 has doubled three times"
    else:
        assert "misaligned" in softwarp("run", tmp_path / "kept/scale-4.capture", status=1).stderr


def test_all_processes_are_profiled_however_they_end(program, tmp_path):
    done = softwarp("exec", "--profile", f"--json={tmp_path}/all.json", *program)
    kernels = json.loads((tmp_path / "all.json").read_text())["kernels"]
    assert {kernel["kernel"]: kernel["launches"] for kernel in kernels} == {"scale": 4, "reverse": 1}
    assert "kernel `scale`: 4 launches" in done.stderr


def test_the_lattice_boltzmann_sample_wastes_sectors_by_its_stride():
    sample = Path(os.environ["SOFTWARP_TEST_DATA"], "samples/lattice_boltzmann_ptx14.txt")
    words = (
        sample,
        "--kernel=_Z9propagateP7t_speedPKS_",
        "--grid=1875",
        "--block=32",
        "f32x540000",
        "f32x540000=iota",
    )
    assert (
        "540000 sectors where 67500 would do: lanes have a 36-byte stride"
        in softwarp("profile", *words).stdout
    )
    metrics = json.loads(softwarp("profile", *words, "--json").stdout)["kernels"][0]["metrics"]
    assert metrics["l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"] == 1875 * 9 * 32
