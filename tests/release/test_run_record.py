"""A run.json from before the default accumulator grew still goes with its spec."""

import json

import numpy as np
import pytest
from support.models import design, model

import gemmgen
from gemmgen.inputs.run_record import read_run


def test_a_record_of_32_bit_default_sums_opens(tmp_path):
    spec = design(dtype="int16")
    proto = model("(int8[4,4] x) => (int32[4,4] y) { y = MatMulInteger(x, x) }")
    former = spec.replace(acc_dtype="int32")
    record = gemmgen.run(former, proto, {"x": np.ones((4, 4), np.int8)}).to_dict()
    path = tmp_path / "run.json"
    path.write_text(json.dumps(record))
    with pytest.raises(gemmgen.InputError, match="that run had acc_dtype int32"):
        read_run(path, spec)
    del record["spec"]["allow_wrap"]
    path.write_text(json.dumps(record))
    assert read_run(path, spec).table == read_run(path, former).table
