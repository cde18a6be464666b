import json
import shlex
from html.parser import HTMLParser

import onnx
from hypothesis import given, settings
from hypothesis import strategies as st

import mo
from mo.cli.main import main
from mo.report.latency import latency_figure
from mo.report.layered_layout import Box, place
from mo.report.markup import table
from mo.report.sections import sections
from tests.support import compiled, parse

MODEL = """g (float[N,3] x, bool c) => (y) {
    a = Identity(x)
    t = Transpose(a)
    y = If(c) <then_branch = p () => (float[3,N] s) { s = Sin(t) }, else_branch = q () => (float[3,N] k) { k = Cos(t) }>
}"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("href", "src")]

    def handle_data(self, data):
        self.texts.append(data)


def residual_blocks(count):
    blocks = " ".join(f"a{i} = Sin(x{i}) b{i} = Cos(a{i}) x{i + 1} = Add(x{i}, b{i})" for i in range(count))
    return f"g (float[2] x0) => (x{count}) {{ {blocks} }}"


def test_the_json_is_the_results_report(tmp_path):
    onnx.save(parse(MODEL), tmp_path / "m.onnx")
    result = mo.convert_model(tmp_path / "m.onnx", output_dir=tmp_path, report=tmp_path / "r.json")
    record = json.loads((tmp_path / "r.json").read_text())
    assert record == result.report
    assert record["before"]["ops"] == {"Cos": 1, "Identity": 1, "If": 1, "Sin": 1, "Transpose": 1}
    assert "Identity" not in record["after"]["ops"]
    assert record["after"]["bytes"] == (tmp_path / "m.opt.onnx").stat().st_size
    assert {each["name"]: each["changes"] for each in record["transforms"]}["remove_identity"] == 1
    assert record["verification"]["differences"] == {"y": 0}
    assert record["explanations"]["layout"][0].startswith("Transpose")


def test_the_page_draws_bodies_and_names_stay_text(tmp_path):
    model, name = parse(MODEL), "</title></svg><script>alert(1)</script><img src=x>"
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    model.graph.node[1].name = model.graph.node[2].name = name
    mo.convert_model(model, report=tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert name in page.texts
    assert {"Sin", "Cos", "If", "Transposes left", "remove_identity"} <= set(page.texts)
    assert "svg" in page.tags
    assert not {"script", "img", "link"} & page.tags
    assert all(link.startswith("#") for link in page.links)


def test_the_pages_command_gives_the_same_bytes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(MODEL), "@my model.onnx")
    flags = {"rename": {"x": "<b>"}, "dims": {"N": (1, 4)}, "no_verify": True}
    mo.convert_model(tmp_path / "@my model.onnx", output_dir=tmp_path / "out/a.onnx", report="r.html", **flags)
    page = Page(tmp_path / "r.html")
    command = 'mo "./@my model.onnx" -o a.onnx --rename "x=<b>" --dims "N=1..4"'
    assert command in "".join(page.texts)
    assert main([*shlex.split(command)[1:], "--no_verify"]) == 0
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "out/a.onnx").read_bytes()
    assert {"<b>", " was x", "not measured"} <= set(page.texts)
    assert "add --benchmark" in "".join(page.texts)


def test_the_page_of_a_comparison_names_both_models(tmp_path):
    for name in "ab":
        onnx.save(parse("g (float[N] x) => (y) { y = Sin(x) }"), tmp_path / f"{name}.onnx")
    mo.compare(tmp_path / "a.onnx", tmp_path / "b.onnx", dims="N=2", report=tmp_path / "r.html")
    assert 'mo a.onnx --compare b.onnx --dims "N=2"' in "".join(Page(tmp_path / "r.html").texts)


def test_the_latency_is_that_of_benchmark_or_else_of_quantize_or_tune():
    record = {"benchmark": None, "quantization": None, "tuning": {"inputs": ["x[1]"], "ratio": 0.8}}
    assert latency_figure(record) == "0.80 of the untuned"
    record["quantization"] = {"latency": {"before_ms": 4, "after_ms": 3}}
    assert latency_figure(record) == "4 ms → 3 ms"
    record["benchmark"] = {"sizes": [{"before_ms": 2.5, "after_ms": 1.25}]}
    assert latency_figure(record) == "2.5 ms → 1.25 ms"


def test_ports_share_a_row_only_if_they_are_alike_before_and_after(tmp_path):
    inputs = ", ".join(f"float[2] past{n}" for n in range(30))
    model = parse(f"g ({inputs}) => (y) {{ y = Sum({', '.join(f'past{n}' for n in range(30))}) }}")
    mo.convert_model(model, input="past7{f16}", report=tmp_path / "r.html", no_verify=True)
    texts = Page(tmp_path / "r.html").texts
    assert {"past*", " 29 of them, past0 to past29"} <= set(texts)
    assert texts[texts.index("past7") :][:3] == ["past7", "float[2]", "float16[2]"]


def test_a_long_table_keeps_every_row_and_only_long_words_may_break():
    made = table(("name", "kind"), [("/a/long/name/of/a/layer", "Conv")] * 50)
    assert [row.get("class") for row in made.iter("tr")] == [""] * 21 + ["more"] * 30
    assert [cell.get("class") for cell in made.iter("td")][:2] == ["long", ""]
    assert made.findtext("details/summary") == "All 50 rows"


def test_a_long_graph_is_cut_between_its_blocks():
    parts = list(sections(compiled(residual_blocks(60)).graph))
    assert sum(map(len, parts)) == 181
    assert all(12 <= len(ops) <= 40 and ops[0].type == "Sin" for ops in parts)


def test_the_page_of_a_huge_graph_says_what_it_leaves_out(tmp_path, monkeypatch):
    monkeypatch.setattr("mo.report.drawing._MOST_SECTIONS", 2)
    mo.convert_model(parse(residual_blocks(60)), report=tmp_path / "r.html", no_verify=True)
    texts = Page(tmp_path / "r.html").texts
    assert {"the same ops as 1", "The last 103 ops are not drawn."} <= set(texts)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sets(st.integers(0, 30), max_size=3), min_size=1, max_size=20))
def test_boxes_never_overlap_and_edges_go_down_one_row(parents):
    boxes = []
    for indices in parents:
        boxes.append(
            Box(50 + 10 * len(indices), [boxes[i] for i in sorted({i % len(boxes) for i in indices if boxes})])
        )
    placed = place(boxes)
    assert all(upper.row + 1 == box.row for box in placed for upper in box.above)
    pairs = [(a, b) for a in placed for b in placed if a is not b and a.row == b.row]
    assert all(abs(a.x - b.x) > (a.width + b.width) / 2 for a, b in pairs)


def test_dims_of_one_name_are_shown_as_one():
    model = parse("g (float[n,3] a, float[n,3] b) => (y) { y = Add(a, b) }")
    assert mo.inspect_model(model, tensors="y").split()[:2] == ["y", "float[n,3]"]
