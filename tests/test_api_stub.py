import ast
import inspect

import facekit
from tests.api_stub import STUB, stub


def test_the_stub_is_up_to_date():
    assert STUB.read_text("utf-8") == stub(), "An option has changed. Run `python -m tests.api_stub`."


def test_an_editor_sees_the_parameters_that_a_call_takes():
    functions = {node.name: node.args for node in ast.parse(stub()).body if isinstance(node, ast.FunctionDef)}
    assert {*functions, "InputError"} == set(facekit.__all__)
    for name, seen in functions.items():
        taken = inspect.signature(getattr(facekit, name)).parameters.values()
        assert [one.arg for one in seen.args] == [one.name for one in taken if one.kind != one.KEYWORD_ONLY]
        assert [one.arg for one in seen.kwonlyargs] == [one.name for one in taken if one.kind == one.KEYWORD_ONLY]
