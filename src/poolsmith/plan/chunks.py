"""Divides a sparse pooling into runs of rows of outputs, each with the pixels that it reads."""

from dataclasses import dataclass
from typing import NamedTuple

from poolsmith.geometry.keys import MOST_BITS, bits_for
from poolsmith.plan.scratch import Array
from poolsmith.problem.sparse import AxisStep

_NO_ROW = 1 << MOST_BITS


class Chunk(NamedTuple):
    start: int
    stop: int
    first_row: int
    stop_row: int


@dataclass(frozen=True)
class Chunker:
    #: That of the first axis.
    step: AxisStep
    #: About how many a chunk should have.
    pixels: int

    def chunks(self, keys: Array) -> list[Chunk]:
        rest = Chunk(0, len(keys), 0, _NO_ROW)
        if len(keys) <= 2 * self.pixels:
            return [rest]
        # Neighbouring chunks read the same pixels where windows overlap, so they span several.
        grain, chunks = max(1, 4 * (self.step.window.most_holders - 1)), []
        for probe in range(self.pixels, len(keys) - self.pixels // 2, self.pixels):
            image, first, _ = self._holders(keys, probe)
            if (row := self.step.row(image, first // grain * grain)) > rest.first_row:
                chunk, rest = self._cut(keys, rest, row)
                chunks.append(chunk)
        return [*chunks, rest]

    def halves(self, keys: Array, chunk: Chunk) -> tuple[Chunk, ...]:
        """None if it has a single row."""
        (image, first, _), (last_image, _, stop) = (
            self._holders(keys, pixel) for pixel in (chunk.start, chunk.stop - 1)
        )
        low = max(chunk.first_row, self.step.row(image, first))
        high = min(chunk.stop_row, self.step.row(last_image, stop))
        if high - low < 2:
            return ()
        return self._cut(keys, chunk._replace(first_row=low, stop_row=high), (low + high) // 2)

    def _holders(self, keys: Array, pixel: int) -> tuple[int, int, int]:
        """Its image; the first output that spans it, and the one after the last."""
        image, cell, _ = self.step.keys.split(keys.item(pixel), 0)
        first, stop = self.step.window.holders(cell)
        return image, min(first, self.step.window.count), stop

    def _cut(self, keys: Array, chunk: Chunk, row: int) -> tuple[Chunk, Chunk]:
        window, layout = self.step.window, self.step.keys
        image, output = divmod(row, 1 << bits_for(window.count))

        def pixels_before(cell: int) -> int:
            corner = layout.packed([image, min(max(cell, 0), window.size)]) << layout.shift(0)
            return min(max(int(keys.searchsorted(corner)), chunk.start), chunk.stop)

        stop = pixels_before(window.position(output - 1, window.kernel) if output else 0)
        return (
            Chunk(chunk.start, stop, chunk.first_row, row),
            Chunk(pixels_before(window.position(output)), chunk.stop, row, chunk.stop_row),
        )
