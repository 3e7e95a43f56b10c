"""YAML text to plain data, with the line of every key.

Every scalar stays text, and its setting decides its type: so `no` is a device's name or a switch, and
`1e-3` a number. No object is ever constructed from a tag, so a config cannot run code.
"""

import re
from typing import Any

import yaml

from rtbss.settings.mistakes import Key, Mistake, quote

MAX_VALUES = 10_000  # with aliases written out
MAX_DEPTH = 16

_SURROGATE = re.compile("[\ud800-\udfff]")
_NULLS = {"", "~", "null", "Null", "NULL"}
_PLAIN_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "int", "float", "bool", "null", "seq", "map")}
_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep: remove the brackets or the alias that does it"
_SYNTAX_REMEDIES = {
    "'\\t'": "use spaces, not tabs",
    "'`'": "remove the lines of backticks",
    "escape": "put text with a backslash in 'single quotes'",
    "another document": "remove the second ---",
    "alias": "put text that starts with * in quotes",
    "cannot start any token": "put the value in quotes",
}


class Unreadable(Exception):
    """A mistake after which nothing else can be judged."""

    def __init__(self, problem: str, line: int) -> None:
        self.mistake = Mistake((), problem, line)


class Document:
    def __init__(self, text: bytes) -> None:
        self.mistakes: list[Mistake] = []
        self._lines: dict[Key, int] = {}
        self._values = 0
        root = _compose(text.replace("\N{NO-BREAK SPACE}".encode(), b" "))  # as pasted from a web page
        self.data = None if root is None else self._plain(root, ())

    def line_of(self, key: Key) -> int:
        """Where `key` stands or, if it is absent, the nearest section around it."""
        return next((self._lines[key[:n]] for n in range(len(key), 0, -1) if key[:n] in self._lines), 1)

    def _plain(self, node: yaml.Node, key: Key) -> Any:
        self._lines.setdefault(key, _line(node))
        self._count(node, len(key))
        if node.tag not in _PLAIN_TAGS:
            self.mistakes.append(Mistake(key, f"the tag {quote(node.tag)} is not allowed: remove it"))
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*key, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in _NULLS else node.value
        section = {}
        for name, (line, value) in self._entries(node, key, len(key)).items():
            self._lines[(*key, name)] = line
            section[name] = self._plain(value, (*key, name))
        return section

    def _entries(self, node: yaml.Node, key: Key, depth: int) -> dict[str, tuple[int, yaml.Node]]:
        """A mapping's own entries, over those that it merges in with `<<`."""
        own: dict[str, tuple[int, yaml.Node]] = {}
        merged: dict[str, tuple[int, yaml.Node]] = {}
        for name, value in _pairs(node):
            self._count(name, depth)
            if not isinstance(name, yaml.ScalarNode):
                raise Unreadable("a key must be one word: put a value with { or [ in quotes", _line(name))
            if name.value == "<<":
                for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    self._count(other, depth)
                    if not isinstance(other, yaml.MappingNode):
                        raise Unreadable("<< merges sections: give it an alias of one", _line(name))
                    merged = self._entries(other, key, depth + 1) | merged
            elif name.value in own:
                problem = f"is already set on line {own[name.value][0]}: keep one"
                self.mistakes.append(Mistake((*key, name.value), problem, _line(name)))
            else:
                own[name.value] = _line(name), value
        return merged | own

    def _count(self, node: yaml.Node, depth: int) -> None:
        self._values += 1
        if isinstance(node, yaml.ScalarNode) and _SURROGATE.search(node.value):
            raise Unreadable("a \\u escape is half a character: type the character itself", _line(node))
        if depth > MAX_DEPTH:
            raise Unreadable(_TOO_DEEP, _line(node))
        if self._values > MAX_VALUES:
            raise Unreadable(f"there are over {MAX_VALUES} values, counting aliases: use fewer", _line(node))


def _compose(text: bytes) -> yaml.Node | None:
    try:
        return yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        problem = f"{error.context}, {error.problem}" if error.context_mark else str(error.problem)
        remedies = (remedy for sign, remedy in _SYNTAX_REMEDIES.items() if sign in problem)
        remedy = next(remedies, "check the indentation, the brackets and the space after each colon")
        begun = f" (from line {error.context_mark.line + 1})" if error.context_mark else ""
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Unreadable(f"not YAML: {problem[:200]}{begun}: {remedy}", line) from None
    except yaml.reader.ReaderError as error:
        line = text.count(b"\n", 0, error.position) + 1
        raise Unreadable(f"not plain text ({error.reason}): save the file as UTF-8", line) from None
    except ValueError, OverflowError:  # PyYAML lets these out, for numbers in escapes and directives
        raise Unreadable("not YAML: put text with a backslash in 'single quotes'", 1) from None
    except RecursionError:
        raise Unreadable(_TOO_DEEP, 1) from None


def _pairs(mapping: Any) -> list[tuple[Any, Any]]:
    """YAML cuts `{device: hw:1,0}` at the comma, and takes the 0 for a key. This puts it back."""
    pairs: list[tuple[Any, Any]] = []
    for name, value in mapping.value:
        if mapping.flow_style and pairs and _was_cut(last := pairs[-1][1], name, value):
            whole = yaml.ScalarNode(last.tag, f"{last.value},{name.value}", last.start_mark, name.end_mark)
            pairs[-1] = pairs[-1][0], whole
        else:
            pairs.append((name, value))
    return pairs


def _was_cut(head: Any, tail: Any, value: Any) -> bool:
    bare = all(isinstance(node, yaml.ScalarNode) and node.style is None for node in (head, tail, value))
    return bare and value.value == "" and tail.start_mark.index == head.end_mark.index + len(",")


def _line(node: yaml.Node) -> int:
    return node.start_mark.line + 1
