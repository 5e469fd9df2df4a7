"""Installs packages of conda-forge in a folder, unless that has been done."""

import argparse
import asyncio
import os
from pathlib import Path

import rattler

CHANNELS = ["conda-forge"]


async def install(folder: Path, packages: list[str], *, headers: bool) -> None:
    if headers:
        # They are the same on every platform, and need nothing else.
        found = await rattler.Gateway().query(CHANNELS, ["linux-64"], packages, recursive=False)
        records = [record for source in found for record in source]
    else:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(CHANNELS, packages, virtual_packages=machine)
    if not records:
        raise SystemExit(f"conda-forge has none of {packages}")
    await rattler.install(records, folder, show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("packages", nargs="+")
    parser.add_argument("--headers", action="store_true", help="without their dependencies")
    arguments = parser.parse_args()
    record, wanted = arguments.folder / "installed.txt", "\n".join(arguments.packages)
    if not record.is_file() or record.read_text(encoding="utf-8") != wanted:
        asyncio.run(install(arguments.folder, arguments.packages, headers=arguments.headers))
        record.write_text(wanted, encoding="utf-8")
        # rattler's threads can crash an interpreter that shuts down around them.
        os._exit(0)


if __name__ == "__main__":
    main()
