"""No class is ever served under another's name."""

import pytest

from support.web import call, tensor

GRAPHS = {
    "fixed": "(float[n,4] x) => (float[n,4] y) { y = Relu(x) }",
    "open": "(float[n,m] x) => (float[n,m] y) { y = Relu(x) }",
    "unbatched": "(float[1,4] x) => (float[1,4] y) { y = Relu(x) }",
}
# The file, the four classes' names, and the count of labels that a warning gives.
FILES = {
    "clean": ("a\nb\nc\nd", "abcd", None),
    "windows": ("\ufeffa \r\nb\r\n\tc\r\nd\r\n\r\n", "abcd", None),
    "spaced": ("\na\n\nb\n \nc\n\nd\n", "abcd", None),
    "unnamed": ("a\n\nc\nd\n\n\n", "a-cd", None),
    "background": ("\nb\nc\nd\n", "-bcd", None),
    "fewer": ("a\n\nc\n\n", "a-c-", 3),
    "header": ("name\na\nb\nc\nd\n", "----", 5),
    "ambiguous": ("a\n\nb\n\nc\n", "----", 5),
}
TWO_OUTPUTS = "(float[n,4] x) => (float[n,4] y, float[n,8] wide) { y = Relu(x) wide = Concat<axis=1>(x, x) }"
WHOLE = """input { name: "x" dims: [-1, 4] } output { name: "y" dims: [-1, 4] label_filename: "l" }"""


@pytest.fixture(scope="module")
def labelled(serve_models):
    models = {
        f"{kind}_{case}": (graph, {"labels.txt": text})
        for kind, graph in GRAPHS.items()
        for case, (text, _, _) in FILES.items()
    }
    models["two"] = (TWO_OUTPUTS, {"labels.txt": FILES["clean"][0]})
    models["whole"] = (GRAPHS["fixed"], {"config.pbtxt": WHOLE, "l": FILES["header"][0]})
    models["cyrillic"] = (GRAPHS["fixed"], {"labels.txt": "a\nкот\n".encode("cp1251")})
    return serve_models(models)


def names(daemon, model, output="y", rows=1):
    """Of the four best classes, with "-" for each that has none."""
    request = {
        "inputs": [tensor("x", [[4, 3, 2, 1]] * rows)],
        "outputs": [{"name": output, "parameters": {"classification": 4}}],
    }
    classes = call(daemon, f"/v2/models/{model}/infer", request).data
    return "".join([*each.split(":"), "-"][2] for each in classes)


def warnings(daemon, model):
    return [line for line in daemon.log().splitlines() if f'model "{model}": output' in line]


@pytest.mark.parametrize("kind", GRAPHS)
@pytest.mark.parametrize("case", FILES)
def test_labels_keep_their_classes(labelled, kind, case):
    model, (_, expected, count) = f"{kind}_{case}", FILES[case]
    assert names(labelled, model) == names(labelled, model) == expected
    (row,) = (line for line in labelled.ctl("list").stdout.splitlines() if line.startswith(f"{model} "))
    if count is None:
        assert "labels" not in row and not warnings(labelled, model)
        return
    labelled.wait_until(lambda: warnings(labelled, model), "the warning")
    (warning,) = warnings(labelled, model)
    assert all(f"{count} labels for 4 classes" in text for text in (row, warning))


def test_a_shared_file_goes_to_the_output_that_it_fits(labelled):
    assert (names(labelled, "two"), names(labelled, "two", "wide")) == ("abcd", "----")
    assert not warnings(labelled, "two")


def test_more_rows_do_not_make_room_for_a_header(labelled):
    assert names(labelled, "whole", rows=2) == "----"


def test_another_encoding_is_named(labelled):
    message = 'labels "labels.txt": line 2: this is not UTF-8 text; save it as UTF-8'
    assert call(labelled, "/v2/models/cyrillic").fails(503, message)
