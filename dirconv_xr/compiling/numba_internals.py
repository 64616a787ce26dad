"""All that the package uses of numba's and llvmlite's private interfaces."""

import contextlib
import itertools
import os
import pickle
import secrets
from collections.abc import Iterator
from typing import Any

import llvmlite
from llvmlite import ir
from numba.core import (
    bytecode,
    caching,
    cgutils,
    codegen,
    compiler,
    config,
    imputils,
    registry,
    serialize,
    sigutils,
)

_SETTINGS = ("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "BOUNDSCHECK", "USING_SVML")


def _number_symbols_apart() -> None:
    """Make the names in this process's machine code differ from those of every other process.

    numba tells functions of one name apart by a count that starts from 1 in each process. Code
    that two processes wrote could then be linked to the wrong one of them.
    """
    bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(62))


_number_symbols_apart()
if os.name == "posix":
    os.register_at_fork(after_in_child=_number_symbols_apart)


def _target(context: Any) -> str:
    """Name the processor, and the compiler with its settings."""
    settings = [getattr(config, name) for name in _SETTINGS]
    return f"{context.codegen().magic_tuple()} {llvmlite.__version__} {settings}"


def _types(signature: Any) -> tuple[Any, ...]:
    """Turn any of numba's forms of a signature into a tuple, in which the cache finds records."""
    arguments, result = sigutils.normalize_signature(signature)
    return *arguments, result


class _Adapter(caching.NullCache):
    def __init__(self, cache: Any) -> None:
        self.cache = cache

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        code = self.cache.read(_types(signature), _target(context))
        return code and compiler.CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # Those are addresses in this process.
            target = _target(result.target_context)
            self.cache.write(_types(signature), target, lambda: serialize.dumps(result._reduce()))


def use_cache(dispatcher: Any, cache: Any) -> None:
    """Make a jitted function keep its code in ``cache``.

    That has ``read(signature, target)``, which returns bytes or None, and
    ``write(signature, target, make_bytes)``.
    """
    dispatcher._cache = _Adapter(cache)


def compiled_address(dispatcher: Any, signature: Any) -> int:
    """Compile a jitted function, and return where its machine code begins."""
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature.args]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def call_address(context: Any, builder: Any, signature: Any, address: Any, values: Any) -> Any:
    """Emit a call to what `compiled_address` returned."""
    convention, types = context.call_conv, (signature.return_type, signature.args)
    function = builder.bitcast(address, convention.get_function_type(*types).as_pointer())
    status, result = convention.call_function(builder, function, *types, values)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


def prefer_widest_vectors(builder: Any) -> None:
    """Let LLVM use all of AVX-512 in the function being built. On Intel it would use half."""
    set.add(builder.function.attributes, '"prefer-vector-width"="512"')


@contextlib.contextmanager
def count_down(builder: Any, end: Any, begin: Any) -> Iterator[Any]:
    """Emit a short loop from ``end`` - 1 to ``begin``. Unrolled, its set-up would outlast it."""
    with cgutils.for_range(builder, builder.neg(begin), start=builder.neg(end)) as loop:
        yield builder.not_(loop.index)
        last = builder.block
    module = builder.module
    # A loop's metadata must begin with itself, which `add_metadata` cannot express.
    hint = ir.MDValue(module, [], name=str(len(module.metadata)))
    hint.operands = hint, module.add_metadata(["llvm.loop.unroll.disable"])
    last.terminator.set_metadata("llvm.loop", hint)


def size_in_memory(kind: Any) -> int:
    """Count the bytes of a value of one of numba's types."""
    context = registry.cpu_target.target_context
    return int(context.get_abi_sizeof(context.get_data_type(kind)))


def load_constant(context: Any, builder: Any, kind: Any, address: Any, index: int) -> Any:
    """Emit a load of one item of a tuple in memory, which no store in a kernel can change."""
    whole = builder.bitcast(address, context.get_data_type(kind).as_pointer())
    item = builder.load(cgutils.gep_inbounds(builder, whole, 0, index))
    item.set_metadata("invariant.load", builder.module.add_metadata([]))
    return context.data_model_manager[kind[index]].from_data(builder, item)


def borrowed_matrix(
    context: Any, builder: Any, kind: Any, array: Any, first: Any, rows: Any, columns: Any
) -> Any:
    """Emit a matrix within a contiguous array of floats. It does not keep that array alive."""
    source = context.make_array(kind)(context, builder, array)
    matrix = context.make_array(kind.copy(ndim=2, layout="C", readonly=False))(context, builder)
    context.populate_array(
        matrix,
        data=builder.gep(source.data, [first]),
        shape=[rows, columns],
        strides=[builder.mul(columns, first.type(8)), first.type(8)],
        itemsize=first.type(8),
        meminfo=None,
    )
    return matrix._getvalue()


def struct(context: Any, builder: Any, kind: Any, fields: dict[str, Any]) -> Any:
    """Emit a value of a structured type, which holds references of its own to its fields."""
    made = context.make_helper(builder, kind)
    for name, value in fields.items():
        setattr(made, name, value)
    return imputils.impl_ret_borrowed(context, builder, kind, made._getvalue())


def unbox_attributes(c: Any, kind: Any, value: Any, fields: dict[str, Any]) -> Any:
    """Emit a value of a structured type from a Python object's attributes of these types."""
    made = c.context.make_helper(c.builder, kind)
    for name, field in fields.items():
        attribute = c.pyapi.object_getattr_string(value, name)
        setattr(made, name, c.unbox(field, attribute).value)
        c.pyapi.decref(attribute)
    return made._getvalue()


class _UnoptimisedLibrary(codegen.JITCodeLibrary):
    """Code that is only ever inlined, and so is optimised and assembled as part of its caller."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class InlineOnly(compiler.Compiler):
    """numba's pipeline without the module optimiser and the assembler, which take most time."""

    def define_pipelines(self) -> Any:
        """Return the usual passes, with a library of that kind to lower into."""
        state = self.state
        state.library = _UnoptimisedLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        # numba keys a function by its entry point, a built-in one. This is never called.
        state.targetctx = state.targetctx.subtarget(get_executable=lambda *_: object().__sizeof__)
        return super().define_pipelines()
