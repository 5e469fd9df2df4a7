"""Tabulates fusile's estimates of time beside those that NVIDIA and Arm give for their chips."""

import argparse
from pathlib import Path
from typing import NamedTuple

from plans import compile_case


class Nvdla(NamedTuple):
    channels: int
    filters: int
    buffer_kib: int
    dram_gb: float
    engines: tuple[int, int, int]
    frames: float


# Buffers, bandwidths and frames a second are from the NVDLA Primer's table, at 1 GHz. The shapes of
# the arrays and the engines' rates are those of spec/defs in NVDLA's hardware: nv_large,
# nv_medium_1024_full, nv_medium_512, nv_small_256_full and nv_small. There are none for 128 and 32
# multipliers, which get nv_small's engines and twice and half its channels.
NVDLA = [
    Nvdla(64, 32, 512, 20, (16, 4, 8), 269),
    Nvdla(32, 32, 256, 15, (8, 2, 4), 153),
    Nvdla(32, 16, 256, 10, (4, 1, 2), 93),
    Nvdla(32, 8, 256, 5, (2, 1, 1), 46),
    Nvdla(16, 8, 256, 2, (1, 1, 1), 20),
    Nvdla(8, 8, 128, 1, (1, 1, 1), 7.3),
    Nvdla(4, 8, 128, 0.5, (1, 1, 1), 3.6),
]
# Total cycles from Vela 5.2.0, with --accelerator-config ethos-u65-256 --system-config
# Ethos_U65_High_End --memory-mode Dedicated_Sram --arena-cache-size 393216.
VELA = {"MobileNetV1": 4_468_109, "MobileNetV2": 4_945_104}


def nvdla_flags(chip: Nvdla) -> list[str]:
    traits = {
        "rates.multiply_adds": chip.channels * chip.filters,
        "rates.dram_bytes": chip.dram_gb,
        "matrix_block.k": chip.channels,
        "matrix_block.n": chip.filters,
        "l1_size": f"{chip.buffer_kib}KiB",
    } | {f"engines.{at}.elements_per_cycle": rate for at, rate in enumerate(chip.engines)}
    return ["--target", "nvdla", *(f"--trait={name}={value}" for name, value in traits.items())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fusile", type=Path, required=True)
    for name in ("resnet50", "mobilenet_v1", "mobilenet_v2"):
        parser.add_argument(name, type=Path, help="the network in int8, as an ONNX test case")
    given = parser.parse_args()

    def row(chip: str, case: Path, flags: list[str], theirs: float) -> None:
        flags = [*flags, "--inputs", str(case / "test_data_set_0")]
        ours = 1e9 / compile_case(given.fusile, case, flags)["estimated_cycles"]
        print(f"| {chip} | {theirs:.3g} | {ours:.3g} | {ours / theirs - 1:+.0%} |")

    print("| Chip | Its maker | fusile | Difference |\n| --- | --: | --: | --: |")
    for chip in NVDLA:
        name = f"NVDLA, {chip.channels * chip.filters:,} MACs, {chip.buffer_kib} KiB"
        row(f"{name}, {chip.dram_gb} GB/s", given.resnet50, nvdla_flags(chip), chip.frames)
    cases = (given.mobilenet_v1, given.mobilenet_v2)
    for (name, cycles), case in zip(VELA.items(), cases, strict=True):
        row(f"`ethos-u65`, {name}", case, ["--target", "ethos-u65"], 1e9 / cycles)


if __name__ == "__main__":
    main()
