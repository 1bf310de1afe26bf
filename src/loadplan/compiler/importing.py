"""Runs in a worker, and loads a function from one version. A worker may serve several versions in turn."""

import marshal
import sys
from importlib import invalidate_caches

from loadplan.scenarios.worker import _load


def __getattr__(name: str) -> object:
    """The names come from `relocating.python_function`."""
    if not name.startswith("call_"):
        raise AttributeError(name)
    folder, code = marshal.loads(bytes.fromhex(name.removeprefix("call_")))
    if sys.path[0] != folder:
        _forget(f"{sys.path[0]}/")
        sys.path[0] = folder
    return _load(code)


def _forget(folder: str) -> None:
    def is_inside(path: str) -> bool:
        installed = "-packages" in path or path.startswith((f"{sys.prefix}/lib/", f"{sys.base_prefix}/lib/"))
        return path.startswith(folder) and not installed

    for name, module in list(sys.modules.items()):
        known = getattr(module, "__dict__", {})
        places = [known["__file__"]] if known.get("__file__") else getattr(known.get("__path__"), "_path", ())
        if name.partition(".")[0] != "loadplan" and any(map(is_inside, places)):
            del sys.modules[name]
    sys.path[1:] = [path for path in sys.path[1:] if not is_inside(path)]
    invalidate_caches()
