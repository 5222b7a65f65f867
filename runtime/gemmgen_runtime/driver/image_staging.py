"""A call on images, cut into the kernel's calls, with its arrays where the ports reach them."""

from __future__ import annotations

from typing import Any

from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.driver.image_request import ImageRequest
from gemmgen_runtime.driver.memory import DeviceMemory
from gemmgen_runtime.driver.request import Request
from gemmgen_runtime.driver.spread_storage import SpreadStorage
from gemmgen_runtime.driver.staging import Staging
from gemmgen_runtime.driver.storage import Place, PlainStorage, Storage
from gemmgen_runtime.driver.values import remembered
from gemmgen_runtime.image_split import Piece, pieces
from gemmgen_runtime.interface import IMAGE_FLAGS
from gemmgen_runtime.platforms.base import Job
from gemmgen_runtime.records import idle_flags
from gemmgen_runtime.split import Share

_pieces = remembered(pieces)


def staged(
    memory: DeviceMemory, request: Request, out: Any, on_device: bool, axis: str | None = None
) -> Staging:
    """The jobs of any call. `axis` is a cut for a product."""
    if not isinstance(request, ImageRequest):
        return Staging(memory, request, out, axis)
    stays = on_device or any(isinstance(array, DeviceArray) for array in (request.a, out))
    return _ImageStaging(memory, request, out, memory.design.resident_axis if stays else None)


class _ImageStaging(Staging):
    _request: ImageRequest

    def _shares(self, target: DeviceArray | None, axis: str | None) -> list[Share]:
        request, (_, _, batch, n, _, m) = self._request, self._request.sizes
        groups, width = request.groups, request.windows.x.out
        how = (axis, True) if request.merges else ("columns", False)
        self._cut = _pieces(self._memory.design, request.windows, batch, m // groups, groups, *how)
        return [
            Share(p.unit, p.items, range(p.rows.start * width, p.rows.stop * width), p.columns)
            for p in self._cut
        ] or [Share(0, range(batch), range(n), range(m))]

    def _new_result(self, shape: tuple[int, ...], shares: list[Share]) -> Storage:
        if not self._request.merges:  # each group's channels start a bus word of their own
            return SpreadStorage(self._memory, "c", shape, False, shares, True)
        by_unit: dict[int, Share] = {}
        for share in shares:  # those of one unit lie side by side
            first = by_unit.get(share.unit, share).columns.start
            by_unit[share.unit] = share._replace(columns=range(first, share.columns.stop))
        return super()._new_result(shape, list(by_unit.values()))

    def _jobs(self, shares: list[Share], places: list[Place]) -> list[Job]:
        design, jobs = self._memory.design, []
        for piece, share, c in zip(self._cut, shares, places):
            windows = piece.windows
            a, image_pitch = self._image(piece)
            operands = {"a": a, "b": self._weights(piece)}
            job = self._job(share, c, len(shares) == 1, operands, image_pitch=image_pitch)
            flags = job.scalars["flags"] | IMAGE_FLAGS[windows.operation].mask
            own = {**windows.arguments(design), "k": windows.terms(design), "flags": flags}
            jobs.append(job._replace(scalars={**job.scalars, **own}))
        idle = {"n": 0, "flags": idle_flags(design), "batch": 0}
        return jobs or [Job(0, idle, {})]

    def _weights(self, piece: Piece) -> Place:
        if self._request.b is None:
            return Place({}, 0, 0)
        storage, view = self._request.b.matrix(piece.windows.operation, piece.columns, piece.unit)
        self.inputs.append(storage)
        place: Place = storage.locate(view, piece.unit, "b", storage.transposed)
        return place

    def _image(self, piece: Piece) -> tuple[Place, int]:
        """Where the unit finds the pixels that it reads, and the pitch of their rows."""
        image, windows = self._request.a, piece.windows
        batch, height, width, channels = image.shape
        rows = range(piece.first_row, piece.first_row + windows.y.size)
        read = range(piece.first_channel, piece.first_channel + windows.channels)
        shape = (batch, height * width, channels)
        stack = image.reshaped(shape) if isinstance(image, DeviceArray) else image.reshape(shape)
        if stack is None:
            if place := self._with_rows_apart(piece.items, rows, read, piece.unit):
                return place, image.view.strides[1]
            stack = image.on_host("its port cannot read the image as it lies").reshape(shape)
        box = (piece.items, range(rows.start * width, rows.stop * width), read)
        place = self._place("a", stack, box, piece.unit)
        return place, width * place.pitch

    def _with_rows_apart(self, items: range, rows: range, read: range, unit: int) -> Place | None:
        """For an image that is cropped, or that skips pixels."""
        image = self._request.a
        storage, row_pitch = image.storage, image.view.strides[1]
        if not isinstance(storage, PlainStorage) or row_pitch % storage.element.per_word:
            return None
        first_row = image[items.start : items.stop, rows.start, :, read.start : read.stop]
        place = storage.locate(first_row.view, unit, "a", False)
        if place is None:
            return None
        self.inputs.append(storage)
        span = place.spans["a"]
        below = max(len(rows) - 1, 0) * row_pitch * storage.element.bits // 8
        return place._replace(spans={"a": span._replace(size=span.size + below)})
