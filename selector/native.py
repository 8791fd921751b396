"""What Numba kernels are built from: the decorator, and the machine operations that Numba lacks.

The operations are plain LLVM IR, so they compile on any little-endian processor. They honour
NUMBA_BOUNDSCHECK, which the tests switch on.
"""

import ctypes
import functools
import hashlib
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from selector.kernel_cache import adopt

Function = TypeVar("Function", bound=Callable[..., Any])

BLOCK = 64
LANES = 16
STAGE = 1024  # items that go through each step together, so that the steps vectorise and cache misses overlap
ONE = np.uint64(1)
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
SCRAMBLE = np.uint64(0xD6E8FEB86659FD93)
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}  # nothing calls them through a C pointer

# Freeing one large block makes glibc keep smaller ones for reuse. Otherwise each batch's arrays go back to the
# system and are faulted in again, which costs as much as tokenising.
np.empty(16 << 20, np.uint8)


def kernel_sources() -> list[Path]:
    """List the files that kernels are compiled from: this one, those that import it, and the one with the version."""
    package = Path(__file__).parent
    users = [path for path in package.rglob("[!.]*.py") if b"selector.native" in path.read_bytes()]
    return sorted({Path(__file__), *users, package / "__init__.py"})


@functools.cache
def _build_digest() -> str:
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for path in kernel_sources():
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


@functools.cache
def _warn_of_no_cache() -> None:
    logging.getLogger("selector").warning(
        "compiled code cannot be kept, so every run starts slowly; set NUMBA_CACHE_DIR to a folder that you can write"
    )


def kernel(function: Function) -> Function:
    """Compile on first use, keep the code on disk, and run without the GIL."""
    # Numba watches only a kernel's own file, though helpers and constants from others are compiled into it. It names
    # its cache files after the function, so under this name no code from other sources is ever found.
    function.__qualname__ += f"_{_build_digest()}"
    try:
        compiled = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Numba found no folder to write
        _warn_of_no_cache()
        compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    adopt(compiled)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A helper of kernels. It cannot allocate, which spares the atomic reference counting of its array arguments."""
    return cast(Function, numba.njit(forceinline=True, _nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function))


def _allocation(size: Any, dtype: Any, zeroed: bool) -> Any:
    kind = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = context.cast(builder, args[0], signature.args[0], types.intp)
        with builder.if_then(builder.icmp_unsigned(">", count, count.type(sys.maxsize >> 5)), likely=False):
            context.call_conv.return_user_exc(builder, ValueError, ("an array's size is negative, or too great",))
        item = context.get_data_type(kind.dtype)
        width = count.type(context.get_abi_sizeof(item))
        memory = context.nrt.meminfo_alloc_aligned(builder, builder.mul(count, width), 32)
        data = context.nrt.meminfo_data(builder, memory)
        if zeroed:
            cgutils.memset(builder, data, builder.mul(count, width), 0)
        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(data, item.as_pointer())
        context.populate_array(array, data=data, shape=[count], strides=[width], itemsize=width, meminfo=memory)
        return array._getvalue()  # noqa: SLF001 - as in Numba's guide to extending it

    return kind(size, dtype), generate


@intrinsic
def empty(typing: Any, size: Any, dtype: Any) -> Any:
    """np.empty for one dimension. For NumPy's, Numba compiles functions of its own for each type, which is slow."""
    return _allocation(size, dtype, zeroed=False)


@intrinsic
def zeros(typing: Any, size: Any, dtype: Any) -> Any:
    return _allocation(size, dtype, zeroed=True)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, to: Any, width: int) -> Any:
    """The address of `width` elements at index args[1] of the array args[0]."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for edge in (index, builder.add(index, index.type(width - 1))):
            cgutils.do_boundscheck(context, builder, edge, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), to.as_pointer())


@intrinsic
def load_word(typing: Any, data: Any, at: Any) -> Any:
    """Eight bytes from data[at:], as one integer."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, ir.IntType(64), 8), align=1)

    return types.uint64(data, at), generate


@intrinsic
def store_word(typing: Any, data: Any, at: Any, value: Any) -> Any:
    """The reverse of `load_word`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, signature, args, ir.IntType(64), 8), align=1)

    return types.void(data, at, types.uint64), generate


@intrinsic
def copy_block(typing: Any, source: Any, start: Any, destination: Any, at: Any) -> Any:
    """destination[at : at + 64] = source[start : start + 64]"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), BLOCK)
        block = builder.load(_pointer(context, builder, signature, args, vector, BLOCK), align=1)
        second = types.void(*signature.args[2:])
        builder.store(block, _pointer(context, builder, second, args[2:], vector, BLOCK), align=1)

    return types.void(source, start, destination, at), generate


@intrinsic
def match_block(typing: Any, data: Any, at: Any, bits: Any, value: Any) -> Any:
    """A mask with bit i set where data[at + i] & bits == value. All 64 bytes must exist."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), BLOCK)

        def repeated(n: int) -> Any:
            byte = context.cast(builder, args[n], signature.args[n], types.uint8)
            first = builder.insert_element(vector(ir.Undefined), byte, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), BLOCK)(None))

        block = builder.load(_pointer(context, builder, signature, args, vector, BLOCK), align=1)
        equal = builder.icmp_unsigned("==", builder.and_(block, repeated(2)), repeated(3))
        return builder.bitcast(equal, ir.IntType(64))

    return types.uint64(data, at, bits, value), generate


@intrinsic
def add_lanes(typing: Any, data: Any, starts: Any, sums: Any, at: Any) -> Any:
    """sums[at : at + 16] += data[start : start + 16] for each of a tuple of starts. Their sum must fit in 16 bits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        widths = data.dtype.bitwidth, 16, sums.dtype.bitwidth
        narrow, middle, wide = (ir.VectorType(ir.IntType(bits), LANES) for bits in widths)
        total, first = middle(None), types.void(data, starts.dtype)
        for start in cgutils.unpack_tuple(builder, args[1]):
            row = builder.load(_pointer(context, builder, first, (args[0], start), narrow, LANES), align=1)
            total = builder.add(total, builder.sext(row, middle))
        place = _pointer(context, builder, types.void(sums, at), args[2:], wide, LANES)
        builder.store(builder.add(builder.load(place, align=4), builder.sext(total, wide)), place, align=4)

    return types.void(data, starts, sums, at), generate


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The position of the lowest set bit; 64 if there is none."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.uint64), generate


@intrinsic
def count_bits(typing: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), generate


@intrinsic
def prefetch(typing: Any, data: Any, at: Any) -> Any:
    """Start to bring data[at] into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, number = _pointer(context, builder, signature, args, ir.IntType(8), 1), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, number(0), number(3), number(1)])  # to read; to keep; data

    return types.void(data, at), generate


@intrinsic
def adagrad_pair(typing: Any, state: Any, at: Any, first: Any, second: Any) -> Any:
    """One step for each of two gradients. state[at : at + 6] has two weights, two sums of squares and two rates."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair, number = ir.VectorType(ir.FloatType(), 2), ir.IntType(32)
        start = _pointer(context, builder, signature, args, pair, 6)
        places = [builder.gep(start, [number(n)]) for n in range(3)]
        weights, squares, rates = (builder.load(place, align=4) for place in places)
        steps = builder.insert_element(pair(ir.Undefined), args[2], number(0))
        steps = builder.insert_element(steps, args[3], number(1))
        squares = builder.fadd(squares, builder.fmul(steps, steps))
        root = cgutils.get_or_insert_function(builder.module, ir.FunctionType(pair, [pair]), "llvm.sqrt.v2f32")
        moves = builder.fdiv(builder.fmul(rates, steps), builder.call(root, [squares]))
        builder.store(builder.fsub(weights, moves), places[0], align=4)
        builder.store(squares, places[1], align=4)

    return types.void(state, at, types.float32, types.float32), generate


@inline
def match(data: np.ndarray, at: int, bits: int, value: int) -> np.uint64:
    """match_block that may run past the end of the data. Pass uint8s: each bare constant would compile it again."""
    if at + BLOCK <= len(data):
        return match_block(data, at, bits, value)
    mask = uint64(0)
    for i in range(len(data) - at):
        mask |= uint64(data[at + i] & bits == value) << uint64(i)
    return mask


@inline
def write_positions(mask: np.uint64, base: int, out: np.ndarray, at: int, usual: int) -> int:
    """Writes base + each set bit's position from out[at], and returns where they end.

    It writes `usual` at a time, past the last bit: most masks need one round, which the processor predicts.
    """
    end = at + count_bits(mask)
    while True:
        for i in range(usual):
            out[uint64(at + i)] = base + lowest_bit(mask)
            mask &= mask - ONE
        at += usual
        if at >= end:
            return end


@inline
def copy_bytes(source: np.ndarray, start: int, end: int, destination: np.ndarray, at: int) -> int:
    """Copy source[start:end] to destination[at:] and return where it ends. May overwrite 63 bytes more."""
    size = end - start
    if end + BLOCK <= len(source) and at + size + BLOCK <= len(destination):
        for i in range(0, size, BLOCK):
            copy_block(source, start + i, destination, at + i)
    else:
        for i in range(size):
            destination[at + i] = source[start + i]
    return at + size


@inline
def chain(earlier: np.uint64, later: np.uint64) -> np.uint64:
    """The hash of a sequence, from the hash of its start and one more value. Saved models depend on it."""
    mixed = (earlier * GOLDEN + later) * SCRAMBLE
    return mixed ^ (mixed >> uint64(32))


@kernel
def chain_arrays(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    out = empty(len(later), np.uint64)
    for i in range(len(out)):
        out[i] = chain(earlier[i], later[i])
    return out


@kernel
def _shuffle(values: np.ndarray, seed: np.uint64) -> np.ndarray:
    out = empty(len(values), np.uint64)
    for i in range(len(out)):
        out[i] = chain(chain(chain(seed, values[i]), seed), GOLDEN)
    return out


def random_keys(values: np.ndarray, seed: int, purpose: bytes) -> np.ndarray:
    """One random 64-bit number per value, which depends on nothing but the value, the seed and the purpose."""
    salt = (int.from_bytes(purpose) * int(SCRAMBLE) + seed) % 2**64
    return _shuffle(values.astype(np.uint64, copy=False), np.uint64(salt))


def random_uniform(values: np.ndarray, seed: int, purpose: bytes) -> np.ndarray:
    """random_keys as floats strictly between 0 and 1."""
    return ((random_keys(values, seed, purpose) >> np.uint64(12)) + 0.5) / 2**52


def release_freed() -> None:
    """Give freed memory back, between steps that each need much. glibc keeps a thread's for that thread alone."""
    if arrow := sys.modules.get("pyarrow"):  # which has an allocator of its own
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
