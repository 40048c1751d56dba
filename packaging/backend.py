"""Builds the wheel, as PEP 517 asks.

It holds no Python. The command goes to `bin`, and the libraries to `lib/softwarp` beside that, with the LLVM of the
Rust toolchain that built them. Common backends take one program or one extension module from Cargo, not these.
"""

import io
import json
import os
import platform
import shutil
import subprocess
import tarfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wheel.wheelfile import WheelFile  # type: ignore[import-untyped]

PACKAGES = [
    "softwarp",
    *(f"softwarp-lib{name}" for name in ("cuda", "cudart", "cudart12", "cublas", "cublaslt")),
]
LLVM_LICENCES = ["Apache-2.0.txt", "LLVM-exception.txt", "NCSA.txt"]
NOTICES = ("licen", "copying", "copyright", "notice", "unlicense")

VERSION = tomllib.loads(Path("Cargo.toml").read_text(encoding="utf-8"))["workspace"]["package"]["version"]
NAME = f"softwarp-{VERSION}"


def _output(*words: str) -> str:
    if not shutil.which(words[0]):
        raise SystemExit(
            f"building Softwarp needs `{words[0]}`; install Rust with rustup, or install a built wheel"
        )
    return subprocess.run(words, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def _metadata() -> str:
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    fields = {
        "Metadata-Version": "2.1",
        "Name": project["name"],
        "Version": VERSION,
        "Summary": project["description"],
        "License": "MIT OR Apache-2.0, with LLVM and Rust crates under their own licences",
        "Description-Content-Type": "text/markdown",
    }
    readme = Path(project["readme"]).read_text(encoding="utf-8")
    return "".join(f"{name}: {value}\n" for name, value in fields.items()) + "\n" + readme


def _build() -> Iterator[tuple[Path, str]]:
    """Each file, with its place in the wheel."""
    chosen = (f"--package={package}" for package in PACKAGES)
    messages = _output(
        "cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics", *chosen
    )
    built = [each for each in map(json.loads, messages.splitlines()) if each["reason"] == "compiler-artifact"]
    data, licences = f"{NAME}.data", f"{NAME}.dist-info/licenses"
    for artifact in built:
        if artifact["executable"]:
            yield Path(artifact["executable"]), f"{data}/scripts/softwarp"
        if "cdylib" in artifact["target"]["kind"]:
            library = next(Path(name) for name in artifact["filenames"] if name.endswith(".so"))
            yield library, f"{data}/data/lib/softwarp/{library.name}"
    crates = {
        Path(artifact["manifest_path"]).parent for artifact in built if "registry+" in artifact["package_id"]
    }
    for notice in sorted(path for crate in crates for path in crate.iterdir()):
        if notice.name.lower().startswith(NOTICES) and notice.is_file():
            yield notice, f"{licences}/{notice.parent.name}/{notice.name}"
    yield from ((path, f"{licences}/{path.name}") for path in sorted(Path().glob("LICENSE-*")))

    sysroot = Path(_output("rustc", "--print", "sysroot").strip())
    llvm = next(sysroot.glob("lib/libLLVM.so.*"), None)
    if not llvm:
        raise SystemExit(f"the Rust toolchain in {sysroot} has no LLVM to bundle; use one from rustup")
    yield llvm, f"{data}/data/lib/softwarp/libLLVM-softwarp.so"
    documents = sysroot / "share/doc/rust"
    yield from ((documents / "licenses" / name, f"{licences}/llvm/{name}") for name in LLVM_LICENCES)
    yield documents / "COPYRIGHT-library.html", f"{licences}/rust/COPYRIGHT-library.html"


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None
) -> str:
    libc, version = platform.libc_ver()
    if (platform.system(), platform.machine(), libc) != ("Linux", "x86_64", "glibc"):
        raise SystemExit(f"Softwarp runs on Linux on x86-64, with glibc; this is {platform.platform()}")
    tag = f"py3-none-manylinux_{version.replace('.', '_')}_x86_64"
    files, name = list(_build()), f"{NAME}-{tag}.whl"
    with WheelFile(os.path.join(wheel_directory, name), "w") as wheel:
        for path, place in files:
            wheel.write(str(path), place)
        wheel.writestr(f"{NAME}.dist-info/METADATA", _metadata())
        wheel.writestr(f"{NAME}.dist-info/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
    return name


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    name, metadata = f"{NAME}.tar.gz", _metadata().encode()
    with tarfile.open(os.path.join(sdist_directory, name), "w:gz") as archive:
        for path in _output("git", "ls-files", "-z").split("\0")[:-1]:
            archive.add(path, f"{NAME}/{path}")
        entry = tarfile.TarInfo(f"{NAME}/PKG-INFO")
        entry.size = len(metadata)
        archive.addfile(entry, io.BytesIO(metadata))
    return name
