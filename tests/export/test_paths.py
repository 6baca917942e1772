import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from flightrt.export.paths import without_paths
from tests.compiler.models import mlp, observations, published

SECRET = "/home/ada/runs/train.py"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f'File "{SECRET}", line 3', 'File "train.py", line 3'),
        ("train --from /srv/a/b.onnx --reward=~/lab/r.py", "train --from b.onnx --reward=r.py"),
        (r"from C:\Users\Ada Lovelace\runs\a.pt", "from a.pt"),
        (b"/home/ren\xe9/a.pt", "a.pt"),
        (r"\\server\ada\a.pt", "a.pt"),
        ("file:///Users/ada/a.pt", "a.pt"),
        (json.dumps({"run": r"D:\ada\a.pt", "log": "/tmp/ada/"}), json.dumps({"run": "a.pt", "log": ""})),
        *(
            (text, text)
            for text in ("https://example.org/a/b", "rad/s and m/s/s", "a / b / c", json.dumps('a\\b "c"\n'))
        ),
    ],
)
def test_an_absolute_path_is_cut_to_its_last_name(text, expected):
    assert without_paths(text) == expected


@pytest.mark.parametrize("command", [["export"], ["quantize", "--calibration", "rows.npy", "--force"]])
def test_no_route_writes_a_path(cli, command):
    model = mlp((22, 16, 4))
    graph = model.graph
    for part in (model, graph, graph.node[0], graph.input[0], graph.output[0], graph.initializer[0]):
        part.doc_string = SECRET
        part.metadata_props.add(key="origin", value=f"MIT licence, {SECRET}")
    graph.name = SECRET
    onnx.save(model, "in.onnx", save_as_external_data=True, location="ada.data", size_threshold=0)
    np.save("rows.npy", observations(100, 22))
    assert cli(command[0], "in.onnx", "-o", "out.onnx", *command[1:])[0] == 0
    assert b"ada" not in Path("out.onnx").read_bytes()
    assert onnx.load("out.onnx").metadata_props[0].value == "MIT licence, train.py"


def test_the_stack_traces_of_torchs_exporter_are_left_behind(cli):
    source = published("rslrl_external/policy.onnx")
    assert b"site-packages" in source.read_bytes()
    assert cli("export", source, "-o", "out.onnx")[0] == 0
    assert b"site-packages" not in Path("out.onnx").read_bytes()
