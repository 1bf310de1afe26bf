"""What viewers and alerts get in place of text that may quote the rows of a table or file.

Nobody can tell which words of a database's or a script's message are data, so all of them are withheld.
"""

import re

from loadplan.model.states import LOST, STOPPED, TIMEOUT

WITHHELD = "[withheld, as it may quote data: operators can read it]"
_PLACE = re.compile(r"(?:[^:\n]+: )?[^:\n]+\.(?:sql|ya?ml|py|sh):\d+: ")  # after its step's name, in a parent's error
_ENDED_BY_US = (STOPPED, TIMEOUT, LOST)  # such an error has only loadplan's words, unless a script raised it


def redacted_error(error: str, return_code: str | None) -> str:
    """It keeps the file and line."""
    if place := _PLACE.match(error):
        return place[0] + WITHHELD
    return error if return_code in _ENDED_BY_US else WITHHELD
