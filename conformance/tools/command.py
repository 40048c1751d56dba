"""Runs `softwarp` and nvcc, which come from PATH."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def softwarp(*words, script="", status=0):
    done = subprocess.run(
        ["softwarp", *map(str, words)], input=script, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def nvcc(folder, name, text, *flags):
    """The path of what nvcc makes of a source with this name and text."""
    (folder / name).write_text(text)
    subprocess.run(["nvcc", *flags, name, "-o", "image"], cwd=folder, check=True)
    return folder / "image"
