"""A compiler pass that drops reference counting from helpers that only borrow their arrays.

Numba counts a reference to every array in every named tuple that a function touches. That is most
of the code that LLVM gets, and LLVM then works to remove it. A caller keeps its arguments alive,
so a helper that makes no array and returns none has nothing to count.
"""

from typing import Any

from numba.core import ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass

_VIEWABLE = (types.Array, types.BaseTuple, types.IteratorType, types.Pair)
_VIEWING = ("getattr", "getiter", "iternext", "pair_first", "pair_second", "exhaust_iter")
_INDEXING = ("getitem", "static_getitem")
_BORROWING_FUNCTIONS = (len, enumerate, zip)


@register_pass(mutates_CFG=False, analysis_only=False)
class SkipReferenceCounts(FunctionPass):  # type: ignore[misc]
    _name = "blunt_skip_reference_counts"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        if _TypedFunction(state).only_borrows():
            state.targetctx = state.targetctx.subtarget(enable_nrt=False)
            vars(state.targetctx).pop("nrt", None)  # so that an allocation would fail to compile
        return False  # the function's code has not changed


class _TypedFunction:
    """A function's typed code. Any statement that is not known to borrow is taken to allocate."""

    def __init__(self, state: Any) -> None:
        self._state = state
        self._types = state.typemap

    def only_borrows(self) -> bool:
        """Whether the function returns nothing that is counted, and allocates nothing."""
        if self._is_counted(self._state.return_type):
            return False
        counted = filter(self._is_counted, self._types.values())
        if not all(isinstance(kind, _VIEWABLE) for kind in counted):
            return False
        blocks = self._state.func_ir.blocks.values()
        return all(self._borrows(statement) for block in blocks for statement in block.body)

    def _borrows(self, statement: Any) -> bool:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            return self._counts_only(statement, statement.target)
        if not (isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Expr)):
            return True
        expression = statement.value
        if expression.op in _VIEWING:
            return True
        if expression.op in _INDEXING:  # an array as the index would make a copy
            return self._counts_only(expression, expression.value)
        if expression.op == "call":
            called = self._types[expression.func.name]
            if isinstance(called, types.Dispatcher):
                return not self._is_counted(self._types[statement.target.name])
            if isinstance(called, types.Function) and called.typing_key in _BORROWING_FUNCTIONS:
                return True
        return self._counts_only(statement, None)

    def _counts_only(self, code: Any, allowed: Any) -> bool:
        """Whether this code uses no reference-counted variable other than `allowed`."""
        others = (each for each in code.list_vars() if each is not allowed)
        return not any(self._is_counted(self._types[each.name]) for each in others)

    def _is_counted(self, kind: Any) -> bool:
        """Whether Numba counts references to values of this type."""
        return bool(self._state.targetctx.data_model_manager[kind].contains_nrt_meminfo())
