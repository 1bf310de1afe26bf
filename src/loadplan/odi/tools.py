"""Those of ODI's tools that take more than a line of shell. Imported tasks call them by 'loadplan odi tool'."""

import os
import re
import shutil
import time
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from loadplan.model.errors import InvalidError, LoadplanError, plural, unknown

Parameters = dict[str, str]
_NUMBER, _FLAG, _ANY = r"\d{1,15}", "yes|no|true|false|y|n", "(?s:.*)"
# Each tool's parameters, with the values that it takes. Those up to the number are required.
TOOLS = {
    "OdiSleep": (1, {"DELAY": _NUMBER}),
    "OdiFileWait": (
        2,
        dict.fromkeys(("DIR", "PATTERN", "TODIR", "TOFILE"), _ANY)
        | dict.fromkeys(("FILECOUNT", "TIMEOUT", "POLLINT"), _NUMBER)
        | dict.fromkeys(("OVERWRITE", "CASESENS", "NOFILE_ERROR"), _FLAG)
        | {"ACTION": "none|move|copy|delete"},
    ),
    "OdiSendMail": (
        3,
        dict.fromkeys(("MAILHOST", "FROM", "TO", "CC", "BCC", "SUBJECT", "ATTACH", "MSGBODY", "USER"), _ANY)
        | {"PORT": r"\d{1,5}", "PROTOCOL": "smtps?", "AUTH": _FLAG},
    ),
}


def is_yes(text: str | None) -> bool:
    return (text or "").lower() in ("yes", "true", "y")


def check_parameters(name: str, given: Parameters, is_open: Callable[[str], object] = lambda value: False) -> None:
    """Raises ValueError. A value that `is_open` is not known yet."""
    required, known = TOOLS[name]
    for key, value in given.items():
        if key not in known or not (is_open(value) or re.fullmatch(known[key], value, re.IGNORECASE)):
            raise ValueError(
                f"{name} does not take {f'this value for {key}' if key in known else f'the parameter {key}'}."
            )
    needed = [
        *list(known)[:required],
        *["TODIR"] * (given.get("ACTION", "").lower() in ("move", "copy") and "TOFILE" not in given),
    ]
    if missing := [key for key in needed if key not in given]:
        raise ValueError(f"{name} needs the parameter {missing[0]}.")


def run_tool(name: str, arguments: Sequence[str]) -> None:
    if name not in TOOLS:
        raise InvalidError(unknown("tool", name, TOOLS))
    given = {
        key.upper(): value for key, _, value in (each.removeprefix("-").partition("=") for each in arguments) if value
    }
    try:
        check_parameters(name, given)
        {"OdiSleep": _sleep, "OdiFileWait": _wait_for_files, "OdiSendMail": _send_mail}[name](given)
    except ValueError as error:
        raise InvalidError(str(error)) from None
    except OSError as error:  # those of SMTP too
        raise LoadplanError(f"{name} failed: {error}") from None


def _sleep(given: Parameters) -> None:
    time.sleep(int(given["DELAY"]) / 1000)


def _wait_for_files(given: Parameters) -> None:
    """A FILECOUNT of 0 takes all files of the first look that finds any. A TIMEOUT of 0 is none."""
    fold = str if is_yes(given.get("CASESENS")) else str.lower
    pattern, wanted = fold(given["PATTERN"]).replace("[", "[[]"), int(given.get("FILECOUNT", 0))
    due = time.monotonic() + (int(given.get("TIMEOUT", 0)) / 1000 or float("inf"))
    taken: list[Path] = []
    while True:
        found = sorted(
            path for path in Path(given["DIR"]).iterdir() if path.is_file() and fnmatchcase(fold(path.name), pattern)
        )
        for path in [path for path in found if path not in taken][: wanted - len(taken) if wanted else None]:
            print(f"Found {path}")
            _act(path, given)
            taken.append(path)
        if len(taken) >= max(wanted, 1) or time.monotonic() >= due:
            break
        time.sleep(min(max(int(given.get("POLLINT", 1000)), 10) / 1000, max(due - time.monotonic(), 0)))
    if len(taken) < max(wanted, 1):
        message = f"{plural(len(taken), 'file')} matched {given['PATTERN']} in {given['DIR']} before the timeout."
        if not taken and is_yes(given.get("NOFILE_ERROR")):
            raise LoadplanError(message)
        print(message)


def _act(path: Path, given: Parameters) -> None:
    if (action := given.get("ACTION", "none").lower()) == "delete":
        path.unlink()
    elif action != "none":
        target = Path(given.get("TODIR", given["DIR"]), given.get("TOFILE", path.name))
        if target.exists() and not is_yes(given.get("OVERWRITE")):
            raise LoadplanError(f"{target} exists. Move it away, or add -OVERWRITE=yes.")
        shutil.move(path, target) if action == "move" else shutil.copy2(path, target)


def _send_mail(given: Parameters) -> None:
    import smtplib
    import ssl
    from email.message import EmailMessage

    message = EmailMessage()
    for key in (key for key in ("FROM", "TO", "CC", "BCC", "SUBJECT") if key in given):
        text = " ".join(given[key].split())  # a value cannot add a header
        message[key.title()] = text if key == "SUBJECT" else text.replace(";", ",")
    message.set_content(given.get("MSGBODY", ""))
    for path in (Path(each.strip()) for each in given.get("ATTACH", "").split(",") if each.strip()):
        message.add_attachment(path.read_bytes(), "application", "octet-stream", filename=path.name)
    address, is_secure = (given["MAILHOST"], int(given.get("PORT", 0))), given.get("PROTOCOL", "").lower() == "smtps"
    context = ssl.create_default_context()
    with (
        smtplib.SMTP_SSL(*address, timeout=60, context=context)
        if is_secure
        else smtplib.SMTP(*address, timeout=60) as server
    ):
        if is_yes(given.get("AUTH")):
            if not (password := os.environ.get("ODI_MAIL_PASSWORD")):
                raise LoadplanError(
                    "the mail server needs a password. Put it into the environment, as ODI_MAIL_PASSWORD."
                )
            if not is_secure:
                server.starttls(context=context)
            server.login(given.get("USER", ""), password)
        if refused := server.send_message(message):
            raise LoadplanError(f"the mail server refused {', '.join(refused)}. The others have the mail.")
