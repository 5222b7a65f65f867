"""The kernel beside a CPU, on LiteDRAM's controller."""

import pytest

import gemmgen
from gemmgen.emit import host

SPEC = gemmgen.Spec(dtype="int8", out_dtype="int8", pes=2, lanes=2, tile_n=8, tile_m=8)
SIZE = (11, 19, 13)


@pytest.mark.synth
def test_the_firmware_multiplies_on_the_kernel(tmp_path):
    result = gemmgen.soc(SPEC, tmp_path, size=SIZE)
    assert (result.ok, result.mismatches) == (True, 0), result.serial
    assert 6 * 19 * 7 < result.kernel_cycles < result.call_cycles
    assert result.kernel_cycles == pytest.approx(result.predicted_cycles, rel=0.25)
    assert result.cpu_cycles > 10 * result.kernel_cycles
    assert {"firmware/main.c", "gateware/soc.v"} <= {
        path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*")
    }


@pytest.mark.synth
def test_a_wrong_result_is_reported(monkeypatch):
    files = host.files(SPEC.replace(device="ulx3s-85f"))
    assert "args->k)" in files["gemm_driver.c"]
    files["gemm_driver.c"] = files["gemm_driver.c"].replace("args->k)", "args->k - 1)")
    monkeypatch.setattr(host, "files", lambda spec: files)
    result = gemmgen.soc(SPEC, size=SIZE)
    assert not result.ok
    assert result.mismatches > 50
    assert "FAILED" in str(result)


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({"device": "kv260"}, {}, "soc builds for ulx3s-85f"),
        ({"dtype": "float16", "out_dtype": "float16"}, {}, "can only check"),
        ({"name": "soc"}, {}, "which the system uses itself"),
        ({"clock_mhz": 300}, {}, "choose from 10 to 133"),
        ({}, {"size": (3000, 3000, 3000)}, "the board has 31 MiB"),
        ({}, {"bitstream": True}, "needs a folder"),
    ],
)
def test_refusals(keys, options, message):
    with pytest.raises(gemmgen.InputError, match=message):
        gemmgen.soc(SPEC.replace(**keys), **options)
