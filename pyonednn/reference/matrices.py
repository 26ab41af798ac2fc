"""Matrix multiplication."""

from typing import Unpack

import numpy as np
from numpy.typing import DTypeLike

from pyonednn.base.errors import invalid
from pyonednn.reference.chains import accumulator, add_products, empty_sums
from pyonednn.reference.output import Attributes, Output
from pyonednn.reference.tensors import (
    Array,
    common_dims,
    logical,
    require_broadcast,
    require_product_types,
)


@np.errstate(all="ignore")
def matmul(
    src: object,
    weights: object,
    bias: object = None,
    *,
    dtype: DTypeLike,
    in_float64: bool = False,
    **attributes: Unpack[Attributes],
) -> Array:
    """`acc = (src - zp_src) @ (weights - zp_weights)`, summed as in `convolution`.

    All tensors have one rank, and dims of 1 broadcast in the batch and the bias. Several values
    without a mask go along src's rows, and along the columns of weights and dst.
    """
    x, w = logical(src, "src", range(2, 13)), logical(weights, "weights", range(2, 13))
    integer = require_product_types(x, w)
    batch = common_dims("weights' batch dims", x.shape[:-2], w.shape[:-2])
    if w.shape[-2] != x.shape[-1]:
        raise invalid("weights' dims", w.shape, f"(..., {x.shape[-1]}, N)")
    b = None if bias is None else logical(bias, "bias")
    dims = (*batch, x.shape[-2], w.shape[-1])
    if b is not None:
        require_broadcast("bias", b, dims)

    output = Output(("src", "weights"), dtype, **attributes)
    quantization = output.quantization
    rows, columns = 1 << (x.ndim - 2), 1 << (x.ndim - 1)
    src_scale = quantization.scale("src", x.shape, rows)
    weights_scale = quantization.scale("weights", w.shape, columns)
    for name, scale, summed in (("src", src_scale, -1), ("weights", weights_scale, -2)):
        if scale is not None and scale.shape[summed] != 1:
            raise invalid(f"scales[{name!r}]", scale, "a mask that leaves K out")
    factors = quantization.centered("src", x, rows), quantization.centered("weights", w, columns)
    total = add_products(empty_sums(dims, integer or in_float64), *factors)
    return output.finish_product(accumulator(total, integer), src_scale, weights_scale, b, columns)
