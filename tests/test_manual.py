"""The manual's links lead somewhere, and its Python programs run."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
CODE_BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")


def name(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each link into the repository."""
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), f"{name(file)} has no #{anchor}"


def test_the_readme_lists_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) <= {readme, *(file for file, _ in links(readme))}


def program(page):
    """A page's Python blocks, in order, but for those that open a board."""
    blocks = CODE_BLOCK.findall(page.read_text(encoding="utf-8"))
    opens_a_board = re.compile(r"(?m)^[^#]*?Accelerator\.(pynq|xrt)\(")
    return "\n".join(
        code for kind, code in blocks if kind == "python" and not opens_a_board.search(code)
    )


def write_model_files(folder):
    """What the page on models takes its reader to have: a model, its inputs and a design."""
    pytest.importorskip("onnxruntime")
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        encoder (int64[1, 3] input_ids, int64[1, 3] attention_mask) => (float[1, 2] state)
        <float[3, 2] weights = {1, 2, 3, 4, 5, 6}> {
            kept = Mul(input_ids, attention_mask)
            x = Cast<to = 1>(kept)
            state = MatMul(x, weights)
        }""")
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "ids.npy", [[5, 6, 7]])
    np.save(folder / "mask.npy", [[1, 1, 0]])
    shutil.copy(ROOT / "examples" / "float_layers.yaml", folder / "net.yaml")


@pytest.mark.parametrize("page", [page for page in PAGES if program(page)], ids=name)
def test_the_programs_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    if "model.onnx" in program(page):
        write_model_files(tmp_path)
    # A simulation that disagrees raises nothing, so the results that the page names are asked.
    verdict = "assert all(getattr(value, 'ok', True) for value in list(vars().values()))"
    (tmp_path / "program.py").write_text(f"{program(page)}\n{verdict}\n", encoding="utf-8")
    subprocess.run([sys.executable, "program.py"], cwd=tmp_path, check=True)
