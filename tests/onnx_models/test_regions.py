"""The operators that sample regions of an image, against ONNX Runtime."""

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn.onnx import Session
from support.onnx_models import Net, agreeing, images

X = images(2, 3, 9, 11)


def test_max_roi_pool():
    n = Net(X.shape)
    corners = n.rng.integers(-4, 26, (40, 4))
    regions = np.column_stack([n.rng.integers(0, 2, 40), corners]).astype(float)
    model = n.model(n.MaxRoiPool(n.x, regions, pooled_shape=[3, 2], spatial_scale=0.5))
    agreeing(Session(model), model, x=X)


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align(opset, mode, ratio):
    n = Net(X.shape, opset=opset)
    regions = np.sort(n.rng.uniform(-6, 26, (30, 2, 2)), 1).reshape(30, 4)
    attributes = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, "mode": mode}
    y = n.RoiAlign(n.x, regions, n.rng.integers(0, 2, 30), sampling_ratio=ratio, **attributes)
    agreeing(Session(n.model(y)), n.model(y), x=X)


@pytest.mark.parametrize(
    ("region", "image", "message"),
    [(1e6, 0, "samples"), (np.nan, 0, "not finite"), (3, -1, "negative"), (3, 2, "out of bounds")],
)
def test_a_wrong_region_is_refused(region, image, message):
    n = Net(X.shape)
    session = Session(n.model(n.RoiAlign(n.x, [[0.0, 0, region, region]], [image])))
    with pytest.raises(dnn.InvalidArguments, match=message):
        session.run(None, {"x": X})


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("corners", [0, 1])
def test_grid_sample(mode, padding, corners):
    n, grid = Net(X.shape), images(2, 7, 5, 2)
    y = n.GridSample(n.x, grid, mode=mode, padding_mode=padding, align_corners=corners)
    agreeing(Session(n.model(y)), n.model(y), x=X)
