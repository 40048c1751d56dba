"""The JIT finds integer division in machine code, and only where the code is exactly that."""

import itertools
import re

import numpy as np
import pytest

from command import nvcc, softwarp

SOURCE = """extern "C" __global__ void k(TYPE *out, const TYPE *a, const TYPE *b) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = a[i] OPERATOR b[i];
}
"""
TYPES = {"uint32": "unsigned", "int32": "int", "uint64": "unsigned long long", "int64": "long long"}

# Each drops a carry, or changes a test, a sign, a rounding or a constant.
MISTAKES = [
    (r"(\.X .*), P\d, (!PT|P\d)", r"\1, !PT, \2"),
    (r"(IMAD\.X .*), P\d", r"\1, !PT"),
    (r"ISETP\.GE\.U(32|64)", r"ISETP.GT.U\1"),
    (r"ISETP\.GE\.U32", "ISETP.GE"),
    (r"IMAD\.(HI|WIDE)\.U32", r"IMAD.\1"),
    (r"(I2F.*)\.RP", r"\1.RM"),
    (r"ffffffe\b", "fffffff"),
    (r"(IADD3.*), 0x1,", r"\1, 0x2,"),
    (r"~R", "R"),
    (r"(SEL .*), (P\d)", r"\1, !\2"),
]


def operands(dtype):
    """Edge values in all pairs, and divisors of every length with dividends beside their multiples."""
    bits, rng = 8 * np.dtype(dtype).itemsize, np.random.default_rng(1)
    edges = {(1 << power) + step for power in (0, 1, 24, 31, 32, bits - 1, bits) for step in (-2, -1, 0, 1)}
    pairs = list(itertools.product(edges, edges))
    while len(pairs) < 8192:
        a, b = (int.from_bytes(rng.bytes(bits // 8), "little") for _ in range(2))
        b = b >> int(rng.integers(bits)) or 1
        pairs += [(a, b), (a - a % b, b), (a - a % b - 1, b), (a, -b)]
    columns = zip(*pairs[:8192], strict=True)
    return [np.array([x % (1 << bits) for x in column], f"uint{bits}").view(dtype) for column in columns]


def build(folder, sm, dtype, operator):
    a, b = operands(dtype)
    np.save(folder / "a.npy", a)
    np.save(folder / "b.npy", b)
    source = SOURCE.replace("TYPE", TYPES[dtype]).replace("OPERATOR", operator)
    return nvcc(folder, "k.cu", source, "-cubin", f"-arch=sm_{sm}"), a, b


def run(image, engine, *flags):
    a, b, out = (image.parent / f"{name}.npy" for name in ("a", "b", "out"))
    shape = ["--grid", 32, "--block", 256]
    softwarp("run", image, "--engine", engine, *flags, *shape, "--save", f"0={out}", a, a, b)
    return np.load(out)


def exact(a, b, operator):
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return quotient if operator == "/" else a - quotient * b


@pytest.mark.parametrize("operator", "/%")
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("sm", [75, 86, 90, 100, 120])
def test_a_division_is_found_and_gives_the_same_bits(tmp_path, sm, dtype, operator):
    image, a, b = build(tmp_path, sm, dtype, operator)
    compiled = run(image, "jit", "--dump", tmp_path / "stages")
    assert np.array_equal(compiled, run(image, "interpreter"))
    for x, y, result in zip(a.tolist(), b.tolist(), compiled.tolist(), strict=True):
        assert y == 0 or (result - exact(x, y, operator)) % (1 << 8 * a.itemsize) == 0, (x, y)
    stages = "".join(path.read_text() for path in (tmp_path / "stages").glob("*.ir"))
    assert f"{'div' if operator == '/' else 'rem'}.b{8 * a.itemsize} " in stages
    assert "int_to_float" not in stages


@pytest.mark.parametrize(("sm", "operator"), [(86, "/"), (86, "%"), (120, "/")])
def test_a_routine_with_one_mistake_runs_as_it_is_written(tmp_path, sm, operator):
    image, _, _ = build(tmp_path, sm, "uint64", operator)
    right, listing, wrong = run(image, "interpreter"), softwarp("disasm", image).stdout, 0
    for pattern, replacement in MISTAKES:
        for found in re.finditer(pattern, listing):
            image.write_text(listing[: found.start()] + found.expand(replacement) + listing[found.end() :])
            plain = run(image, "interpreter")
            assert np.array_equal(run(image, "jit"), plain), found
            wrong += not np.array_equal(plain, right)
    assert wrong > 20
