from loadplan.model.errors import LoadplanError

FILE = "_loadplan_file"
LINE = "_loadplan_line"
PROBLEM = "_loadplan_problem"


class FileError(LoadplanError):
    """Something is wrong with a file as a whole."""


def normalised(name: str) -> str:
    return "_".join(name.lower().split())
