"""An edit parses, and leaves every byte outside its range alone."""

import ast
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.inputtransformer2 import TransformerManager

from jupyter_torchdevice.source import changes
from jupyter_torchdevice.source.document import Document
from jupyter_torchdevice.source.modules import Modules

words = st.text("aé試🔥 \t%!;()#=\u00a0", max_size=8)
bystanders = st.one_of(
    st.sampled_from(
        ["", "größe = 1", "!echo it's (", "%pwd", "files = !ls", "%env A=\\\n1", "n = (1\n% 2)", "n = 1 + \\\n2"]
    ),
    words.map("# {}".format),
    words.map("text = '{}'".format),
    words.map('text = """\n!{}\n"""'.format),
)
calls = st.sampled_from(["make()", "make(1)", "make(1,)", "make((1 + 2))", "make(\n'é',  # a ) b\n)", "make(*a, k=1)"])
prefixes = st.sampled_from(["", "試 = 'é'; ", "%time ", "y = ", "y = %time ", "if 1: ", "y = \\\n"])


@st.composite
def cells(draw):
    """A cell's text, with exactly one call of `make` in it."""
    prefix = draw(prefixes)
    call = draw(calls.filter(lambda call: "%" not in prefix or "\n" not in call))
    suffix = draw(st.sampled_from(["", "  # ü", "; z = 2"]))
    lines = [*draw(st.lists(bystanders, max_size=4)), prefix + call + suffix, *draw(st.lists(bystanders, max_size=3))]
    if indent := draw(st.sampled_from(["", "\t", "    "])):
        lines = ["for i in [1]:", *(indent + line for line in lines)]
    head = draw(st.sampled_from(["", "\n\n", "%%time\n", "%%capture out\n\n"]))
    newline = draw(st.sampled_from(["\n", "\r\n"])) if "%env" not in "".join(lines) else "\n"
    return (head + "\n".join(lines) + draw(st.sampled_from(["", "\n"]))).replace("\n", newline)


EDITS = {
    "append": lambda document, call: changes.append(document, call, ".MARK()"),
    "keyword": lambda document, call: changes.set_keyword(document, call, "MARK", "1"),
    "before": lambda document, call: changes.insert_before(document, document.statement_of(call), "MARK()"),
    "after": lambda document, call: changes.insert_after(document, document.statement_of(call), "MARK()"),
}


def the_call(document):
    (call,) = [node for node in ast.walk(document.parsed) if getattr(getattr(node, "func", None), "id", "") == "make"]
    return call


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(cells(), st.sampled_from(sorted(EDITS)))
def test_an_edit_parses_and_changes_nothing_else(text, name):
    document = Document(text)
    call = the_call(document)
    assert document.text_of(call).startswith("make(") and document.text_of(call).endswith(")")

    (change,) = EDITS[name](document, call)
    after = changes.edited(document, [change])
    assert after.text == text[: change.start] + change.text + text[change.start :]
    body = after.text.partition("\n")[2] if text.startswith("%%") else after.text
    ast.parse(TransformerManager().transform_cell(body))

    edited = the_call(after)
    if name == "append":
        assert after.parent(edited).attr == "MARK"
    elif name == "keyword":
        assert edited.keywords[-1].arg == "MARK" and len(edited.args) == len(call.args)
    else:
        block = after.block_of(statement := after.statement_of(edited))
        assert ast.unparse(block[block.index(statement) + (1 if name == "after" else -1)]) == "MARK()"


def test_a_library_among_the_users_folders_is_not_taken_for_their_own():
    modules = Modules([Path(__file__).parents[1]])
    assert modules("tests.support.static").path.name == "static.py"
    assert modules("jupyter_torchdevice") is None
