"""Finds Python functions and their parameters by reading them. Nothing of the user's is imported or run."""

import ast
import re
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct

from loadplan.model.documents import read_text
from loadplan.model.errors import Mistakes, Place, unknown
from loadplan.model.project import ProjectFiles


class Function(Struct, frozen=True):
    text: str  # of its module, if that is the project's
    place: Place
    parameters: tuple[str, ...] = ()
    required: tuple[str, ...] = ()


class Functions:
    def __init__(self, files: ProjectFiles, mistakes: Mistakes) -> None:
        self.files, self.mistakes = files, mistakes

    def main(self, text: str, place: Place) -> Function:
        return self._read(text, place.file, "main", place)

    def find(self, target: str, place: Place) -> Function:
        if not (match := re.fullmatch(r"(\w+(?:\.\w+)*):(\w+(?:\.\w+)*)", target)):
            self.mistakes.add(place, "python takes a function, as package.module:function. Put code in a .py scenario.")
            return Function(target, place)
        module, name = match.groups()
        base = self.files.folder.joinpath(*module.split("."))
        path = next((path for path in (base / "__init__.py", base.with_suffix(".py")) if path.is_file()), None)
        if path:
            file = self.files.shown(path)
            text = read_text(path, file, self.mistakes)
            return Function(target, place) if text is None else self._read(text, file, name, place)
        top = module.partition(".")[0]
        if PathFinder.find_spec(top, [str(self.files.folder)]) or not (top in sys.modules or find_spec(top)):
            near = [f"{module.rpartition('.')[0]}.{each.stem}".lstrip(".") for each in Path(base.parent).glob("*.py")]
            mend = f"Add {self.files.shown(base)}.py to the project, or install the package."
            self.mistakes.add(place, unknown("module", module, near, mend))
        return Function(target, place)

    def _read(self, text: str, file: str, name: str, used_at: Place) -> Function:
        try:
            module = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", "it is nested too deeply")
            self.mistakes.add(Place(file, line), f"this is not valid Python: {cause}.")
            return Function(text, Place(file))
        functions = {
            each.name: each for each in module.body if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
        }
        if not (function := functions.get(name)):
            # It may still be imported or assigned, which only running the module can tell.
            if not re.search(rf"\b{re.escape(name.partition('.')[0])}\b|import \*", text):
                self.mistakes.add(
                    used_at, f"{file}: {unknown('function', name, functions, f'Add def {name}(): to it.')}"
                )
            return Function(text, Place(file))
        if function.decorator_list:  # which may change its parameters
            return Function(text, Place(file, function.lineno))
        arguments = function.args
        required = [each.arg for each in arguments.args[: max(len(arguments.args) - len(arguments.defaults), 0)]]
        required += [
            each.arg for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default
        ]
        names = tuple(each.arg for each in (*arguments.args, *arguments.kwonlyargs))
        return Function(text, Place(file, function.lineno), names, tuple(required))
