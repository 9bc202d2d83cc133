"""Bring an edit to the functions that were defined by the old text, and so to every instance of their classes."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, is_dataclass
from difflib import SequenceMatcher
from functools import update_wrapper
from types import CodeType, FunctionType
from typing import Any

import torch

from ...source import syntax
from ...source.document import Document
from ...source.files import code_objects, compile_quietly, is_installed
from .. import private
from ..notebook import compiled, is_compiled_from
from ..observe import read
from ..observe.expressions import evaluate
from .places import live_objects
from .transaction import Journal, Step


@dataclass(frozen=True)
class Patch(Step):
    """Give the live functions and classes of a cell or a file the code and the defaults of its edited text."""

    before: Document
    after: Document
    namespace: dict[str, Any] = field(repr=False)
    is_one_of_two: bool = False  # whether there may be live functions from another text of the same file

    def apply(self, journal: Journal) -> Iterable[Step]:
        if self.before.writes:  # the kernel has run none of it
            return ()
        old, new = _definitions(self.before), _definitions(self.after)
        pairs = dict(zip(old, new, strict=True)) if _names(old) == _names(new) else _named_pairs(old, new)
        if pairs:
            codes = list(code_objects(compiled(self.after)))
            for function in self._live_functions():
                if (definition := self.before.definition_of(function.__code__)) in pairs:
                    self._update(function, definition, pairs[definition], codes, journal)
            self._script_again(journal)
        self._update_class_attributes(journal)
        return ()  # Undo starts from the text that the cell has by then

    def _script_again(self, journal: Journal) -> None:
        """Compile each TorchScript function anew, from a copy, since its cache knows a function by identity."""
        for name, value in list(self.namespace.items()):
            original = read.is_a(value, torch.jit.ScriptFunction) and read.attribute(value, private.SCRIPTED_ORIGINAL)
            if type(original) is FunctionType and is_compiled_from(original.__code__, self.after):
                journal.set_item(self.namespace, name, torch.jit.script(_copy_of(original)))

    def _update_class_attributes(self, journal: Journal) -> None:
        """Assign the class attributes that the edit changes, such as `device = "cuda"` in a configuration class."""
        old = _class_attributes(self.before)
        for (owner, name), node in _class_attributes(self.after).items():
            kind: Any = self.namespace.get(owner)
            has_changed = ast.dump(node) != ast.dump(old.get((owner, name), node))
            if has_changed and isinstance(kind, type) and hasattr(kind, name):
                journal.set_attribute(kind, name, value := evaluate(node, self.namespace))
                if is_dataclass(kind) and name in {declared.name for declared in fields(kind)}:
                    _set_default(vars(kind)["__init__"], name, value, journal)

    def _live_functions(self) -> list[FunctionType]:
        """Return every function that was compiled from the old text."""
        names = set(_names(_definitions(self.before)))
        functions = live_objects(lambda obj: type(obj) is FunctionType)
        namesakes = (function for function in functions if function.__code__.co_name in names)
        own = (function for function in namesakes if not is_installed(function.__code__.co_filename))
        found = [function for function in own if is_compiled_from(function.__code__, self.before)]
        if self.is_one_of_two and self.before.path:
            exact = set(code_objects(compile_quietly(self.before.text, str(self.before.path))))
            return [function for function in found if function.__code__ in exact]
        return found

    def _update(
        self, function: FunctionType, old: Any, new: syntax.Function, codes: list[CodeType], journal: Journal
    ) -> None:
        """Give a function the code and the changed defaults of its `new` definition."""
        matching = [code for code in codes if self.after.definition_of(code) is new]
        # A closure cannot gain a variable. It is left to be made again by the function around it.
        if len(matching) != 1 or matching[0].co_freevars != function.__code__.co_freevars:
            return
        journal.set_attribute(function, "__code__", matching[0])
        old_defaults = syntax.defaults(old)
        for name, default in syntax.defaults(new).items():
            if ast.dump(default) != ast.dump(old_defaults.get(name, default)):
                _set_default(function, name, evaluate(default, function.__globals__), journal)


def _copy_of(function: FunctionType) -> Any:
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    return update_wrapper(copy, function, updated=())


def _class_attributes(document: Document) -> dict[tuple[str, str], ast.expr]:
    classes = (node for node in document.mentioning("class") if isinstance(node, ast.ClassDef))
    return {
        (owner.name, syntax.root_name(line.targets[0] if isinstance(line, ast.Assign) else line.target)): line.value
        for owner in classes
        for line in owner.body
        if isinstance(line, ast.Assign | ast.AnnAssign) and line.value
    }


def _definitions(document: Document) -> list[syntax.Function]:
    found = (node for node in document.nodes_mentioning("def", "lambda") if isinstance(node, syntax.Function))
    return sorted(found, key=syntax.start)


def _names(definitions: list[syntax.Function]) -> list[str]:
    return [getattr(definition, "name", "<lambda>") for definition in definitions]


def _named_pairs(old: list[syntax.Function], new: list[syntax.Function]) -> dict[syntax.Function, syntax.Function]:
    """Pair definitions by name, for when an edit has added a lambda, or the user has typed another `def`."""
    before, after = ([node for node in side if not isinstance(node, ast.Lambda)] for side in (old, new))
    blocks = SequenceMatcher(None, [node.name for node in before], [node.name for node in after]).get_matching_blocks()
    return {before[block.a + index]: after[block.b + index] for block in blocks for index in range(block.size)}


def _set_default(function: FunctionType, name: str, value: object, journal: Journal) -> None:
    if name in (named := function.__kwdefaults__ or {}):
        journal.set_attribute(function, "__kwdefaults__", named | {name: value})
        return
    values, code = list(function.__defaults__ or ()), function.__code__
    values[code.co_varnames.index(name) - code.co_argcount] = value
    journal.set_attribute(function, "__defaults__", tuple(values))
