"""Read YAML documents from standard input and print them as JSON, or fail if one breaks its schema.

It needs the packages kubernetes-validate and kserve. The latter's classes are generated from KServe's OpenAPI schema.
"""

import ast
import importlib.util
import json
import re
import sys
from pathlib import Path

import kubernetes_validate
import yaml

KUBERNETES_VERSIONS = ("1.27", "1.37")
KSERVE_MODELS = Path(importlib.util.find_spec("kserve").origin).with_name("models")
PLAIN_TYPES = {"str": str, "int": int, "bool": bool}


def check_kubernetes(document):
    for version in KUBERNETES_VERSIONS:
        kubernetes_validate.validate(document, version, strict=True)


def kserve_members(kind):
    """A class's types by their names in JSON, and the names that it requires. Importing it would need all of KServe."""
    source = (KSERVE_MODELS / (re.sub(r"(?<!^)(?=[A-Z])", "_", kind).lower() + ".py")).read_text()
    types, names = (
        ast.literal_eval(re.search(rf"{table} = ({{.*?}})", source, re.DOTALL)[1])
        for table in ("openapi_types", "attribute_map")
    )
    required = {names[member] for member in re.findall(r"`(\w+)`, must not be `None`", source)}
    return {names[member]: types[member] for member in types}, required


def check_kserve(value, kind):
    if kind in PLAIN_TYPES:
        assert type(value) is PLAIN_TYPES[kind], f"{value!r} is no {kind}"
    elif kind == "list[V1Container]":
        check_kubernetes({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "x"}, "spec": {"containers": value}})
    elif kind == "V1ObjectMeta":
        check_kubernetes({"apiVersion": "v1", "kind": "Pod", "metadata": value})
    elif kind.startswith("list["):
        assert isinstance(value, list), f"{value!r} is no list"
        for item in value:
            check_kserve(item, kind[5:-1])
    elif kind.startswith("dict(str, "):
        for item in value.values():
            check_kserve(item, kind[10:-1])
    else:
        types, required = kserve_members(kind)
        assert required <= value.keys() <= types.keys(), f"{kind} cannot have just {list(value)}"
        for name, member in value.items():
            check_kserve(member, types[name])


def main():
    documents = list(yaml.safe_load_all(sys.stdin))
    for document in documents:
        group, _, version = document["apiVersion"].partition("/")
        if group == "serving.kserve.io":
            check_kserve(document, version.capitalize() + document["kind"])
        else:
            check_kubernetes(document)
    json.dump(documents, sys.stdout)


if __name__ == "__main__":
    main()
