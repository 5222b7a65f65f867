"""The backend for llama.cpp on the simulated C++ kernel, under llama.cpp's own programs."""

import os
import re
import shutil
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import pytest
from support.failing import link_failing

import gemmgen
from gemmgen.base import process
from gemmgen.base.errors import ToolError
from gemmgen.emit import host

SPEC = gemmgen.Spec(
    **{"dtype": "nbits8", "b_dtype": "gguf", "pes": 2, "lanes": 4, "tile_n": 16, "tile_m": 16},
    **{"units": 2, "b_ports": 2, "programs": True},
)
ONLY_Q4_0 = gemmgen.Spec(dtype="q8_0", b_dtype="q4_0", pes=2, lanes=2, tile_n=16, tile_m=16)
SHAPE = llama_cpp.Shape(layers=2, hidden=256, feed_forward=256, heads=4, kv_heads=2, vocabulary=300)
MATRICES, TOKENS = 7 * SHAPE.layers + 1, 3
QUICK = ("CXXFLAGS=-Wall -Wextra -Werror", "CFLAGS=")


def needs_llama(test):
    is_there = os.environ.get("CI") or (llama_cpp.ENV / "installed").exists()
    skip = pytest.mark.skipif(not is_there, reason="needs `make .venv/llama/installed`")
    return pytest.mark.slow(skip(test))


def build(spec, project):
    folder = llama_cpp.backend_folder(spec, project)
    llama_cpp.make(folder, "sim", *QUICK)
    return folder / "libggml-gemm-sim.so"


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    return build(SPEC, tmp_path_factory.mktemp("ggml"))


@pytest.fixture(scope="module")
def failing(backend):
    return link_failing(backend.parent)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A small Llama of random floats. Beside it are its quantised forms, and those dequantised."""
    path, rng = tmp_path_factory.mktemp("model") / "F32", np.random.default_rng(0)
    writer, tensors = llama_cpp.start_llama(path, SHAPE)
    for name, size in tensors.items():
        values = rng.normal(size=size) / 16 if len(size) == 2 else np.ones(size)
        writer.add_tensor(name, values.astype(np.float32))
    llama_cpp.write(writer)
    for mix in llama_cpp.MIXES:
        llama_cpp.succeed("llama-quantize", path, path.with_name(mix), mix, 1)
        exact = (path.with_name(mix), path.with_name(f"{mix}.exact"), "F32", 1)
        llama_cpp.succeed("llama-quantize", "--allow-requantize", *exact)
    return path.with_name("Q4_K_M")


def generate(model, backend, *arguments, **variables):
    command = (*llama_cpp.complete(model, "a", TOKENS), *llama_cpp.ON_KERNEL, *arguments)
    return llama_cpp.run(*command, backend=backend, GEMM_VERBOSE="1", **variables)


def places(finished):
    assert finished.returncode == 0, finished.stderr[-2000:]
    return [place for _, place in llama_cpp.products(finished.stderr)]


def report(finished):
    (line,) = re.findall(r"gemm: weights on the kernel: (.*)", finished.stderr)
    return line


def logits(model, backend, *arguments, **variables):
    """Those of the token after a prompt, and how llama-debug ended."""
    folder = model.with_name("logits")
    shutil.rmtree(folder, ignore_errors=True)
    command = ("-m", model, "-p", "abc", "-t", 1, "-c", 256, "--no-warmup", "-fa", "on")
    saving = ("--save-logits", "--logits-output-dir", folder)
    chosen = llama_cpp.ON_KERNEL if backend else ()
    options = {"backend": backend, "GEMM_VERBOSE": "1", **variables}
    finished = llama_cpp.succeed("llama-debug", *command, *saving, *chosen, *arguments, **options)
    (saved,) = (path for path in folder.glob("*.bin") if "tokens" not in path.name)
    return np.fromfile(saved, np.float32), finished


def check_logits(model, backend, *arguments, **variables):
    """Against the same weights as floats. Each of about 20 roundings to eight bits costs 0.7%."""
    ours, finished = logits(model, backend, *arguments, **variables)
    theirs, _ = logits(model.with_suffix(".exact"), None)
    assert ours.size == SHAPE.vocabulary
    assert np.linalg.norm(ours - theirs) < 0.04 * np.linalg.norm(theirs)
    return finished


def backend_ops(backend, **variables):
    """The weights' type and the verdict of each small product that the backend claims."""
    cases = ("-b", "gemm", "-o", "MUL_MAT", "-p", r"type_a=q\w+,type_b=f32,m=16,n=[139],")
    finished = llama_cpp.run("test-backend-ops", *cases, backend=backend, **variables)
    verdicts = re.findall(r"MUL_MAT\(type_a=(\w+),.*(OK|FAIL)", finished.stdout)
    return finished.returncode, set(verdicts)


@needs_llama
def test_its_own_test_passes_every_type_and_notices_a_planted_fault(backend, failing):
    types = ("q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q4_K", "q5_K", "q6_K")
    assert backend_ops(backend) == (0, {(name, "OK") for name in types})
    status, verdicts = backend_ops(failing, DROP_TERMS="1")
    assert (status, {name for name, verdict in verdicts if verdict == "FAIL"}) == (1, set(types))


@needs_llama
@pytest.mark.parametrize("arguments", [(), ("--no-mmap", "-ctk", "q8_0", "-ctv", "q8_0")], ids=str)
def test_a_model_has_all_its_products_on_the_kernel(model, backend, arguments):
    finished = check_logits(model, backend, *arguments)
    assert places(finished) == ["kernel"] * MATRICES
    assert report(finished).endswith(f"in {MATRICES} tensors; on the CPU: none")


@needs_llama
def test_products_that_share_an_input_are_one_launch(model, failing):
    finished = generate(model, failing, SHOW_LAUNCHES="1")
    assert places(finished) == ["kernel"] * MATRICES * TOKENS
    assert "attn_q.weight q4_K" in finished.stderr and "attn_v.weight q6_K" in finished.stderr
    token = ["3", "0", "2", "0"] * SHAPE.layers + ["0"]
    assert re.findall(r"launch of (\d+) records", finished.stderr) == token * TOKENS


@needs_llama
def test_all_types_views_threads_and_changing_weights_give_right_products(backend, tmp_path):
    source, program = Path(__file__).with_name("ggml_graphs.cpp"), tmp_path / "graphs"
    headers, libraries = llama_cpp.SOURCE / "ggml/include", llama_cpp.ENV / "lib"
    linking = (f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lggml", "-lggml-base", "-pthread")
    process.run(["g++", "-std=c++17", f"-I{headers}", source, *linking, "-o", program])
    finished = llama_cpp.run(program, backend=backend, GEMM_VERBOSE="1")
    assert (finished.returncode, finished.stdout.count(": right")) == (0, 12), finished.stdout
    assert finished.stderr.count(" kernel\n") == 36  # all but the two of the batch with gaps


@needs_llama
def test_a_lora_adapter_is_applied_beside_the_kernels_weights(model, backend, tmp_path):
    path, rng = tmp_path / "lora.gguf", np.random.default_rng(1)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 32)
    a, b = rng.normal(size=(2, 32, SHAPE.hidden)).astype(np.float32) / 16
    q8_0 = gguf.GGMLQuantizationType.Q8_0
    writer.add_tensor("blk.0.ffn_up.weight.lora_a", gguf.quantize(a, q8_0), raw_dtype=q8_0)
    writer.add_tensor("blk.0.ffn_up.weight.lora_b", b.T.copy())
    llama_cpp.write(writer)
    ours, finished = logits(model, backend, "--lora", path)
    exact = model.with_suffix(".exact")
    (theirs, _), (without, _) = logits(exact, None, "--lora", path), logits(exact, None)
    assert places(finished) == ["kernel"] * (MATRICES + 1)
    bound = 0.04 * np.linalg.norm(theirs)
    assert np.linalg.norm(ours - theirs) < bound < np.linalg.norm(without - theirs)


@needs_llama
def test_a_long_prompt_is_not_left_to_the_builds_blas(model, backend):
    finished = generate(model, backend, "-p", "a" * 32, "-n", 1, GEMM_MIN_WORK="2e6")
    assert re.search(r"0.attn_q.weight q4_K 3\d x 256 x 256 kernel", finished.stderr)
    assert re.search(r"0.attn_k.weight q4_K 3\d x 256 x 128 cpu", finished.stderr)


@needs_llama
def test_what_the_banks_cannot_hold_is_computed_on_the_cpu(model, backend):
    finished = check_logits(model, backend, GEMM_BANK_BYTES="200000")
    kept, left = (places(finished).count(place) for place in ("kernel", "cpu"))
    assert kept and left and kept + left == MATRICES
    assert re.search(
        rf"in {kept} tensors; .* in {left} tensors \(the banks are full\)", report(finished)
    )


@needs_llama
def test_a_file_of_other_types_stays_on_the_cpu(model, backend):
    finished = generate(model.with_name("F32"), backend)
    assert places(finished) == []
    assert report(finished).endswith(f"in {MATRICES} tensors (the design has no f32)")


@needs_llama
def test_a_fault_gives_no_token(model, failing):
    finished = generate(model, failing, FAIL_AT_WAIT="5")
    assert finished.returncode != 0 and finished.stdout.strip() == ""
    assert "gemm: the graph has failed: a planted fault" in finished.stderr


@needs_llama
@pytest.mark.skipif(not Path("/usr/include/xrt").is_dir(), reason="needs Debian's libxrt-dev")
def test_without_its_board_the_backend_leaves_all_to_the_cpu(model, backend):
    llama_cpp.make(backend.parent, "libggml-gemm.so", "uio", *QUICK)
    finished = check_logits(model, backend.with_name("libggml-gemm.so"), GEMM_DEVICE="77")
    assert places(finished) == [] and finished.stderr.count("the device cannot be used") == 1


@needs_llama
def test_a_design_for_one_type_takes_that_type(model, tmp_path):
    backend = build(ONLY_Q4_0, tmp_path)
    finished = check_logits(model.with_name("Q4_0"), backend)
    assert places(finished) == ["kernel"] * (MATRICES - 1)
    assert report(finished).endswith("in 1 tensor (the design has no q6_K)")


@needs_llama
def test_another_interface_is_refused(backend, tmp_path):
    project = shutil.copytree(backend.parents[2], tmp_path / "project")
    folder, other = project / "host/ggml", f"LLAMA_CPP={tmp_path}"
    with pytest.raises(ToolError, match="but it must be the folder of"):
        llama_cpp.make(folder, "sim", other)

    shutil.copytree(llama_cpp.SOURCE / "ggml/include", tmp_path / "ggml/include")
    header = tmp_path / "ggml/src/ggml-backend-impl.h"
    header.parent.mkdir()
    for path in llama_cpp.SOURCE.glob("ggml/src/*.h"):
        shutil.copy(path, header.parent)
    text = (llama_cpp.SOURCE / "ggml/src" / header.name).read_text()
    header.write_text(text.replace("API_VERSION 2", "API_VERSION 3"))
    with pytest.raises(ToolError, match="written for version 2 of ggml's backend interface"):
        llama_cpp.make(folder, "sim", other)

    header.write_text(
        text.replace("struct ggml_backend_i {", "struct ggml_backend_i { void *new_;")
    )
    llama_cpp.make(folder, "sim", other, *QUICK)
    listed = llama_cpp.succeed("llama-completion", "--list-devices", backend=folder / backend.name)
    assert "gemm" not in listed.stdout
    assert "gemm: this llama.cpp has another ggml_backend than" in listed.stderr

    header.write_text(text)
    public = tmp_path / "ggml/include/ggml.h"
    public.write_text(public.read_text().replace("FLAG_COMPUTE = 16", "FLAG_COMPUTE = 1024"))
    llama_cpp.make(folder, "sim", other, *QUICK)
    listed = llama_cpp.succeed("llama-completion", "--list-devices", backend=folder / backend.name)
    assert "gemm: this llama.cpp has another ggml_tensor_flag than" in listed.stderr


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (SPEC, True),
        (ONLY_Q4_0.replace(b_dtype="q8_0"), True),
        (ONLY_Q4_0.replace(b_dtype="nbits4"), False),
        (gemmgen.Spec(dtype="int8", pes=2, lanes=2, tile_n=16, tile_m=16), False),
    ],
)
def test_only_a_design_for_gguf_weights_has_a_backend(spec, expected):
    assert ("ggml/Makefile" in host.files(spec)) == expected
