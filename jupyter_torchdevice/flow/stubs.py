"""Give a library's qualified name the value that its stub defines.

A stub is traced like the user's code, except that all it does is recorded at the user's call, where no crossing is
made. Its definitions are read one at a time, when they are first needed.
"""

import ast
from collections.abc import Callable

from ..libraries.names import is_listed
from ..libraries.stub_files import Stub, split, stub_for
from ..source.site import Site
from .tracer import Tracer
from .values import Argument, Class, Constant, Frame, Symbol, Table, Value, is_none

_FAMILIES = "_family"  # a stub's function that gives the definition for each of many names, or None


class Stubs:
    """The stubs' globals, for one trace."""

    def __init__(self, tracer: Tracer, execute: Callable[[ast.stmt], object]) -> None:
        self._tracer, self._execute = tracer, execute
        self._globals: dict[Stub, Table] = {}
        self._members: dict[tuple[Stub, str, str], Value | None] = {}

    def find(self, name: str, site: Site) -> Value | None:
        """Return what a qualified name stands for, or None if no stub describes it."""
        if not (stub := stub_for(name)) or is_listed(name):
            return None
        module, defined, attributes = split(name)
        found = self.global_named(stub, defined, site) or self._family_member(stub, module, defined, site)
        for attribute in attributes:
            found = found and self._tracer.method(found, attribute, site)
        return found

    def class_named(self, name: str, site: Site) -> Class | None:
        """Return the stub's class for a qualified name, if there is one."""
        found = self.find(name, site)
        return self.class_named(found.name, site) if type(found) is Symbol else found if type(found) is Class else None

    def global_named(self, stub: Stub, name: str, site: Site) -> Value | None:
        """Return one of a stub's own globals, and read its definition if that has not been done."""
        if is_listed(primitive := f"{stub.package}.{name}"):
            return Symbol(primitive)
        tracer, variables = self._tracer, self._globals.setdefault(stub, {})
        if name not in variables and name in stub.definitions:
            outer = tracer.frame
            tracer.frame = Frame(stub, caller=tracer.user_frame, call=site, variables=variables)
            try:
                with tracer.memory.permanently():
                    self._execute(stub.definitions[name])
            finally:
                tracer.frame = outer
        return tracer.memory.load(variables, name)

    def _family_member(self, stub: Stub, module: str, name: str, site: Site) -> Value | None:
        if (stub, module, name) not in self._members and (choose := self.global_named(stub, _FAMILIES, site)):
            with self._tracer.memory.permanently():
                found = self._tracer.invoke(choose, site, [Argument(Constant(module)), Argument(Constant(name))])
            self._members[stub, module, name] = None if is_none(found) else found
        return self._members.get((stub, module, name))
