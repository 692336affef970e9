"""Thousands of values that stay live across nodes whose shapes depend on data."""

import numpy as np
import pytest

from support.text_models import check_model, parse

# Each gives the same numbers back, in a shape that only the run knows.
BARRIERS = {
    "eval": "b{0} = Compress<axis = 0>(a{0}, keep)",
    "shape": "m{0} = ReduceMin(a{0}) z{0} = Mul(m{0}, zero) i{0} = Cast<to = 7>(z{0}) b{0} = Reshape(a{0}, i{0})",
}


@pytest.mark.parametrize("barrier", BARRIERS)
def test_each_is_found_again_and_can_be_an_output(client, barrier):
    count = 700
    body = ["b0 = Identity(x)"]
    for index in range(1, count):
        body += [f"a{index} = Add(b{index - 1}, one)", BARRIERS[barrier].format(index)]
    # These free half of them in another order, and the rest live until the last node.
    body.append("s1 = Identity(x)")
    body += [f"s{index + 2} = Sub(b{count - index}, s{index})" for index in range(1, count, 2)]
    body.append(f"y = Concat<axis = 0>({', '.join(f'b{index}' for index in range(0, count, 2))})")
    model = parse(f"""g (float[n] x, bool[n] keep) => (float[?] y, float[?] s{count + 1}, float[?] a600)
        <float one = {{1}}, float zero = {{0}}> {{ {" ".join(body)} }}""")
    x, alternating = np.arange(40, dtype=np.float32), np.arange(40, dtype=np.float32)
    for index in range(1, count, 2):
        alternating = x + count - index - alternating
    expected = [np.concatenate([x + index for index in range(0, count, 2)]), alternating, x + 600]
    check_model(client, model, {"x": x, "keep": np.ones(40, bool)}, expected)
