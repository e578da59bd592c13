"""The instruction sets that we generate code for, and the numbers tuned for each."""

import functools
import os
from dataclasses import dataclass, replace

import llvmlite.binding as llvm

PAGE_BYTES = 4096


@dataclass(frozen=True)
class Target:
    """`tile_rows[v - 1]` is the height of the register tile that is v vectors wide.

    A panel of the product is `panel_vectors` wide, so that some 50 of its rows fit the L1 cache.
    Up to `widest_panel` vectors stay in one panel, with fewer rows. The sums of two rows
    fit the registers up to `widest_two_rows` vectors.
    `cpu` only guides instruction scheduling; `features` decide which instructions are used.
    """

    name: str
    architecture: str
    cpu: str
    features: tuple[str, ...]
    vector_bytes: int
    registers: int
    tile_rows: tuple[int, ...]
    panel_vectors: int
    widest_panel: int
    widest_two_rows: int


_AVX2 = ("avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "popcnt", "prfchw")
_AVX512 = (*_AVX2, "avx512f", "avx512dq", "avx512bw", "avx512vl")
BFLOAT16_FEATURE = "avx512bf16"

# Best first.
TARGETS = {
    target.name: target
    for target in (
        Target("avx512", "x86_64", "x86-64-v4", _AVX512, 64, 32, (8, 8, 8, 6), 8, 14, 14),
        Target("avx2", "x86_64", "x86-64-v3", _AVX2, 32, 16, (8, 6, 4), 12, 14, 6),
        Target("neon", "aarch64", "generic", ("neon",), 16, 32, (8, 8, 8, 6), 12, 12, 12),
    )
}


@functools.cache
def runnable_targets() -> tuple[Target, ...]:
    architecture = llvm.get_process_triple().split("-")[0].replace("arm64", "aarch64")
    candidates = [target for target in TARGETS.values() if target.architecture == architecture]
    if architecture != "x86_64":
        # Every 64-bit Arm CPU has NEON, and LLVM cannot list features on all of their systems.
        return tuple(candidates)
    # The few CPUs with AVX2 that do not list PREFETCHW run it as a no-op.
    present = {**llvm.get_host_cpu_features(), "prfchw": True}
    return tuple(each for each in candidates if all(map(present.get, each.features)))


def host_target() -> Target | None:
    """The best target of this CPU, or the one that BRISKNET_TARGET names."""
    runnable = runnable_targets()
    name = os.environ.get("BRISKNET_TARGET")
    if not name:
        return runnable[0] if runnable else None
    if TARGETS.get(name) not in runnable:
        names = ", ".join(target.name for target in runnable) or "none"
        raise ValueError(f"BRISKNET_TARGET is {name!r}, but this CPU runs: {names}.")
    return TARGETS[name]


@functools.cache
def with_bfloat16(target: Target) -> Target | None:
    """The target with dot products of bfloat16, if this CPU has those."""
    has_them = target.name == "avx512" and llvm.get_host_cpu_features().get(BFLOAT16_FEATURE)
    return replace(target, features=(*target.features, BFLOAT16_FEATURE)) if has_them else None
