"""Gradients against central differences, in float64."""

import numpy as np

import workbench as wb


def check_gradients(function, arrays, rng, known_shapes=True):
    """`function` takes a tensor per array. Its result is weighted at random and summed."""
    arrays = [np.array(array, "float64") for array in arrays]
    with wb.Graph() as g:
        xs = [
            wb.placeholder("float64", x.shape if known_shapes else [None] * x.ndim) for x in arrays
        ]
        y = function(*xs)
        weights = wb.placeholder("float64", y.shape)
        loss = np.sum(y * weights)
        dxs = wb.gradients(loss, xs)
    with wb.Session(g, gpus=0) as session:
        feeds = dict(zip(xs, arrays, strict=True))
        feeds[weights] = rng.standard_normal(np.shape(session.run(y, feeds)))
        for array, actual in zip(arrays, session.run(dxs, feeds), strict=True):
            expected, step = np.empty_like(array), 1e-6
            for index in np.ndindex(array.shape):
                centre, sides = array[index], []
                for moved in (centre + step, centre - step):
                    array[index] = moved
                    sides.append(session.run(loss, feeds))
                array[index], expected[index] = centre, (sides[0] - sides[1]) / (2 * step)
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)
