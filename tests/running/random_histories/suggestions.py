"""An operator who does only what refusals suggest, and never accepts a risk of doubled rows."""

import re
import shlex

from running.random_histories.terminal import DONE, FAILED, INVALID, REFUSED, ViolationError

from loadplan import Project

RISKY = {"--force", "--fresh", "--repeat", "abandon"}
MAX_DEPTH = 6


def pursue(site, words, is_wanted=lambda: True, depth=0):
    """Type the command. While it is refused and still wanted, follow the refusal and type it again."""
    refusals = set()
    while (reply := _type(site, words)).code == REFUSED and reply.text not in refusals and depth < MAX_DEPTH:
        refusals.add(reply.text)
        for suggestion in _choose(site, reply):
            site.counts["suggestions followed"] += 1
            outcome = _type(site, suggestion) if suggestion == words else pursue(site, suggestion, depth=depth + 1)
            if outcome.code == INVALID:
                raise ViolationError("bad suggestion", f"{shlex.join(suggestion)} does not run")
            closes_it = words[0] == "restart" and suggestion[:2] in (words[:2], ["abandon", words[1]])
            # A restart also exits with 1 if a backfill that it lets continue fails.
            has_worked = outcome.code == DONE or (outcome.code == FAILED and _is_done(site, suggestion))
            if not has_worked or closes_it or not is_wanted():
                return outcome
    return reply


def _is_done(site, words):
    return words[0] == "restart" and site.instances[int(words[1])].status == "done"


def _type(site, words):
    """Once more, if the message asks for a rename to be undone."""
    reply = site.type(words)
    former = re.findall(r"scenario '(\w+)' is gone. Put it back", reply.text)
    former += re.findall(r"began with the kept variable '(\w+)'.* Put the old name back", reply.text)
    for name in former:
        site.rename(name)
    return site.type(words) if former else reply


def _choose(site, reply):
    if former := re.search(r"Name the project (\w+) again", reply.text):
        site.rename(former[1])
    offered = reply.suggestions()
    if questions := [words for words in offered if words[0] == "variables"]:
        return _answer(site, questions)
    safe = [words for words in offered if RISKY.isdisjoint(words)]
    return safe or [words for words in offered if words[0] == "abandon" and _was_undone(site, int(words[1]))]


def _was_undone(site, number):
    """Nothing is left to finish once a restore has taken the instance's work away."""
    return number in site.instances[number].database.lost_instances


def _answer(site, questions):
    """For each variable, the first command whose condition is true."""
    answers = []
    for variable in site.shape.kept:
        about = [words for words in questions if all(variable in word for word in words[2:] if _names_one(word))]
        if not about:
            continue
        targets = site.database_of(about[0]).rows()[1]
        levels = {max(ids, default=0) for name, ids in targets.items() if variable in ("loaded_to", f"mark_{name[-1]}")}
        if len(levels) == 1:
            level = str(levels.pop())
            filled = ([word.replace("<value>", level) for word in words] for words in about)
            answers += [words for words in filled if words[1] == "move" or _level(words) == level][:1]
    return answers


def _names_one(word):
    return ".yaml:" in word


def _level(words):
    return "0" if words[1] == "reset" else words[2].rpartition("=")[2]


def finish(site):
    """Repair every fault, and bring each database up to date."""
    site.note("all is repaired, and the load is to be finished")
    site.faults, site.typos = set(), set()
    site.apply_faults()
    site.write_files()
    for backfill in Project(site.folder).backfills():
        if backfill.state != "done" and backfill.plan == site.name("nightly"):
            pursue(site, ["backfills", "resume", str(backfill.backfill)])
    for database in (each for each in site.databases if not each.is_half_loaded):
        for batch in sorted({*database.rows()[0].values()}) if site.shape.is_by_date else [None]:
            _load(site, database, batch)
        site.check_complete(database)


def _load(site, database, batch):
    def is_wanted():
        return batch is None or batch not in database.loaded

    words = [
        "run",
        site.name("nightly"),
        *(["--var", f"load_date={batch}"] if batch else []),
        *site.db_option(database),
    ]
    if is_wanted() and pursue(site, words, is_wanted).code != DONE and is_wanted():
        raise ViolationError("dead end", f"no suggestion lets '{shlex.join(words)}' succeed")
