"""Holds the operator table to the schemas of ONNX and ONNX Runtime.

schema_digests.txt has a digest of each operator's schemas as they were when its meaning was last checked.
When one changes, read the change, fix the operator or its row, and then renew the file:

    PYTHONPATH=client/python:tests python tests/engine/ops/test_schemas.py
"""

import hashlib
import json
import re
from collections import defaultdict
from pathlib import Path

import onnx
import pytest
from onnx import AttributeProto, helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from support.daemon_process import ROOT

DIGESTS = Path(__file__).with_name("schema_digests.txt")
NEWEST = {
    "": onnx.defs.onnx_opset_version(),
    "ai.onnx.ml": onnx.defs.onnx_ml_opset_version(),
    "com.microsoft": 1,
}


def read_table():
    """The first and last opset of each operator, from the lists that test_table.c keeps true."""
    table = {}
    for section in (ROOT / "docs/operators.md").read_text().split("\n## "):
        domain = re.sub(r"^ai\.onnx$", "", section.split("\n")[0])
        for kind, first, last in re.findall(r"^\| (\w+) \| (\d+)(?: to (\d+))? \|$", section, re.MULTILINE):
            table[domain, kind] = int(first), int(last or first)
    return table


def read_schemas():
    """Each operator's versions, oldest first. ONNX Runtime's count only for operators that ONNX lacks."""
    standard = onnx.defs.get_all_schemas_with_history()
    names = {(schema.domain, schema.name) for schema in standard}
    others = [schema for schema in get_all_operator_schema() if (schema.domain, schema.name) not in names]
    schemas = defaultdict(list)
    for schema in sorted(standard + others, key=lambda schema: schema.since_version):
        schemas[schema.domain, schema.name].append(schema)
    return schemas


TABLE, SCHEMAS = read_table(), read_schemas()


def default_of(attribute):
    return AttributeProto.FromString(attribute._default_value)


def describe(schema):
    """With the prose, since a meaning can change under the same version and signature."""
    return [
        schema.since_version,
        schema.doc,
        [(port.name, port.option.name, port.description) for port in [*schema.inputs, *schema.outputs]],
        [
            (name, attribute.type.name, attribute._default_value.hex(), attribute.description)
            for name, attribute in sorted(schema.attributes.items())
        ],
        sorted(sorted(constraint.allowed_type_strs) for constraint in schema.type_constraints),
    ]


def digests():
    for domain, kind in TABLE:
        text = json.dumps([describe(schema) for schema in SCHEMAS[domain, kind]])
        yield f"{domain or 'ai.onnx'}.{kind} {hashlib.sha256(text.encode()).hexdigest()[:12]}"


def fullest_node(schema):
    """With every input, output and attribute. Only the names of the attributes, and integers, matter."""
    inputs, outputs = ["x"] * len(schema.inputs), ["y"] * len(schema.outputs)
    attributes = {name: default_of(attribute).i for name, attribute in schema.attributes.items()}
    return helper.make_node(schema.name, inputs, outputs, domain=schema.domain, **attributes)


def lacks(daemon, path, domain, opset, schemas):
    """What `inferctl check` lists."""
    graph = helper.make_graph(
        list(map(fullest_node, schemas)), "all", [], [helper.make_tensor_value_info("y", 1, [])]
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid(domain, opset)]), path)
    return {
        entry["operator"] for entry in json.loads(daemon.ctl("check", "--json", path).stdout)["unsupported"]
    }


def test_no_schema_has_changed_since_it_was_checked():
    assert sorted(set(digests()) ^ set(DIGESTS.read_text().splitlines())) == []


def test_a_row_ends_only_where_its_last_version_does():
    assert len(TABLE) > 200
    for (domain, kind), (_, last) in TABLE.items():
        ends = [schema.since_version - 1 for schema in SCHEMAS[domain, kind]]
        assert ends and last in [*ends, NEWEST[domain]], kind


def test_the_rows_know_all_that_the_schemas_allow(daemon, tmp_path):
    refused = set()
    for domain, newest in NEWEST.items():
        for opset in range(1, newest + 1):
            schemas = [
                schema
                for key, (first, last) in TABLE.items()
                if key[0] == domain and first <= opset <= last
                for schema in [each for each in SCHEMAS[key] if each.since_version <= opset][-1:]
            ]
            refused |= lacks(daemon, tmp_path / "all.onnx", domain, opset, schemas)
    assert refused == set()


@pytest.mark.parametrize("domain", NEWEST)
def test_every_operator_is_refused_in_the_next_opset(daemon, tmp_path, domain):
    schemas = [SCHEMAS[key][-1] for key in TABLE if key[0] == domain]
    refused = lacks(daemon, tmp_path / "all.onnx", domain, NEWEST[domain] + 1, schemas)
    assert len([lack for lack in refused if "known up to" in lack]) == len(schemas)


if __name__ == "__main__":
    DIGESTS.write_text("".join(f"{line}\n" for line in digests()))
