"""How many float32 multiply-adds a second this machine can do, on all of its threads."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from brisknet.backends.native.codegen import compiler
from brisknet.backends.native.codegen.kernel import Int, Reals, kernel, render
from brisknet.backends.native.codegen.targets import host_target
from brisknet.backends.native.codegen.values import FLOAT32
from brisknet.backends.native.library import NativeFunction
from brisknet.threads import available_threads

CHAINS, TURNS = 12, 5_000_000


@kernel
def spin(k, values: Reals, turns: Int):
    sums, factor = [k.variable(values.load(i * k.lanes)) for i in range(CHAINS)], values.load()
    with k.loop(turns):
        for total in sums:
            total.set(k.multiply_add(factor, factor, total.get()))
    for i, total in enumerate(sums):
        values.store(i * k.lanes, total.get())


def multiply_adds_per_second():
    target, threads = host_target(), available_threads()
    code = compiler.compile_object(render([spin], target, FLOAT32), target)
    function = NativeFunction(compiler.load_object(code, target, [spin.name])[spin.name])
    lanes = target.vector_bytes // 4

    def rate(_):
        values, times = np.zeros(CHAINS * lanes, np.float32), []
        for _ in range(40):
            start = time.perf_counter()
            function(np.array([values.ctypes.data, TURNS]).tobytes())
            times.append(time.perf_counter() - start)
        return CHAINS * TURNS * lanes / min(times)

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(rate, range(threads)))
