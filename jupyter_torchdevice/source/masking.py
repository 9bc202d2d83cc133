"""Make a cell parseable as Python, without moving any of its Python code to another line.

What is hidden is what IPython's transformer rewrites. Asking IPython would cost the command line half a second.
"""

import re
from dataclasses import dataclass, field
from textwrap import dedent

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_PYTHON_BODY = re.compile(r"\s*%%(?:time|timeit|capture|prun|torchdevice)\b")
_WRITEFILE = re.compile(
    r"""\s*%%(?:write)?file +(["']?)(?P<name>(?!-)(?:(?! -)[^\r\n"'${}])+\.py)\1[ \t]*(?:[\r\n]|\Z)"""
)
_MAY_BE_SPECIAL = re.compile(r"^[ \t\f]*[%!?,;/]|=[ \t]*[%!]|\?[ \t]*$", re.MULTILINE)
_AUTOMAGIC = re.compile(r"(?:pip|conda) (?:un)?install ")  # IPython takes a cell of one such line for its magic
_PYTHON_PROMPT = re.compile(r"[ \t]*(?:>>>|\.\.\.)[ \t]?")
_IPYTHON_PROMPT = re.compile(r"(?:(?:\[nav\]|\[ins\])? )?In \[\d+\]: |\s*\.{3,}: ?")
_TIME = re.compile(r"%time(?:it)?[ \t]+(?=[^-%!\s])")

_ESCAPE = re.compile(r"[ \t\f]*(?=[%!?,;/])")
_TOKEN = re.compile(
    r"""(?P<quote>"{3}|'{3}|["'])
      | (?P<comment>\#.*)
      | (?P<opening>[(\[{])
      | (?P<closing>[)\]}])
      | (?P<assignment>(?<![-+*/%&|^@:<>=!])=[ \t]*(?=[%!]))
      | (?P<help>(?<=[\w*\]])\?\??[ \t]*$)
      | (?P<backslash>\\$)""",
    re.VERBOSE,
)
_STRING_END = {quote: re.compile(rf"(?:\\.|[^\\])*?{quote}") for quote in ('"""', "'''", '"', "'")}


def split_lines(text: str) -> list[str]:
    """Split text into lines as Python counts them; `str.splitlines` also breaks at form feeds and U+2028."""
    return _LINE.findall(text)


def written_file(text: str) -> str | None:
    """Return the Python file that a `%%writefile` cell makes. None if it appends, or if the name is computed."""
    found = _WRITEFILE.match(text)
    return found["name"] if found else None


@dataclass
class Masked:
    """A cell as plain Python, with one entry of `lines` and of `dropped` for each of its lines."""

    lines: list[str]
    dropped: list[int]  # characters taken from the front of the line: an indent, a prompt, `%time `
    body: str  # the text that is run or written, without the cell magic above it
    origins: list[int]  # the cell's line number for each line that the compiler gets
    timed: dict[int, int] = field(default_factory=dict)  # line number -> column where `%time`'s code starts


def unmasked(text: str) -> Masked:
    lines = split_lines(text)
    return Masked(lines, [0] * len(lines), text, list(range(1, len(lines) + 1)))


def mask(text: str) -> Masked:
    """Hide magics, shell escapes, requests for help, prompts and an indent that every line has."""
    raw, is_file = split_lines(text), written_file(text) is not None
    first = _start_of_body(raw, is_file)
    written = [line.rstrip("\r\n") for line in raw[first:]]
    code = written if is_file else _without_prompts(_dedented(written))
    masked = Masked(["\n"] * len(raw), [0] * len(raw), "".join(raw[first:]), [])
    scanner = _Scanner() if not is_file and _MAY_BE_SPECIAL.search("\n".join(code)) else None
    continues_magic = False
    for index, (line, whole) in enumerate(zip(code, written, strict=True), first):
        if continues_magic:
            continues_magic = line.endswith("\\")
            continue
        masked.origins.append(index + 1)
        masked.lines[index], masked.dropped[index] = f"{line}\n", len(whole) - len(line)
        if scanner and (column := scanner.find_special(line)) is not None:
            _hide(masked, index, line[:column], line[column:])
            continues_magic = line.endswith("\\")
    return masked


def _start_of_body(lines: list[str], is_file: bool) -> int:
    """Return the index of the first line of Python. A cell in another language, such as `%%bash`, has none."""
    first = next((i for i, line in enumerate(lines) if line.strip() and not _PYTHON_BODY.match(line)), len(lines))
    if is_file:
        return first + 1
    is_automagic = len(lines) == 1 and _AUTOMAGIC.match(lines[0])
    return len(lines) if is_automagic or "".join(lines[first : first + 1]).lstrip().startswith("%%") else first


def _dedented(lines: list[str]) -> list[str]:
    if not lines or not lines[0].startswith((" ", "\t")):
        return lines
    return dedent("\n".join(lines)).split("\n")


def _without_prompts(lines: list[str]) -> list[str]:
    """Strip the prompts from code that was pasted from a console."""
    if any(map(_IPYTHON_PROMPT.match, lines[:2])):
        return [_after(_IPYTHON_PROMPT, line) for line in lines]
    for line in lines:
        if line.lstrip().startswith(">>>"):
            return _dedented([_after(_PYTHON_PROMPT, line) for line in lines])
        if '"""' in line or "'''" in line:  # the prompts below may be a docstring's examples
            break
    return lines


def _after(prompt: re.Pattern[str], line: str) -> str:
    found = prompt.match(line)
    return line[found.end() :] if found else line


def _hide(masked: Masked, index: int, head: str, special: str) -> None:
    """Mask the `special` syntax of one line. `head` is the Python before it: an indent, or `x = `."""
    time = _TIME.match(special)
    if not time or special.endswith("\\"):
        # As wide as the magic, so that the statement's range is the whole line.
        masked.lines[index] = f"{head}{'0' * len(special)}\n"
        return
    if head.strip():
        head += " " * time.end()
    else:
        masked.dropped[index] += time.end()
    masked.lines[index] = f"{head}{special[time.end() :]}\n"
    masked.timed[index + 1] = len(head.encode(errors="replace"))


class _Scanner:
    """Follows strings and brackets from line to line, since nothing is special inside them."""

    def __init__(self) -> None:
        self._quote = ""
        self._depth = 0
        self._continued = False

    def find_special(self, line: str) -> int | None:
        """Read the next line, and return the column at which it stops being Python, if it does."""
        starts_statement = not (self._quote or self._depth or self._continued)
        self._continued = False
        if starts_statement and (escape := _ESCAPE.match(line)):
            return escape.end()
        position = self._skip_string(line, 0) if self._quote else 0
        while token := _TOKEN.search(line, position):
            position = token.end()
            match token.lastgroup:
                case "quote":
                    self._quote = token[0]
                    position = self._skip_string(line, position)
                case "opening":
                    self._depth += 1
                case "closing":
                    self._depth = max(self._depth - 1, 0)
                case "backslash":
                    self._continued = True
                case "assignment" if not self._depth:
                    return position
                case "help" if starts_statement and not self._depth:
                    return len(line) - len(line.lstrip())
        return None

    def _skip_string(self, line: str, position: int) -> int:
        end = _STRING_END[self._quote].match(line, position)
        if end or (len(self._quote) == 1 and not line.endswith("\\")):
            self._quote = ""
        return end.end() if end else len(line)
