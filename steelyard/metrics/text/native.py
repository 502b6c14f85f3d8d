"""Calls the kernels as machine code, which numba compiles once and a cache folder keeps.

numba's own cache needs numba, whose import and set-up cost each worker more than scoring a
hundred thousand rows. The kernels use nothing of its runtime, so llvmlite alone can load them.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import threading
import uuid
from collections.abc import Callable
from importlib import import_module, resources
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT = 1
"""Of a cached file: the SHA-256 of an object file, and then that file."""
DIGEST_BYTES = 32
ENTRY = "steelyard_kernel"

Argument = int | NDArray[Any]

_loading = threading.Lock()


def call(kernel: str, *arguments: Argument) -> None:
    """Run a function of `kernels`, without the GIL. It gets each array as a bare pointer."""
    types = tuple(a.dtype.name if isinstance(a, np.ndarray) else "int" for a in arguments)
    with _loading:
        function, _ = _load(kernel, types)
    function(*map(_word, arguments))


def _word(argument: Argument) -> int:
    if not isinstance(argument, np.ndarray):
        return int(argument)
    if not argument.flags.c_contiguous:
        raise ValueError("A kernel's arrays must be contiguous.")
    return argument.ctypes.data


@functools.cache
def _load(kernel: str, types: tuple[str, ...]) -> tuple[Callable[..., None], object]:
    """The function, and the engine that owns its memory."""
    import llvmlite
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    features = llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=3, jit=True)

    source = resources.files(__package__).joinpath("kernels.py").read_bytes()
    key = repr((FORMAT, source, types, llvmlite.__version__, triple, cpu, features))
    name = f"{kernel}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
    code = _read(name)
    if code is None:
        code = machine.emit_object(_compile(kernel, types))
        _write(name, code)

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    words = (ctypes.c_int64 if kind == "int" else ctypes.c_void_p for kind in types)
    return ctypes.CFUNCTYPE(None, *words)(engine.get_function_address(ENTRY)), engine


def _compile(kernel: str, types: tuple[str, ...]) -> Any:
    import numba
    from llvmlite import binding as llvm

    parameters = [
        numba.int64 if kind == "int" else numba.types.CPointer(getattr(numba, kind))
        for kind in types
    ]
    python = getattr(import_module(f"{__package__}.kernels"), kernel)
    compiled = numba.cfunc(numba.void(*parameters), error_model="numpy")(python)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = ENTRY
    return module


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "steelyard", "kernels")


def _read(name: str) -> bytes | None:
    try:
        stored = (_folder() / name).read_bytes()
    except (OSError, RuntimeError):  # The second is for a user without a home.
        return None
    digest, code = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == digest else None


def _write(name: str, code: bytes) -> None:
    # With nowhere to write, each process compiles for itself.
    with contextlib.suppress(OSError, RuntimeError):
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = _folder() / f"{name}.{uuid.uuid4().hex}"
        draft.write_bytes(hashlib.sha256(code).digest() + code)
        draft.replace(_folder() / name)
