"""Spares Numba the work whose results a kernel never uses, which shortens a first run.

Left to itself, Numba builds each helper of a kernel as a program of its own, with wrappers for
Python and for C and with machine code, though the kernel takes only its LLVM code. It also builds a
helper again for each constant that it is called with. Numba has no options against this, so we
subclass its dispatcher.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import codegen, compiler, registry, typed_passes, types

from blunt._runtime.borrowing import SkipReferenceCounts
from blunt._runtime.kernel_cache import KernelCache


class Kernel(registry.CPUDispatcher):  # type: ignore[misc]
    """A compiled function as Python calls it. Other kernels get its `_Helper` instead."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        options = {"nopython": True, "no_cfunc_wrapper": True, **options}
        super().__init__(function, targetoptions=options)
        self._cache = KernelCache(self)
        self._helper = _Helper(function, targetoptions=options, pipeline_class=_HelperCompiler)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._helper)

    def compile(self, sig: Any) -> Any:
        with _without_garbage_collection():
            return super().compile(sig)

    def __reduce__(self) -> str:
        return str(self.py_func.__qualname__)  # pickled by name, as a function is


class _Helper(registry.CPUDispatcher):  # type: ignore[misc]
    """A compiled function as other kernels call it."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Treat a constant argument as any value of its type, so that one build serves all."""
        args = tuple(types.unliteral(arg) for arg in args)
        kws = {name: types.unliteral(arg) for name, arg in kws.items()}
        return super().get_call_template(args, kws)

    def add_overload(self, cres: Any) -> None:
        # Numba files a function under its entry point, which a helper does not have.
        self.overloads[tuple(cres.signature.args)] = cres
        self.targetctx.insert_user_function(cres.fndesc, cres.fndesc, [cres.library])

    def get_overload(self, sig: Any) -> Any:
        return self.overloads[tuple(sig)].fndesc


class _HelperCompiler(compiler.Compiler):  # type: ignore[misc]
    """Compiles a helper to LLVM code only, with no wrappers and no needless reference counts."""

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        self.state.flags.no_compile = True
        self.state.flags.no_cpython_wrapper = True
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)

    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(SkipReferenceCounts, typed_passes.NoPythonSupportedFeatureValidation)
        passes.finalize()
        return [passes]


class _HelperLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _finalize_final_module(self) -> None:
        """Stop short of machine code."""
        self._finalized = True


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the collector, which would walk the compiler's millions of objects again and again."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
