"""Masking hides what IPython's own transformer rewrites, and nothing else."""

import ast
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jupyter_torchdevice.runtime.notebook import compiled_text
from jupyter_torchdevice.source.document import Document

SPECIAL = ["%pwd", "!echo it's (", "!!ls", "x = !ls", "a, b = %sx ls", "d['='] = !ls", "len?", "a.b??", "?len"]
SPECIAL += ["%env A=\\\n1", "!pip install \\\n  a \\\n  b", "%timeit -n 1 f()", "%time !ls", "if x: y = !ls"]
PYTHON = ["", "x = 1", "# why?", "x = 1  # a = !b \\", "n = (1\n% 2)", "n = (1\n!= 2)", "n = 1 \\\n% 2", "f(a\n, b)"]
PYTHON += ['s = """\n!ls\nx = %a\nwhy?\n"""', "s = 'a = !b'", "s = '\\'('", "s = 'a\\\n%b'", "s = '#'; t = [\n1]"]
PYTHON += ["n %= 2", "s = '''a\\''''", 'def f():\n    """\n    >>> f()\n    """', "größe = '試'"]


def outline(tree, line_of=lambda line: line):
    """Each statement's line, with its code unless it stands for special syntax."""
    statements = [node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.AugAssign | ast.Expr)]
    return [
        (line_of(node.lineno), None if code == "0" or code.startswith("get_ipython()") else code)
        for node in statements
        for code in ["".join(ast.unparse(node.value).split())]
    ]


def assert_agrees_with_ipython(text):
    document = Document(text)
    assert outline(document.parsed) == outline(ast.parse(compiled_text(document)), document.line_of)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(SPECIAL + PYTHON), max_size=6),
    st.sampled_from(["", "\n \n", "%%time\n", "%%capture out\n\n"]),
    st.sampled_from(["", "  ", "\t"]),
    st.booleans(),
)
def test_it_agrees_with_ipython(statements, head, margin, in_block):
    lines = "\n".join(["first = 1", *statements]).split("\n")
    if in_block:
        lines = ["for i in x:", *(f"    {line}" for line in lines)]
    assert_agrees_with_ipython(head + "\n".join(margin + line for line in lines))


@pytest.mark.parametrize("text", [">>> if a:\n...     x = f(1)\n>>> %pwd", "In [1]: if a:\n   ...:     x = f(1)"])
def test_prompts_are_dropped(text):
    assert_agrees_with_ipython(text)
    document = Document(text)
    assert document.text_of(document.statements[0].body[0]) == "x = f(1)"


def test_timed_code_is_python():
    document = Document("if a:\n    %time f(1)\ny = %time g(2)")
    branch, assignment = document.statements
    assert [document.text_of(node.value) for node in (branch.body[0], assignment)] == ["f(1)", "g(2)"]
    assert document.masked.timed == {2: 4, 3: 10}


@pytest.mark.parametrize(
    ("head", "name"),
    [
        ("%%writefile model.py", "model.py"),
        ("\n%%file 'my code/model.py' ", "my code/model.py"),
        ("%%writefile -a model.py", None),
        ("%%writefile model.py --append", None),
        ("%%writefile {folder}/model.py", None),
        ("%%writefile notes.txt", None),
        ("%%bash", None),
    ],
)
def test_only_a_cell_that_writes_a_python_file_has_its_statements(head, name):
    document = Document(f"{head}\n\nx = f(1)\n")
    assert document.writes == name
    assert [document.text_of(node) for node in document.statements] == (["x = f(1)"] if name else [])
    assert document.masked.body == ("\nx = f(1)\n" if name else "")


def test_reading_source_needs_neither_ipython_nor_torch():
    code = "import sys, jupyter_torchdevice.source.ipynb; print({'IPython', 'torch', 'nbformat'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
