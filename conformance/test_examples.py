"""The five examples, with our kernels and with the samples. They and `softwarp` come from one release build."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from external import data

SAMPLES = {
    "flow": "lattice_boltzmann_ptx14.txt",
    "tour": "two_opt_ptx87.txt",
    "bakery": "bakery_lock_ptx10.txt",
    "remainder": "mod64_sm37.txt",
    "vector": "vector_add_sm86.txt",
}


@pytest.mark.parametrize("kernel", ["ours", "sample"])
@pytest.mark.parametrize("name", SAMPLES)
def test_an_example_passes(name, kernel, tmp_path):
    command = Path(shutil.which("softwarp"))
    script = Path(__file__).resolve().parents[1] / "examples" / name / "run"
    program = script if script.exists() else command.parent / "examples" / name
    sample = [data(f"samples/{SAMPLES[name]}").resolve()] if kernel == "sample" else []
    variables = {**os.environ, "SOFTWARP": str(command)}
    done = subprocess.run(
        [program, *sample], cwd=tmp_path, env=variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[-1].startswith("PASS")
