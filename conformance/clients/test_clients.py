"""Real CUDA clients, unchanged. Each compares its own results with the CPU's."""

import shutil
import subprocess

import numpy as np
import pytest

from harness import HERE, cargo, doctor, nvcc, passes, python, run, toolkit


@pytest.mark.parametrize("runtime", [13, 12])
def test_runtime_tour(runtime):
    passes(nvcc(HERE / "runtime_tour.cu", runtime=runtime))


def test_thrust_cub():
    passes(nvcc(HERE / "thrust_cub.cu"))


def test_cublas():
    """The program's RPATH leads to NVIDIA's libraries, as PyTorch's does."""
    root = next(python("cublas").parents[1].glob("lib/python3*/site-packages/nvidia/cu13"))
    linking = f"-L{root}/lib", "-l:libcublas.so.13", "-l:libcublasLt.so.13", f"-Xlinker=-rpath={root}/lib"
    passes(nvcc(HERE / "cublas_checks.cu", "-arch=sm_86", f"-I{root}/include", *linking))


def test_a_static_runtime_gets_advice_beforehand_and_when_it_runs():
    program = nvcc(HERE / "runtime_tour.cu", linking="static")
    for output in doctor(program).stdout, run(program).stderr:
        assert f"{program} links NVIDIA's runtime statically" in output
        assert "-cudart shared" in output and "CMAKE_CUDA_RUNTIME_LIBRARY=Shared" in output
    assert doctor(program).returncode == 3


def test_the_doctor_knows_whether_the_code_suits_the_gpu():
    program = nvcc(HERE / "runtime_tour.cu")
    assert doctor(program).returncode == 0
    assert "problem  an sm_70 GPU does not load" in doctor(program, "--device=sm_70").stdout


def test_cudarc():
    passes(cargo(HERE / "cudarc"), LD_LIBRARY_PATH=str(toolkit() / "lib"))


def test_tinygrad():
    passes(python("tinygrad"), HERE / "tinygrad_client.py", DEV="CUDA:PTX")


def test_cuda_core():
    passes(python("numba"), HERE / "cuda_core_client.py")


def test_numba():
    passes(python("numba"), HERE / "numba_client.py")


def test_triton():
    passes(python("triton"), HERE / "triton_client.py")


def test_a_launch_of_triton_replays_to_the_same_bytes_with_no_python(tmp_path):
    product = tmp_path / "product.npy"
    chosen = {"SOFTWARP_CAPTURE": str(tmp_path), "SOFTWARP_CAPTURE_KERNEL": "multiply"}
    passes(python("triton"), HERE / "triton_client.py", KEEP_PRODUCT=str(product), **chosen)
    (capture,) = tmp_path.glob("*.capture")
    for engine in "interpreter", "jit":
        words = [shutil.which("softwarp"), "run", capture, f"--engine={engine}", "--save=2=again.npy"]
        subprocess.run(words, cwd=tmp_path, env={"CUDA_CACHE_DISABLE": "1"}, check=True)
        assert np.load(tmp_path / "again.npy").tobytes() == np.load(product).tobytes()


@pytest.mark.parametrize("script", ["client", "training", "operators"])
def test_torch(script):
    passes(python("torch"), HERE / f"torch_{script}.py", timeout=3600)
