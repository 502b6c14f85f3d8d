"""Runs the kernels as machine code, which numba compiles once and a cache folder keeps.

numba's own cache needs numba, whose import and set-up cost each worker more than scoring a
hundred thousand rows. The kernels use nothing of its runtime, so llvmlite alone can load them.
"""

import ctypes
import functools
import hashlib
import inspect
import threading
from collections.abc import Callable
from importlib import resources
from typing import Any, TypeVar, get_args

from steelyard.metrics.text import code_cache

Step = TypeVar("Step", bound=Callable[..., Any])

_kernels: list[Callable[..., None]] = []
_inlined: list[Callable[..., Any]] = []
_loading = threading.Lock()


def kernel(python: Callable[..., None]) -> Callable[..., None]:
    """Makes a function of integers and arrays run as machine code, without the GIL."""
    _kernels.append(python)

    @functools.wraps(python)
    def call(*arguments: Any) -> None:
        with _loading:
            address = _engine().get_function_address(python.__name__)
        types = _item_types(python)
        words = [_word(given, item) for given, item in zip(arguments, types, strict=True)]
        ctypes.CFUNCTYPE(None, *map(type, words))(address)(*words)

    return call


def inlined(step: Step) -> Step:
    """Lets kernels call a function."""
    _inlined.append(step)
    return step


def is_compiled() -> bool:
    """Whether an earlier process left the machine code, which then loads in a moment."""
    return code_cache.holds(_name())


@functools.cache
def _item_types(python: Callable[..., None]) -> list[str | None]:
    """For each parameter, the type of its array's items, or None for an integer."""
    hints = (parameter.annotation for parameter in inspect.signature(python).parameters.values())
    return [None if hint is int else get_args(hint)[1] for hint in hints]


def _word(given: Any, item_type: str | None) -> ctypes.c_int64 | ctypes.c_void_p:
    if item_type is None:
        return ctypes.c_int64(given)
    if given.dtype != item_type or not given.flags.c_contiguous:
        raise TypeError(f"The kernel takes a contiguous array of {item_type}.")
    return ctypes.c_void_p(given.ctypes.data)


def _processor() -> tuple[str, str, str]:
    from llvmlite import binding as llvm

    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


@functools.cache
def _name() -> str:
    """Of the machine code: it changes with anything that the code depends on."""
    import llvmlite

    package = resources.files(__package__)
    files = [package / "native.py", *(package / "kernels").iterdir()]
    sources = sorted(file.read_bytes() for file in files if file.name.endswith(".py"))
    key = repr((sources, llvmlite.__version__, _processor()))
    return hashlib.sha256(key.encode()).hexdigest()[:32]


@functools.cache
def _engine() -> Any:
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = _processor()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=3, jit=True)
    code = code_cache.fetch(_name(), lambda: machine.emit_object(_compile(machine)))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def _compile(machine: Any) -> Any:
    """One LLVM module with an entry for each kernel, under the kernel's name."""
    import numba
    from llvmlite import binding as llvm
    from numba.extending import register_jitable

    for step in _inlined:
        register_jitable(forceinline=True)(step)
    module = llvm.parse_assembly("")
    for python in _kernels:
        parameters = [
            numba.types.CPointer(getattr(numba, item)) if item else numba.int64
            for item in _item_types(python)
        ]
        compiled = numba.cfunc(numba.void(*parameters), error_model="numpy")(python)
        part = llvm.parse_assembly(compiled.inspect_llvm())
        part.get_function(compiled.native_name).name = python.__name__
        module.link_in(part)
    _cut_from_runtime(module, machine)
    return module


def _cut_from_runtime(module: Any, machine: Any) -> None:
    """Drop the entries' handling of exceptions, which is never reached and calls into numba."""
    from llvmlite import binding as llvm

    entries = [python.__name__ for python in _kernels]
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in entries:
            value.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.PipelineTuningOptions(speed_level=2))
    builder.getModulePassManager().run(module, builder)
    # Code with one unresolved name would load without a word, and crash when it ran.
    outside = [function.name for function in module.functions if function.is_declaration]
    if needed := [name for name in outside if not name.startswith("llvm.")]:
        raise RuntimeError(f"The text kernels must stand alone, but they call {needed}.")
