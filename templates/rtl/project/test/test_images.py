"""Runs each operation on images that the kernel has, and compares it with numpy."""

import cocotb
import test_kernel
from stimulus import draw_operand
from test_kernel import DESIGN, INTERFACE

from gemmgen_runtime import reference
from gemmgen_runtime.interface import IMAGE_FLAGS
from gemmgen_runtime.reference.windows import unfolded, window_sums
from gemmgen_runtime.windows import Axis, Windows

BATCH = 2
#: Both have padding before the first pixel and after the last.
DOWN = Axis(size=4, out=3, taps=2, stride=2, pad=1)
ACROSS = Axis(size=3, out=3, taps=3, pad=1)
#: An image is never transposed.
LAYOUT = next(layout for layout in DESIGN.layouts if layout[0] == "N")


async def walk(board, operation, steps):
    """Runs one operation on random images, each pixel of which ends in part of a bus word."""
    m = min(DESIGN.lanes + 1, DESIGN.tile_m)
    channels = DESIGN.per_word(DESIGN.a) + 1 if operation == "convolution" else m
    windows = Windows(operation, DOWN, ACROSS, channels, pad_value=1)
    n, k, flags = windows.pixels, windows.terms(DESIGN), [operation]

    # Drawn as long as a window, which sets the size of the values.
    shape = (BATCH, DOWN.size, ACROSS.size, max(k, channels))
    images = draw_operand(board.rng, DESIGN, DESIGN.a, shape, steps)[..., :channels]
    pixels = board.padded(images, DESIGN.a)
    arguments = {"k": k, "image_pitch": pixels[0, 0].size, **windows.arguments(DESIGN)}
    arguments.update(board.put_matrix("a", pixels))

    b = draw_operand(board.rng, DESIGN, DESIGN.b, (BATCH, m, k), steps)
    if windows.on_array:
        arguments.update(board.put_operand("b", b, along_k=LAYOUT[1] == "T"))
        rows = unfolded(DESIGN, windows, images, n, k)
        sums = reference.product(DESIGN, rows, b.T if DESIGN.b.block else b.swapaxes(1, 2))
    else:
        weights = b[0].T
        arguments.update(board.put_matrix("b", board.padded(weights, DESIGN.b)))
        sums = window_sums(DESIGN, windows, images, n, weights if windows.has_weights else None)
    if LAYOUT[1] == "T":
        flags.append("b_transposed")
    await board.check(f"{operation} of {BATCH} images", arguments, flags, sums, steps)


async def walk_images(board):
    for operation in IMAGE_FLAGS:
        if operation in INTERFACE.flag_bits:
            await walk(board, operation, DESIGN.epilogue)


@cocotb.test()
async def images_with_the_epilogue_and_a_stalling_memory(dut):
    board = await test_kernel.Board(dut).reset()
    board.stall_at_random()
    await walk_images(board)
