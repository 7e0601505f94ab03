"""ONNX files as embedders, with small networks in the forms that ArcFace models come in."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from streamrect import UsageError
from streamrect.recognition.embedders import load_embedder
from streamrect.recognition.gallery import open_gallery

RGB = np.random.default_rng(0).integers(0, 256, (112, 112, 3), np.uint8)


def write_network(path, *, seed=0, batch=1, side=112, channels_last=False, scales_itself=False):
    """Eight filters as large as the picture. Returns what they make of `RGB`."""
    filters = np.random.default_rng(seed).normal(size=(8, 3, side, side)).astype(np.float32)
    stored = {"filters": filters}
    steps = [("Transpose", [], {"perm": (0, 3, 1, 2)})] if channels_last else []
    if scales_itself:
        stored |= {"middle": np.float32([127.5]), "gain": np.float32([1 / 127.5])}
        steps += [("Sub", ["middle"], {}), ("Mul", ["gain"], {})]
    steps += [("Conv", ["filters"], {"kernel_shape": (side, side)}), ("Flatten", [], {})]
    shape = (side, side, 3) if channels_last else (3, side, side)
    graph = helper.make_graph(
        [
            helper.make_node(kind, [f"x{n}", *more], [f"x{n + 1}"], **attributes)
            for n, (kind, more, attributes) in enumerate(steps)
        ],
        "network",
        [helper.make_tensor_value_info("x0", TensorProto.FLOAT, (batch, *shape))],
        [helper.make_tensor_value_info(f"x{len(steps)}", TensorProto.FLOAT, (batch, 8))],
        [numpy_helper.from_array(array, name) for name, array in stored.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)]), path)
    return np.einsum("fcyx,yxc->f", filters, RGB[:side, :side] / 127.5 - 1)


@pytest.mark.parametrize(
    "form", [{}, {"batch": "N"}, {"channels_last": True}, {"scales_itself": True}], ids=str
)
def test_each_form_gets_the_input_that_it_expects(tmp_path, form):
    wanted = write_network(tmp_path / "net.onnx", **form)
    assert load_embedder(str(tmp_path / "net.onnx")).embed(RGB) == pytest.approx(wanted, abs=0.05)


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "net.onnx"
    with pytest.raises(UsageError, match="No such file"):
        load_embedder(str(path))
    path.write_text("version https://git-lfs.example/spec/v1")
    with pytest.raises(UsageError, match="not an ONNX file"):
        load_embedder(str(path))
    write_network(path, side=96)
    with pytest.raises(UsageError, match=r"112×112.*96"):
        load_embedder(str(path))


def test_a_gallery_knows_its_file_by_content(tmp_path):
    path, first, moved = (tmp_path / name for name in ("a.gallery", "first.onnx", "moved.onnx"))
    write_network(first)
    open_gallery(path, str(first), create=True)[0].save(path)
    assert open_gallery(path, None)[0].template == "arcface112"
    first.rename(moved)
    with pytest.raises(UsageError, match=r"first\.onnx is not there; pass --embedder"):
        open_gallery(path, None)
    assert open_gallery(path, str(moved))[0].embedder == str(moved)
    write_network(first, seed=1)
    with pytest.raises(UsageError, match="another model"):
        open_gallery(path, None)
