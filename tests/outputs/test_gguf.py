"""One design runs weights of every GGUF type in both outputs."""

import numpy as np
import pytest
from support.gguf_files import TYPES, random_tensor, values_of

import gemmgen

SPEC = gemmgen.Spec(dtype="nbits8", b_dtype="gguf", pes=2, lanes=2, tile_n=16, tile_m=16)


@pytest.mark.slow
@pytest.mark.parametrize("name", TYPES)
def test_each_type_gives_the_product_with_the_files_values(name):
    rng = np.random.default_rng(0)
    data = random_tensor(name, (19, 256), rng)
    w, picked = values_of(name, data).T, [0, 17, 100, 255]
    x = np.concatenate([np.eye(256)[picked], rng.integers(-127, 128, (3, 256))])
    result = gemmgen.simulate(SPEC, a=x, b=gemmgen.Blocks.from_gguf(data, name).T, backend="both")
    assert result.ok
    np.testing.assert_array_equal(result.c[:4], w[picked])
    assert np.all(np.abs(result.c - x @ w) <= 2.0**-20 * (np.abs(x) @ np.abs(w)))
