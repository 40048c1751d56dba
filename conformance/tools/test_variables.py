"""Source variables in what nvcc builds with -G."""

import pytest

from command import nvcc, softwarp

SOURCE = """struct Pair { int a; float b[2]; };
__device__ int counter = 5; __constant__ float table[4] = {1, 2, 3, 4};
__device__ __noinline__ float twice(float x, int depth) {
    float y = x * 2;
    return depth ? twice(y, depth - 1) : y;
}
extern "C" __global__ void k(float *out, const float *in, int n) {
    __shared__ float first[3], tile[32];
    int i = threadIdx.x;
    Pair p = {i, {1.5f, table[i & 3]}};
    tile[i] = in[i]; if (i < 3) first[i] = 0;
    __syncthreads();
    double sum = 0;
    for (int j = 0; j < n; j++)
        sum += tile[j] * p.b[j & 1];
    out[i] = twice(sum, 1) + counter + first[0] * 0;
}
"""

SESSION = [
    ("break 15 thread 6 if j == 2", "Breakpoint 1 in k at "),
    ("run", "thread (6,0,0)"),
    ("print p", "p = {a = 6, b = {1.5, 3.0}}"),
    ("print sum + table[1] + counter + tile[30] + in[n]", "= 43.0"),
    ("lanes i", "lane 24: 24 25 26 27 28 29 30 31"),
    ("break twice if depth == 0 && threadIdx.x == 6", "Breakpoint 2 in twice"),
    ("continue", "k.cu:4"),
    ("info args", "x = 12.0\ndepth = 0"),
    ("frame 2", "k.cu:16"),
    ("print p.b", "p.b = {1.5, 3.0}"),
    ("continue", "The kernel has ended"),
    ("last-write out[6]", "out[6] = 29.0 was written"),
    ("last-write tile[9]", "thread (9,0,0)"),
]


@pytest.mark.parametrize(
    "form", ["-ptx -arch=compute_80", *(f"-cubin -arch=sm_{sm}" for sm in (75, 86, 90, 120))]
)
def test_variables_calls_and_last_writers(tmp_path, form):
    image, script = (
        nvcc(tmp_path, "k.cu", SOURCE, "-G", *form.split()),
        "\n".join(line for line, _ in SESSION),
    )
    answers = softwarp("debug", image, "--block=32", "f32x32", "f32x32=iota", 3, script=script).stdout.split(
        "(softwarp) "
    )
    for answer, (line, expected) in zip(answers[1:], SESSION, strict=True):
        assert expected in answer.removeprefix(line)
