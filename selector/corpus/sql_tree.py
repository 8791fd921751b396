"""What a condition reads, from the syntax tree that DuckDB gives as JSON."""

import re
from collections.abc import Container, Iterator
from typing import Any

from selector.errors import UsageError

Node = dict[str, Any]
Path = tuple[str, ...]  # of a field, such as ("meta", "language")

BEYOND_THE_RECORD = ("SUBQUERY", "WINDOW", "STAR", "POSITIONAL_REFERENCE", "PARAMETER")
# DuckDB marks these as it does `year`, which depends on no more than the time zone.
CLOCKS = ("now", "today", "ago", "age", "transaction_timestamp", "getvariable", "pg_sleep")
CLOCK_STARTS = ("current_", "get_current_")
ARITHMETIC = "+ - * / // % ** abs round floor ceil sqrt ln log greatest least OPERATOR_COALESCE".split()
ISO_DATE = r"^\d{4}-\d\d"
ORDERINGS = ("LESSTHAN", "GREATERTHAN", "BETWEEN")


def check_reads_only_the_record(tree: Node, volatile: Container[str]) -> None:
    for node in _nodes(tree):
        name = node.get("function_name", "").lower()
        if name in volatile or name in CLOCKS or name.startswith(CLOCK_STARTS) or node["class"] in BEYOND_THE_RECORD:
            what = f"{name}()" if name else f"a {node['class'].lower().replace('_', ' ')}"
            raise UsageError(f"--where may read only the record's own fields, so it cannot have {what}")


def fields_in(tree: Node) -> list[Path]:
    """Leave out a lambda's arguments, and what lies within another of the fields."""
    lambdas = (node for node in _nodes(tree) if node.get("syntax_type") == "LAMBDA_KEYWORD")
    arguments = {path[0] for node in lambdas for path in _paths(node["lhs"])}
    paths = {path for path in _paths(tree) if path[0] not in arguments}
    return sorted(path for path in paths if not any(path[:size] in paths for size in range(len(path))))


def numbers_in(tree: Node) -> frozenset[Path]:
    """Return the fields that are compared with a number, or by size with one another."""
    return frozenset(
        path
        for paths, literals, is_by_size in _comparisons(tree)
        if (literals or is_by_size) and all(each.get("kind") in ("INTEGER", "NUMERIC") for each in literals)
        for path in paths
    )


def dates_in(tree: Node) -> frozenset[Path]:
    """Return the fields that are compared by size with the text of a date."""
    return frozenset(
        path
        for paths, literals, is_by_size in _comparisons(tree)
        if is_by_size and any(re.match(ISO_DATE, each.get("text", "")) for each in literals)
        for path in paths
    )


def _comparisons(tree: Node) -> Iterator[tuple[list[Path], list[dict[str, str]], bool]]:
    """Yield the fields that each compares, the literals of its other operands, and whether it goes by size."""
    for node in _nodes(tree):
        if node["type"].startswith("COMPARE_"):
            operands = [each for child in _children(node) for each in _operands(child)]
            paths = [tuple(each["column_names"]) for each in operands if each["class"] == "COLUMN_REF"]
            literals = [each.get("literal", {}) for each in operands if each["class"] != "COLUMN_REF"]
            yield paths, literals, any(word in node["type"] for word in ORDERINGS)


def _operands(node: Node) -> list[Node]:
    if node.get("function_name", node["type"]) not in ARITHMETIC:
        return [node]
    return [each for child in _children(node) for each in _operands(child)]


def _children(tree: Any) -> Iterator[Node]:
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from [branch] if isinstance(branch, dict) and "class" in branch else _children(branch)


def _nodes(tree: Node) -> Iterator[Node]:
    yield tree
    for child in _children(tree):
        yield from _nodes(child)


def _paths(tree: Node) -> list[Path]:
    return [tuple(node["column_names"]) for node in _nodes(tree) if node["class"] == "COLUMN_REF"]
