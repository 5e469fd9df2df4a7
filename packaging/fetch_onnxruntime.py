"""Puts ONNX Runtime's headers under a folder. Its wheels lack them, and conda-forge has them."""

import asyncio
import os
import sys
from pathlib import Path

import rattler

# The oldest release that the provider works with. The headers are the same on every platform.
PACKAGE = "onnxruntime-cpp ==1.24.2 *_cpu"


async def fetch(folder: Path) -> None:
    found = await rattler.Gateway().query(["conda-forge"], ["linux-64"], [PACKAGE], recursive=False)
    if not found[0]:
        sys.exit(f"conda-forge has no {PACKAGE}; give Meson -Donnxruntime=FOLDER_OF_HEADERS")
    await rattler.install(found[0][:1], folder, show_progress=False)


if __name__ == "__main__":
    if not Path(sys.argv[1], "include/onnxruntime/core/session/onnxruntime_c_api.h").is_file():
        asyncio.run(fetch(Path(sys.argv[1])))
        # rattler's threads can crash an interpreter that shuts down around them.
        os._exit(0)
