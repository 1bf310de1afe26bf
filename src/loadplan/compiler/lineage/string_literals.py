"""The strings in shell and Python code. A part that is computed as the code runs is written as COMPUTED."""

import ast
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import groupby

COMPUTED = "loadplan_computed"  # valid in SQL both as a name and as a value
_HERE_DOCUMENT = re.compile(r"""(?ms)(?<!<)<<-?[ \t]*+['"\\]?([A-Za-z_]\w*+)['"]?([^\n]*+\n?)(.*?)(?:^\t*+\1$|\Z)""")
_SHELL_VARIABLE = re.compile(r"\$(?:\w+|#|\{[^{}]*+\})")
_OPTION_OR_NAME = re.compile(r"\A[\w-]+=")
_OPERATORS = "();<>|&\n"


@lru_cache(256)
def shell_strings(code: str) -> tuple[str, ...]:
    """Each word, assigned value and here-document. What `echo` prints is one string."""
    code = _SHELL_VARIABLE.sub(COMPUTED, code)
    documents = [match[3] for match in _HERE_DOCUMENT.finditer(code)]
    words = _words(_HERE_DOCUMENT.sub(r"\2", code))
    # A word may itself be a command, as for ssh or sh -c.
    inner = [each for word in words if "'" in word or '"' in word for each in _words(word)]
    return (*documents, *words, *inner)


def _words(commands: str) -> list[str]:
    # The lexer takes a comment's line end with it, so each line gets a second one.
    lexer = shlex.shlex(commands.replace("\\\n", "").replace("\n", "\n\n"), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    found: list[str] = []
    with suppress(ValueError):  # an unclosed quote, which the shell reports
        for _, command in groupby(lexer, lambda word: not word.strip(_OPERATORS)):
            name, *arguments = (_OPTION_OR_NAME.sub("", word) for word in command)
            found += [" ".join(arguments)] if name == "echo" else [name, *arguments]
    return found


@lru_cache(256)
def python_strings(code: str, function: str | None) -> tuple[str, ...]:
    """Of a function, and of the definitions in its module that it leads to. A method's name counts as one.

    Without a function, they are those of the whole module.
    """
    try:
        module = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # which the compiler reports
        return ()
    definitions: dict[str, list[ast.stmt]] = {}
    for statement in module.body:
        is_named = isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        for name in [getattr(statement, "name", "")] if is_named else _names(statement, ast.Store):
            definitions.setdefault(name, []).append(statement)
    reached = definitions.pop(function, []) if function else [*module.body]
    for statement in reached if function else ():
        reached += [each for name in _names(statement, ast.Load) for each in definitions.pop(name, ())]
    return tuple(text for statement in reached for text in _strings(statement))


def _names(node: ast.AST, context: type[ast.expr_context]) -> list[str]:
    return [each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, context)]


def _strings(statement: ast.stmt) -> Iterator[str]:
    stack: list[ast.AST] = [statement]
    while stack:
        match node := stack.pop():
            case ast.Constant(value=str(text)):
                yield text
            case ast.JoinedStr(values=parts):
                yield "".join(str(part.value) if isinstance(part, ast.Constant) else COMPUTED for part in parts)
            case ast.Call(func=ast.Attribute(attr=method)):
                yield method
                stack += reversed(list(ast.iter_child_nodes(node)))
            case ast.Expr(value=ast.Constant()):  # a docstring
                pass
            case _:
                stack += reversed(list(ast.iter_child_nodes(node)))
