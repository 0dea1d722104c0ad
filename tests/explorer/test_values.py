"""The Values tab, and images as `data=`."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

import loopscope as ls
from loopscope.inspection.timing import problem_of
from loopscope_explorer import explore
from loopscope_explorer.panels.pictures import picture_of
from loopscope_explorer.panels.values import planes_of
from loopscope_explorer.state.actions import perform

PHOTO = np.random.default_rng(0).integers(0, 256, (6, 8, 3), "uint8")


def decoded(source):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))))


def taken(shape, value, dtype="float32"):
    schedule = ls.Schedule(ls.ops.relu(ls.placeholder(shape, dtype=dtype, name="X")))
    return problem_of(schedule, data=value).given["X"]


def test_images_are_taken_as_people_have_them():
    h, w, indexed = ls.var("h"), ls.var("w"), Image.fromarray(PHOTO).quantize(16)
    for value, expected in [
        (PHOTO, PHOTO),
        ({"X": Image.fromarray(PHOTO)}, PHOTO),
        (indexed, indexed.convert("RGB")),
        (PHOTO[..., ::-1] / 255, PHOTO[..., ::-1] / 255),
    ]:
        np.testing.assert_array_equal(taken((h, w, 3), value), np.asarray(expected, "float32"), strict=True)
    with_alpha = Image.fromarray(PHOTO).convert("RGBA")
    for shape, value, advice in [
        ((h, w), PHOTO, '.convert("L")'),
        ((1, 3, h, w), PHOTO, "np.asarray(...).transpose(2, 0, 1)[None]"),
        ((3, 6, 8), with_alpha, "np.asarray(...)[..., :3].transpose(2, 0, 1)"),
        ((5, 5, 3), PHOTO, "crop or resize"),
        ((h, w), "cat.png", "PIL.Image.open"),
    ]:
        with pytest.raises(ls.ArgumentError) as refusal:
            taken(shape, value)
        assert advice in str(refusal.value)
    with pytest.raises(ls.ArgumentError, match="must be uint8, but is float64"):
        taken((h, w, 3), PHOTO / 255, "uint8")


def test_pictures_keep_their_colours_and_mark_what_is_not_finite():
    with_alpha = np.dstack([PHOTO, PHOTO[..., 0]])
    for array, expected in [(PHOTO, PHOTO), (PHOTO / 255, PHOTO), (PHOTO // 2, PHOTO // 2), (with_alpha, with_alpha)]:
        np.testing.assert_array_equal(decoded(picture_of(array).source), expected)
    source, legend = picture_of(np.array([[[-1e308], [1e308], [np.nan], [-np.inf]]]))
    assert decoded(source).tolist() == [[[0, 0, 0], [255, 255, 255], [255, 0, 255], [0, 200, 255]]]
    assert legend == "black -1e+308, white 1e+308; magenta: 1 NaN; cyan: 1 infinite"
    assert picture_of(np.full((2, 2, 1), np.nan)).legend == "magenta: 4 NaN"
    likeliest = {(9, 9, 3): (0, 1, 2), (2, 4, 9, 9): (2, 3, 1), (8, 9, 9, 1): (1, 2, None), (3, 3, 3): (1, 2, None)}
    assert {shape: planes_of(shape)[0] for shape in likeliest} == likeliest


def test_every_kind_of_tensor_is_shown_with_its_true_values():
    def shown(tensor, **choice):
        perform(ex._bench, "show", tab="values", tensor=tensor, slices={tensor: choice})
        assert ex.wait(120)
        return json.loads(json.dumps(ex._page.tab, allow_nan=False))

    X, none = ls.placeholder((2, ls.var("n"), 5), dtype="int64", name="X"), ls.placeholder((0, 4), name="none")
    k, given = ls.reduce_axis(5, name="k"), np.arange(12_000).reshape(2, 1200, 5) + 2**60
    row = ls.compute((5,), lambda j: X[1, 7, j] - X[0, 0, 0], name="row")
    total = ls.compute((), lambda: ls.sum(row[k], axis=k), name="total")
    ex = explore([total, ls.ops.relu(none)], data={"X": given}, baseline=False)
    try:
        tab = shown("X", index=[1, 1190, 99])
        assert tab["numbers"]["cells"] == [[str(each)] for each in given[1, 1190:, 4]]
        assert "your own data" in tab["origin"] and "1 row in 3" in tab["pictures"][0]["legend"]
        assert decoded(tab["pictures"][0]["source"]).shape == (400, 5)
        tab = shown("X", plane=tab["planes"].index("X[:, i1, :]"), index=[0, 7, 0])
        assert tab["numbers"]["cells"] == given[:, 7].astype(str).tolist()
        assert shown("row")["numbers"]["cells"] == [[str(6035 + j) for j in range(5)]]
        tab = shown("total")
        assert tab["numbers"]["cells"] == [["30185"]] and "not by the kernel" in tab["origin"]
        assert "no elements" in shown("none")["empty"]
    finally:
        ex.close()
