"""Fails if a crate that we depend on is under no licence that lets us ship it with only a notice."""

import json
import re
import subprocess
import sys

ALLOWED = {
    "MIT",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "0BSD",
    "ISC",
    "Zlib",
    "Unlicense",
    "Unicode-3.0",
}


def allows(expression: str) -> bool:
    """Takes SPDX's syntax, and the slash that older crates have for OR. An exception only grants more."""
    expression = re.sub(r" WITH [\w.-]+", "", expression).replace("/", " OR ")
    while inner := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(inner[0], "MIT" if allows(inner[1]) else "other")
    return any(
        {part.strip() for part in choice.split(" AND ")} <= ALLOWED for choice in expression.split(" OR ")
    )


words = ["cargo", "metadata", "--locked", "--format-version=1", "--filter-platform=x86_64-unknown-linux-gnu"]
packages = json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)["packages"]
refused = [f"{each['name']}: {each['license']}" for each in packages if not allows(each["license"] or "")]
print(f"{len(packages)} crates, of which {len(refused)} are refused", *refused, sep="\n")
sys.exit(bool(refused))
