"""Holds what inferd lacks against what ONNX Runtime's CPU provider runs."""

import re

from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def
from test_schemas import TABLE

from support.daemon_process import ROOT

KERNELS = [kernel for kernel in get_all_opkernel_def() if kernel.provider == "CPUExecutionProvider"]


def test_the_docs_list_each_operator_that_is_left():
    section = (ROOT / "docs/operators.md").read_text().split("\n## What is left\n")[1].split("\n\n")[0]
    listed = set(re.findall(r"`([\w.]+)`", section))
    left = {
        kernel.domain if kernel.domain.endswith("nchwc") else kernel.op_name
        for kernel in KERNELS
        if (kernel.domain, kernel.op_name) not in TABLE
    }
    assert left == listed


def test_an_operator_starts_no_later_than_in_onnxruntime():
    firsts = {key: first for key, (first, _) in TABLE.items()}
    assert [
        each.op_name for each in KERNELS if firsts.get((each.domain, each.op_name), 0) > each.version_range[0]
    ] == []
