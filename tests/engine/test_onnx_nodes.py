"""ONNX's node tests, through the socket, at their own tolerance.

A test that known_failures.txt lists must fail without harm to the daemon, and any other must pass.
To see each failure in one line, listed or not:

    PYTHONPATH=client/python:tests python tests/engine/test_onnx_nodes.py [REGEX]
"""

import fnmatch
import re
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import inferd
from support.daemon_process import ROOT, Daemon
from support.graphs import assert_close, loaded
from support.node_cases import CASES

# Unseeded, so now and then they match by luck.
LOTTERY = "bernoulli"


def read_known_failures():
    """Maps each pattern to the reason under which it stands."""
    reasons, reason = {}, ""
    for line in (Path(__file__).parent / "known_failures.txt").read_text().splitlines():
        if line.startswith(" "):
            reasons.update(dict.fromkeys(line.split(), reason))
        elif line and not line.startswith("#"):
            reason = line
    return reasons


KNOWN_FAILURES = read_known_failures()


def reason_for(name):
    return next((why for pattern, why in KNOWN_FAILURES.items() if fnmatch.fnmatchcase(name, pattern)), None)


def run_case(client, name):
    case = CASES[name]
    with loaded(client, case.model_bytes) as model:
        results = client.infer(model, case.inputs)
        for output, expected in case.outputs.items():
            # As in ONNX's own runner: a bfloat16 has too few digits for the usual tolerance.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            assert_close(np.asarray(results[output]), expected, rtol, case.atol, f"in {output}")


@pytest.mark.parametrize("name", CASES)
def test_node(client, name):
    reason = reason_for(name)
    if reason is None:
        run_case(client, name)
        return
    failures = inferd.Error, AssertionError
    with suppress(*failures) if name.startswith(LOTTERY) else pytest.raises(failures):
        run_case(client, name)
    assert client.ready()
    pytest.xfail(reason)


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
