"""The only module that drives LLVM: IR to an object file, and an object file to addresses."""

import os
import threading
from collections.abc import Iterable
from typing import Any

import llvmlite.binding as llvm

from brisknet.backends.native.codegen.targets import Target

LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked while another thread is inside LLVM would inherit locks that nobody frees.
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )


def require_executable_memory() -> None:
    """Raises OSError where a security policy forbids running generated code."""
    with LOCK:
        llvm.check_jit_execution()


def _machine(target: Target, triple: str | None) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple or llvm.get_process_triple()).create_target_machine(
        cpu=target.cpu,
        features=",".join(f"+{feature}" for feature in target.features),
        opt=2,
        jit=True,
    )


def _optimised(source: str, machine: Any) -> Any:
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The kernels arrive vectorised and unrolled; doing either again only costs compile time.
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module


def compile_object(source: str, target: Target) -> bytes:
    with LOCK:
        machine = _machine(target, None)
        return bytes(machine.emit_object(_optimised(source, machine)))


def compile_assembly(source: str, target: Target, triple: str) -> str:
    """Assembly for any system, for inspection."""
    with LOCK:
        machine = _machine(target, triple)
        return str(machine.emit_assembly(_optimised(source, machine)))


def load_object(code: bytes, target: Target, names: Iterable[str]) -> dict[str, int]:
    """The functions' addresses. They stay valid until the process ends."""
    with LOCK:
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(target, None))
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        addresses = {name: int(engine.get_function_address(name)) for name in names}
        # Never unload: a helper thread may still be leaving this code at interpreter exit.
        engine.detach()
    missing = [name for name, address in addresses.items() if not address]
    if missing:
        raise RuntimeError(f"The compiled kernels lack {', '.join(missing)}.")
    return addresses
