"""Code as text, less its comments, docstrings, annotations and layout."""

import ast
import dis
import functools
import importlib.util
import linecache
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from rfcube.usercode.ownership import is_installed

# Instructions that differ between a file and a notebook's cell, for the same source.
_CALL_PROTOCOL = {"PUSH_NULL", "NOP", "EXTENDED_ARG"}


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _steps(code: CodeType) -> list[dis.Instruction]:
    return [x for x in dis.get_instructions(code) if x.opname not in _CALL_PROTOCOL]


def _bytecode(code: CodeType) -> list[Any]:
    """Less its positions in a file."""
    steps = _steps(code)
    offsets = [step.offset for step in steps]

    def argument(step: dis.Instruction) -> Any:
        if isinstance(step.argval, CodeType):
            return _bytecode(step.argval)
        if step.opcode in dis.hasjrel:
            return int(np.searchsorted(offsets, step.argval))
        if isinstance(step.argval, frozenset):
            return sorted(map(repr, step.argval))
        return repr(step.argval)

    named = [(step.opname, argument(step)) for step in steps]
    return [code.co_varnames, named]


@functools.lru_cache(maxsize=8)
def _parsed(source: str | bytes) -> tuple[ast.Module, CodeType]:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source), compile(source, "", "exec", dont_inherit=True)


def _without_notes(definition: ast.AST) -> ast.Module:
    tree = ast.parse(ast.unparse(definition))
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Module):
            node.body = node.body[ast.get_docstring(node) is not None :]
        if isinstance(node, ast.AnnAssign) and node.value:
            node.annotation = ast.Constant(None)
    return tree


def function_text(code: CodeType) -> str:
    """Its source, which unlike bytecode is the same in every Python; or else its bytecode.

    The file may have been edited since it was loaded, so the source must compile to this code.
    """
    running = _bytecode(code)
    with suppress(SyntaxError, ValueError):
        tree, compiled = _parsed("".join(linecache.getlines(code.co_filename)))
        namesakes = [x for x in nested_code(compiled) if x.co_qualname == code.co_qualname]
        lines = [x.co_firstlineno for x in namesakes if _bytecode(x) == running]
        line = min(lines, key=lambda x: abs(x - code.co_firstlineno))
        (definition,) = (
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.FunctionDef | ast.Lambda)
            and line == min(x.lineno for x in [node, *getattr(node, "decorator_list", [])])
        )
        if isinstance(outer := _without_notes(definition).body[0], ast.FunctionDef):
            outer.name, outer.decorator_list = "_", []
        return ast.unparse(outer)
    return repr(running)


def _imports(code: CodeType, package: str | None) -> Iterator[list[str]]:
    """The parts of each dotted name that might be a module that this code imports."""
    for steps in map(_steps, nested_code(code)):
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with suppress(ImportError):
                    name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                    yield from ([*name.split("."), x] for x in members.argval or ["*"])


def imported_texts(code: CodeType, package: str | None) -> list[str]:
    """The whole of each module of the user's that this code imports as it runs, at any depth."""
    texts: dict[str, str] = {}
    names = list(_imports(code, package))
    for parts in names:
        for name in (".".join(parts[: end + 1]) for end in range(len(parts))):
            try:
                spec = importlib.util.find_spec(name)
                if spec is None or parts[0] == "rfcube" or is_installed(file := spec.origin or ""):
                    break
                if name not in texts and file.endswith(".py"):
                    tree, compiled = _parsed(Path(file).read_bytes())
                    texts[name] = ast.unparse(_without_notes(tree))
                    names += _imports(compiled, spec.parent)
            except ImportError, ValueError, OSError, SyntaxError:  # the run will say so
                break
    return list(texts.values())
