"""ONNX's node tests, through the socket, at their own tolerance.

A test that known_failures.txt lists must fail as its reason says, and any other must pass.
To see each failure in one line, listed or not:

    PYTHONPATH=client/python:tests python tests/engine/test_onnx_nodes.py [REGEX]
"""

import fnmatch
import re
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

import inferd
from support.daemon_process import ROOT, Daemon
from support.graphs import assert_same_value, loaded
from support.node_cases import CASES


def read_known_failures():
    """Maps each pattern to the reason under which it stands, or to None for an exception."""
    reasons, reason = {}, ""
    for line in (Path(__file__).parent / "known_failures.txt").read_text().splitlines():
        if line.startswith(" "):
            reasons.update({each.lstrip("!"): None if each[0] == "!" else reason for each in line.split()})
        elif line and not line.startswith("#"):
            reason = line
    return reasons


KNOWN_FAILURES = read_known_failures()


def reason_for(name):
    return next((why for pattern, why in KNOWN_FAILURES.items() if fnmatch.fnmatchcase(name, pattern)), None)


def answer(client, name):
    with loaded(client, CASES[name].model_bytes) as model:
        results = client.infer(model, CASES[name].inputs)
        return [results[output] for output in CASES[name].outputs]


def answer_of_onnxruntime(name):
    case = CASES[name]
    return onnxruntime.InferenceSession(case.model_bytes).run(list(case.outputs), case.inputs)


def miss(name, results):
    pairs = zip(results, CASES[name].outputs.values(), strict=True)
    return max(np.abs(actual.astype(np.float64) - expected).max() for actual, expected in pairs)


def run_case(client, name):
    check_results(name, answer(client, name))


def check_results(name, results):
    case = CASES[name]
    for actual, (output, expected) in zip(results, case.outputs.items()):
        # As in ONNX's own runner: a bfloat16 has too few digits for the usual tolerance.
        rtol = max(case.rtol, 2**-6) if str(getattr(expected, "dtype", "")) == "bfloat16" else case.rtol
        assert_same_value(actual, expected, rtol, case.atol, f"in {output}")


@pytest.mark.parametrize("name", CASES)
def test_node(client, name):
    reason = reason_for(name)
    if reason is None:
        run_case(client, name)
        return
    if reason.startswith("Random"):
        answer(client, name)
    elif reason.startswith("ONNX Runtime"):
        with pytest.raises(AssertionError):
            run_case(client, name)
        assert miss(name, answer(client, name)) <= 1.001 * miss(name, answer_of_onnxruntime(name))
    else:
        with pytest.raises(inferd.Error):
            run_case(client, name)
    assert client.ready()
    pytest.xfail(reason)


def onnxruntime_passes(name):
    try:
        check_results(name, answer_of_onnxruntime(name))
    except (AssertionError, Fail, InvalidArgument, InvalidGraph, NoKernel):
        return False
    return True


def test_onnxruntime_passes_none_of_the_known_failures():
    assert onnxruntime_passes("add")
    assert [name for name in CASES if reason_for(name) and onnxruntime_passes(name)] == []


def test_each_known_failure_names_a_test():
    assert [pattern for pattern in KNOWN_FAILURES if not fnmatch.filter(CASES, pattern)] == []


def test_the_list_cannot_grow_behind_the_back_of_the_docs():
    passing = sum(reason_for(name) is None for name in CASES)
    assert f"{passing:,} of the {len(CASES):,}" in (ROOT / "docs/operators.md").read_text()


def report(pattern):
    names = [name for name in CASES if re.search(pattern, name)]
    passed = 0
    daemon = Daemon()
    for name in names:
        try:
            with daemon.client() as client:
                run_case(client, name)
            passed += 1
        except (inferd.Error, AssertionError) as error:
            if isinstance(error, inferd.Error) and error.code == "unavailable":
                error = f"the daemon ended with status {daemon.wait_exit()}: {daemon.log()[-2000:]}"
                daemon.close()
                daemon = Daemon()
            print(
                f"{'known ' if reason_for(name) else 'FAILED'} {name}: {' '.join(str(error).split())[:400]}"
            )
    daemon.close()
    print(f"{passed} of {len(names)} pass")


if __name__ == "__main__":
    report(sys.argv[1] if len(sys.argv) > 1 else "")
