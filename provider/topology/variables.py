"""A Cluster's variables as patches see them: with defaults, overrides and the built-in ones."""

import difflib
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from provider.kube.objects import unfilled_variable
from provider.model.findings import Code, Finding, error
from provider.model.places import Place, within
from provider.topology.classes import ClassCluster, ClusterClass, Schema, Value
from provider.topology.template_functions import generated

IP_FAMILY = "builtin.cluster.network.ipFamily"
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "object": (dict,),
    "array": (list,),
}


class Given(NamedTuple):
    value: Any
    origin: Place


Variables = dict[str, Given]


def cluster_variables(
    cluster: ClassCluster, cluster_class: ClusterClass, topology: Place, findings: list[Finding]
) -> Variables:
    written = within(topology, "variables")
    variables = given_variables(cluster.spec.topology.variables, cluster_class, written, findings)
    for position, variable in enumerate(cluster_class.spec.variables):
        if variable.name in variables:
            continue
        if variable.schema.root.default is not None:
            origin = within(class_place(cluster_class), "variables", position, "schema", "openAPIV3Schema", "default")
            variables[variable.name] = Given(_defaulted(None, variable.schema.root), origin)
        elif variable.required:
            message = (
                f"ClusterClass/{cluster_class.metadata.name} requires the variable {variable.name}, which has no "
                "default; add it to spec.topology.variables"
            )
            findings.append(error(Code.BAD_VARIABLE, message, written))
    return variables


def given_variables(
    values: Sequence[Value], cluster_class: ClusterClass, written: Place, findings: list[Finding]
) -> Variables:
    """Checks and defaults the values. Keeps only variables that the class defines, as its patches see no others."""
    schemas = {variable.name: variable.schema.root for variable in cluster_class.spec.variables}
    defined_elsewhere = any(patch.external.discover_variables_extension for patch in cluster_class.spec.patches)
    variables: Variables = {}
    for position, (name, value, definer) in enumerate((v.name, v.value, v.definition_from) for v in values):
        at, problems = within(written, position, "name"), []
        if definer not in ("", "inline") or (name not in schemas and defined_elsewhere):
            continue
        if name not in schemas:
            problems = [(at, f"{name} is not defined in the ClusterClass; {instead(name, schemas)}")]
        elif name in variables:
            problems = [(at, f"{name} is set twice; remove one")]
        elif (value := _defaulted(value, schemas[name])) is None:
            problems = [(at, f"{name} has no value; give it one")]
        else:
            variables[name] = Given(value, within(written, position, "value"))
            problems = list(_problems(name, value, schemas[name], variables[name].origin))
        findings += (error(Code.BAD_VARIABLE, f"the variable {problem}", at) for at, problem in problems)
    return variables


def class_place(cluster_class: ClusterClass) -> Place:
    return Place("spec", "ClusterClass", cluster_class.metadata.name, cluster_class.metadata.namespace)


def instead(name: str, names: Iterable[str]) -> str:
    """The fix for a name that is none of these."""
    names = list(names)
    if near := difflib.get_close_matches(name, names, n=1):
        return f"did you mean {near[0]}?"
    return f"use one of {', '.join(names)}" if names else "remove it"


def cluster_builtins(cluster: ClassCluster, owned: dict[str, str]) -> dict[str, Any]:
    metadata, network = cluster.metadata, cluster.spec.cluster_network
    namespace, name = cluster.class_key
    ranges = {
        "serviceDomain": network.service_domain,
        "services": network.services.cidr_blocks,
        "pods": network.pods.cidr_blocks,
        "ipFamily": _ip_family(cluster),
    }
    builtins = {
        "name": metadata.name,
        "namespace": metadata.namespace,
        "uid": metadata.uid or generated("builtin.cluster.uid"),
        "metadata": {"labels": metadata.labels | owned, "annotations": metadata.annotations},
        "topology": {
            "version": cluster.spec.topology.version,
            "class": name,
            "classNamespace": namespace,
            "classRef": {"name": name, "namespace": namespace},
        },
        "network": {key: value for key, value in ranges.items() if value},
    }
    return {key: value for key, value in builtins.items() if value}


def _ip_family(cluster: ClassCluster) -> str | None:
    """Cluster API set it up to v1.10, the last release without v1beta2."""
    network = cluster.spec.cluster_network
    blocks = network.pods.cidr_blocks or network.services.cidr_blocks or []
    if not cluster.api_version.endswith("/v1beta1") or not (blocks or network.service_domain):
        return None
    families = {"IPv6" if ":" in block else "IPv4" for block in blocks} or {"IPv4"}
    return families.pop() if len(families) == 1 else "DualStack"


def schema_problems(name: str, schema: Schema, at: Place) -> Iterator[tuple[Place, str]]:
    """What Cluster API would reject in a variable's definition. Each text completes "the variable ..."."""
    if schema.type not in _TYPES and (schema.type or not (schema.keeps_unknown or schema.int_or_string)):
        yield within(at, "type"), f"{name} has no valid type; {instead(schema.type, _TYPES)}"
    elif schema.type == "array" and not schema.items:
        yield at, f"{name} is an array with no items; add their schema"
    elif schema.properties and schema.additional_properties:
        yield at, f"{name} has both properties and additionalProperties; remove one"
    elif schema.default is not None:
        yield from _problems(f"{name}'s default", _defaulted(None, schema), schema, within(at, "default"))
    for key, inner in schema.properties.items():
        yield from schema_problems(f"{name}.{key}", inner, within(at, "properties", key))
    for key, other in (("items", schema.items), ("additionalProperties", schema.additional_properties)):
        if other:
            yield from schema_problems(f"{name}[*]", other, within(at, key))


def _defaulted(value: Any, schema: Schema) -> Any:
    """An object that is absent, and has no default itself, does not get those of its properties."""
    value = schema.default if value is None else value
    if isinstance(value, list) and schema.items:
        return [_defaulted(item, schema.items) for item in value]
    if not isinstance(value, dict):
        return value
    other = schema.additional_properties or Schema()
    keys = dict.fromkeys([*value, *schema.properties])
    filled = {key: _defaulted(value.get(key), schema.properties.get(key, other)) for key in keys}
    return {key: item for key, item in filled.items() if item is not None}


def _problems(name: str, value: Any, schema: Schema, at: Place) -> Iterator[tuple[Place, str]]:
    """What Cluster API would reject in the value. Patterns, formats and CEL rules are not judged."""
    shown = json.dumps(value)[:60]
    kind = int if isinstance(value, float) and value.is_integer() else type(value)
    if kind not in _TYPES.get(schema.type, (kind,)):
        yield at, f"{name} {unfilled_variable(value) or f'is {shown}; give a value of the type {schema.type}'}"
    elif schema.enum and value not in schema.enum:
        yield at, f"{name} is {shown}; use one of {', '.join(map(json.dumps, schema.enum))}"
    elif kind in (int, float) and schema.minimum is not None and value < schema.minimum:
        yield at, f"{name} is {shown}; give at least {schema.minimum:g}"
    elif kind in (int, float) and schema.maximum is not None and value > schema.maximum:
        yield at, f"{name} is {shown}; give at most {schema.maximum:g}"
    elif kind is str and not _is_between(len(value), schema.min_length, schema.max_length):
        yield at, f"{name} is {shown}; keep to its schema's minLength and maxLength"
    elif kind is list and not _is_between(len(value), schema.min_items, schema.max_items):
        yield at, f"{name} is {shown}; keep to its schema's minItems and maxItems"
    elif isinstance(value, list) and schema.items:
        for position, item in enumerate(value):
            yield from _problems(f"{name}[{position}]", item, schema.items, within(at, position))
    elif isinstance(value, dict):
        yield from ((at, f"{name}.{key} is required; add it") for key in schema.required if key not in value)
        for key, item in value.items():
            if inner := schema.properties.get(key, schema.additional_properties):
                yield from _problems(f"{name}.{key}", item, inner, within(at, key))
            elif schema.type and not schema.keeps_unknown:
                yield within(at, key), f"{name}.{key} is not in its schema; {instead(key, schema.properties)}"


def _is_between(count: int, least: int | None, most: int | None) -> bool:
    return count >= (least or 0) and (most is None or count <= most)
