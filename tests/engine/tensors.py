"""Stand-ins that behave as PyTorch's tensors and MONAI's do, in the ways that matter here.

`python -m benchmarks.tensors` checks the same with the real libraries.
"""

import numpy as np


class Tensor:
    """As in PyTorch, numpy cannot read it while it has gradients or is bfloat16."""

    def __init__(self, values, *, has_gradients=False, is_bfloat16=False):
        self.values, self.ndim = np.asarray(values), np.ndim(values)
        self.has_gradients, self.is_bfloat16 = has_gradients, is_bfloat16
        if is_bfloat16:
            self.values = (np.float32(values).view(np.uint32) + 0x8000 & 0xFFFF0000).view("f4")

    def detach(self):
        return Tensor(self.values, is_bfloat16=self.is_bfloat16)

    def cpu(self):
        return self

    def float(self):
        return Tensor(self.values.astype(np.float32), has_gradients=self.has_gradients)

    def is_floating_point(self):
        return self.values.dtype.kind == "f"

    def element_size(self):
        return 2 if self.is_bfloat16 else self.values.itemsize

    def __array__(self, dtype=None, copy=None):
        if self.has_gradients or self.is_bfloat16:
            raise TypeError("numpy cannot read this tensor")
        return self.values


class MetaTensor(Tensor):
    """With several spacings, it is a collated batch."""

    def __init__(self, values, spacing, loaded_shape, operations=()):
        super().__init__(values)
        rows = np.atleast_2d(spacing)
        affines = np.array([np.diag([*row, 1.0, 1.0][:4]) for row in rows])
        is_batch = np.ndim(spacing) == 2
        self.affine = Tensor(affines if is_batch else affines[0])
        self.meta = {"spatial_shape": np.tile(loaded_shape, (len(rows), 1) if is_batch else 1)}
        self.applied_operations = (
            [list(operations) or "none"] * len(rows) if is_batch else operations
        )

    def as_tensor(self):
        return Tensor(self.values)
