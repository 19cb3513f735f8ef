import json
from xml.etree import ElementTree

import numpy as np
import pytest

import workbench as wb
from workbench.views.debug import frame_document, tensor_document


def test_a_small_tensor_shows_every_number():
    assert tensor_document(np.arange(8).reshape(2, 2, 2))["grid"] == {
        "cells": [["0", "1"], ["2", "3"], ["4", "5"], ["6", "7"]],
        "rows": ["0,0", "0,1", "1,0", "1,1"],
    }
    vector = tensor_document(np.arange(10))["grid"]
    assert (vector["rows"], vector["cells"][1]) == (["0", "8"], ["8", "9"])


def test_a_large_tensor_has_numpys_statistics(rng):
    value = rng.normal(3, 2, (300, 70))
    value[:30] = 0
    shown = tensor_document(value)
    assert shown["histogram"] == np.histogram(value, 24)[0].tolist()
    statistics = dict(shown["statistics"])
    assert statistics.pop("zeros") == "10%"
    assert statistics == {name: f"{getattr(value, name)():.4g}" for name in statistics}


def test_a_heat_map_hides_no_single_element():
    value = np.zeros((320, 480), "float32")
    value[5, 5], value[15, 479], value[25, 0], value[319, 479] = np.nan, -np.inf, -4, 2
    shown = tensor_document(value)
    rows = shown["heat"]["rows"]
    marked = {(y, x): c for y, row in enumerate(rows) for x, c in enumerate(row) if c != "m"}
    assert marked == {(0, 0): "!", (1, 47): "*", (2, 0): "a", (31, 47): "s"}
    assert (shown["nan"], shown["infinite"], shown["heat"]["scale"]) == (1, 1, ("-4", "4"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "value",
    [
        np.full(200, np.nan),
        np.full((20, 20), 7),
        np.zeros((3, 50, 1, 2), "float16"),
        np.linspace(-1, 1, 200) * 1.7e308,
        np.linspace(0, 1, 200) * 1e-320,
        1 + np.arange(200) % 2 * 2e-16,
        np.arange(200) % 2 == 0,
        np.arange(200) * 1j,
        np.arange(-128, 128).astype("int8"),
        np.full(200, 2**64 - 1, "uint64"),
    ],
)
def test_awkward_tensors(value):
    shown = json.loads(json.dumps(tensor_document(value), allow_nan=False))
    assert sum(shown["histogram"]) == np.isfinite(value).sum()
    assert all(letter == "!" or "a" <= letter <= "y" for letter in "".join(shown["heat"]["rows"]))
    assert not any("inf" in text or "NaN" in text for _, text in shown["statistics"])


def test_the_elements_behind_a_nan_are_marked_through_broadcasting():
    with wb.Graph() as g:
        a, b = wb.constant([[1.0], [0.0]], name="a"), wb.constant([1.0, 2.0, 0.0], name="b")
        y = wb.op("RealDiv", a, b, name="y")
    frame = wb.Session(g).debug(y).find_nan()
    assert frame_document(frame)["marks"] == [("a", 1), ("b", 2), ("y", 5)]


def test_names_stay_text(tmp_path):
    name = "<img src=x onerror=alert(1)>"
    (tmp_path / "g.pbtxt").write_text(
        f'node {{ name: "{name}" op: "Placeholder" attr {{ key: "dtype" value {{ type: 1 }} }} }}'
        f'node {{ name: "y" op: "Log" input: "{name}" }}'
    )
    debugger = wb.Session(wb.load_graph(tmp_path / "g.pbtxt")).debug("y", {name: [np.nan]})
    debugger.find_nan()
    for shown in (debugger, debugger.frame("y")):
        page = ElementTree.fromstring(shown._repr_html_())
        assert name in "".join(page.itertext())
        assert page.find(".//img") is None
        assert "mathjax_ignore" in page.get("class")  # or "$a$" would be typeset


@pytest.mark.parametrize(
    ("dtype", "text"), [("float32", "1.0000001"), ("float64", "1.000000000001")]
)
@pytest.mark.parametrize("size", [2, 1000])
def test_a_number_just_outside_an_ops_domain_is_not_rounded_into_it(dtype, text, size):
    with wb.Graph() as g:
        y = wb.op("Acos", wb.placeholder(dtype, name="x"))
    x = np.full(size, 0.5, dtype)
    x[1] = text
    frame = wb.Session(g).debug(y, {"x": x}).find_nan()
    assert f"Acos({text}) is nan" in frame.reason
    assert text in repr(frame).splitlines()[2]
    assert f"'{text}'" in str(tensor_document(x))
