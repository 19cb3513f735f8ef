"""Convolution as a matrix product, in any number of dimensions.

Copy what the window sees at each stop, its patch, into one row of a matrix. With the filter as a
matrix too, a convolution and its two gradients are those of a dense layer:

    y = patches @ filter        d_filter = patches.T @ dy        d_patches = dy @ filter.T

Groups of channels are a stack of such products. Patches repeat each pixel many times, so they are
copied out a block at a time. Images here are channels-last.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from workbench.ops.nn.images import Slide, add_to_windows, blocks, interior, pad, windows


class Convolution(NamedTuple):
    xp: Any
    batch: int
    space: tuple[Slide, ...]
    """How the window moves along each spatial axis."""
    groups: int
    ins: int
    """Channels that each group reads."""
    outs: int
    """Channels that each group writes."""

    def forward(self, x: Any, filter: Any) -> Any:
        y = self.xp.empty((*self._stops, self.groups * self.outs), x.dtype)
        view, matrix, y_by_group = self._windows(x), self._matrix(filter), self._split(y, self.outs)
        for in_view, in_image in self._blocks():
            product = self.xp.matmul(self._patches(view[in_view]), matrix)
            y_by_group[in_image] = product.reshape(y_by_group[in_image].shape)
        return y

    def filter_gradient(self, x: Any, dy: Any) -> Any:
        """Shaped (taps and ins, groups, outs), which is the order of a filter's elements."""
        total = self.xp.zeros((self.groups, self._patch_size, self.outs), x.dtype)
        view, dy = self._windows(x), self._split(dy, self.outs)
        for in_view, in_image in self._blocks():
            patches = self._patches(view[in_view])
            total += self.xp.matmul(patches.swapaxes(1, 2), self._rows(dy[in_image]))
        return total.swapaxes(0, 1)

    def input_gradient(self, filter: Any, dy: Any) -> Any:
        xp, slides = self.xp, self._slides
        sizes = [slide.padded for slide in self.space]
        padded = xp.zeros((self.batch, *sizes, self.groups * self.ins), dy.dtype)
        view = windows(xp, self._split(padded, self.ins), slides)
        matrix, dy = self._matrix(filter), self._split(dy, self.outs)
        for in_view, in_image in self._blocks():
            block = view[in_view]
            add_to_windows(block, self._spread(matrix, dy[in_image], block), slides)
        return interior(padded, dict(enumerate(self.space, start=1)))

    @property
    def _slides(self) -> dict[int, Slide]:
        return dict(enumerate(self.space, start=2))  # after the groups and the batch

    @property
    def _stops(self) -> tuple[int, ...]:
        return (self.batch, *[slide.stops for slide in self.space])

    @property
    def _patch_size(self) -> int:
        return math.prod(slide.taps for slide in self.space) * self.ins

    @property
    def _patch_order(self) -> tuple[int, ...]:
        """From (taps, group, stops, ins) to (group, stops, taps, ins)."""
        rank = len(self.space)
        return (*range(rank, 2 * rank + 2), *range(rank), 2 * rank + 2)

    def _blocks(self) -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
        """Each block's subscript in the windows, and in an image that is split by group."""
        every = (slice(None),)
        for block in blocks(self._stops, self.groups * max(self._patch_size, self.outs)):
            yield every * len(self.space) + every + block, every + block

    def _split(self, image: Any, channels: int) -> Any:
        """A view shaped (group, batch, space, the group's channels)."""
        last = image.ndim - 1
        split = image.reshape((*image.shape[:last], self.groups, channels))
        return split.transpose((last, *range(last), last + 1))

    def _windows(self, x: Any) -> Any:
        slides = self._slides
        return windows(self.xp, pad(self.xp, self._split(x, self.ins), slides), slides)

    def _matrix(self, filter: Any) -> Any:
        return filter.reshape((self._patch_size, self.groups, self.outs)).swapaxes(0, 1).copy()

    def _rows(self, block: Any) -> Any:
        rows = block.reshape((self.groups, math.prod(block.shape[1:-1]), self.outs))
        return self.xp.ascontiguousarray(rows)

    def _patches(self, block: Any) -> Any:
        """Shaped (group, stop, element of the patch), and dense in memory, as BLAS needs."""
        rank, dense = len(self.space), self.xp.ascontiguousarray
        stops = math.prod(block.shape[rank + 1 : -1])
        if self.ins == 1:  # a copy is quick along long runs: here a row of stops, not of taps
            by_tap = dense(block.transpose((rank, *range(rank), *range(rank + 1, block.ndim))))
            return by_tap.reshape((self.groups, self._patch_size, stops)).swapaxes(1, 2)
        by_stop = dense(block.transpose(self._patch_order))
        return by_stop.reshape((self.groups, stops, self._patch_size))

    def _spread(self, matrix: Any, dy: Any, block: Any) -> Any:
        """The gradient of a block's patches, with the block's axes."""
        if self.ins == self.outs == 1:  # there is nothing to sum, which BLAS does slowly
            rank = len(self.space)
            weights = matrix.T.copy().reshape((*block.shape[:rank], *[1] * (rank + 1), self.groups))
            last = 2 * rank + 1  # the product is made with the groups last, as memory has them
            product = weights * dy[..., 0].transpose((*range(1, rank + 2), 0))
            return product.transpose((*range(rank), last, *range(rank, last)))[..., None]
        patches, order = self.xp.matmul(self._rows(dy), matrix.swapaxes(1, 2)), self._patch_order
        back = tuple(map(order.index, range(len(order))))
        return patches.reshape(block.transpose(order).shape).transpose(back)
