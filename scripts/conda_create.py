"""Creates a conda-forge prefix with py-rattler, for machines that have no conda tool.

Usage: conda_create.py PREFIX SPEC...
"""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


def strict_form(spec: str) -> str:
    """conda's "name=1.2=build" is "name 1.2.* build" to rattler's strict parser."""
    name, *rest = spec.split("=")
    if rest and rest[0] != "*":
        rest[0] += ".*"
    return " ".join([name, *rest])


async def create(prefix: str, specs: list[str]) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1], [strict_form(spec) for spec in sys.argv[2:]]))
    # rattler's worker threads can crash an interpreter that is shutting down.
    os._exit(0)
