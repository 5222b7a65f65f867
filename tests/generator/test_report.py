"""The HTML pages of `report` and `explore`."""

import re
import sys
from html.parser import HTMLParser

import pytest

import gemmgen
from gemmgen import Spec, report
from gemmgen.commands.report import write_page

pytest.importorskip("matplotlib")

SPEC = Spec(pes=128, lanes=8, tile_n=512, tile_m=512)
NAME = '<script>alert("$x$")</script> & co'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.ids, self.links, self.words = [], [], [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.ids += [value for name, value in attributes if name == "id"]
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.words.append(data)


def assert_self_contained(html):
    page = Page(html)
    assert "://" not in html
    assert not {"script", "link", "img"} & set(page.tags)
    assert len(page.ids) == len(set(page.ids))
    assert set(page.links + re.findall(r"url\((.*?)\)", html)) <= {f"#{id_}" for id_ in page.ids}


def test_a_page_is_whole_and_shows_the_designs_own_numbers(tmp_path):
    work = [{"name": NAME, "n": 1100, "k": 512, "m": 1300}, {"n": 8, "k": 0, "m": 8}]
    spec = SPEC.replace(device="u250")
    result = report(spec, tmp_path / "é dir" / "r.html", workload=work, memory="device")
    html = result.path.read_text(encoding="utf-8")
    assert_self_contained(html)
    page = Page(html)
    assert page.tags.count("svg") == 6
    assert result.ok and result.to_dict()["output"] == str(result.path)
    for shown in (
        NAME,
        f"{result.checked.predicted.cycles:,} cycles",
        "PE 127",
        "2 float32 64 bits",
        "256 cycles to feed, 256 to compute; no waiting",
        "The edge tile, 276 wide",
        "4 of 512 × 512, 2 of 512 × 276, 2 of 76 × 512, 1 of 76 × 276",
        "614.4 GOp/s",
        "all of u250",
    ):
        assert shown in page.text


def test_a_page_draws_the_dies_units_and_banks_and_names_its_calls():
    spec = Spec(device="u55c", units=2, b_ports=4, pes=1, lanes=16, tile_n=1, tile_m=256)
    work = [{"name": "up", "n": 1, "k": 512, "m": 2048}, {"n": 2, "k": 64, "m": 64}]
    result = report(spec, workload=work)
    assert_self_contained(result.html)
    text = Page(result.html).text
    for shown in (
        "die 2 no unit",
        "unit 1",
        "A 6, B 7:10, C 11",
        "B: 4 ports",
        "HBM banks: 512 MiB",
    ):
        assert shown in text
    assert f"{result.checked.predicted_on_device.cycles:,} cycles" in text
    roofline = text[text.index("Roofline") : text.index("Where the cycles go")]
    assert " up " in roofline and "2 x 64 x 64" in roofline


def test_a_starved_design_gets_the_page_that_shows_why_and_always_the_same():
    first, second = (report(SPEC.replace(a_width=1), size=(1, 1, 1)) for _ in range(2))
    assert not first.ok
    assert "512 cycles to feed, 256 to compute; the array waits 50%" in Page(first.html).text
    assert "--a-width 2" in first.html
    assert first.html == second.html


def test_explore_draws_its_front(tmp_path):
    path = tmp_path / "front.html"
    result = gemmgen.explore(device="pynq-z2", dtype="int16", size=(64, 64, 64), output=path)
    html = path.read_text(encoding="utf-8")
    assert_self_contained(html)
    assert f"P{len(result.pareto)} " in Page(html).text
    assert result.flags in html


def test_only_a_page_that_nobody_edited_is_replaced(tmp_path):
    path = write_page(tmp_path / "r.html", "one\n", force=False)
    assert write_page(path, "two\n", force=False).read_text().startswith("two\n")
    path.write_text(path.read_text().replace("two", "mine"))
    with pytest.raises(gemmgen.InputError, match="already exists"):
        write_page(path, "three\n", force=False)
    assert write_page(path, "three\n", force=True).read_text().startswith("three\n")


def test_refusals_write_nothing(tmp_path, monkeypatch):
    path = tmp_path / "r.html"
    with pytest.raises(gemmgen.DesignError, match="multiple of pes"):
        report(SPEC.replace(tile_n=500), path, size=(8, 8, 8))
    with pytest.raises(gemmgen.InputError, match="needs work"):
        report(SPEC, path)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(gemmgen.ToolError, match=r'pip install "\.\[report\]"'):
        report(SPEC, path, size=(8, 8, 8))
    assert not path.exists()


def test_the_page_shows_the_targets_load_and_cycles():
    spec = gemmgen.Spec(device="u250", pes=4, lanes=4, tile_n=16, tile_m=16, units=2, target="hls")
    made = gemmgen.report(spec, size=(8, 500, 8))
    assert "HLS in all" in made.html and "RTL in all" not in made.html
    assert "the C++ fills most" in made.html
    assert f"{made.checked.predicted_on_device.cycles:,} cycles" in made.html
    assert made.checked.predicted_on_device.output == "hls"
