"""What happens to a load. Each event takes the installation and a source of random choices.

These events cannot be exactly-once whatever runs them, and are left out:

- Loading a date again after a whole run of it was green, and rows that arrive for a date whose load has begun.
- A blind script (an append from staging, the clearing of a landing table) run alone while its load is not unfinished.
  Every run is then green, and nothing says that its rows are the ones that another run takes too.
- Restoring a backup from the middle of a load. No instance can finish that load, and no watermark describes it.
"""

from datetime import date

from running.random_histories.suggestions import finish, pursue
from running.random_histories.terminal import DONE

DAYS = [f"2020-01-0{number}" for number in range(1, 7)]


def _days():
    return [*DAYS, str(date.today())]


def _attempt(site, choose, words, is_wanted=lambda: True):
    """Half of the operators give up at a refusal."""
    return pursue(site, words, is_wanted) if choose.random() < 0.5 else site.type(words)


def _database(site, choose):
    return choose.choice(site.copies) if site.copies and choose.random() < 0.3 else site.own


def _may_run(site, database, day, lone_scripts):
    is_blind = not set(lone_scripts).isdisjoint(site.shape.blind)
    if site.shape.is_by_date:
        return day not in database.loaded and (day in database.unfinished or not is_blind)
    return bool(database.unfinished) or not is_blind


def _run(site, choose, database, words, lone_scripts=()):
    """`lone_scripts` may run without the rest of the plan."""
    days = _days() if site.shape.is_by_date else [choose.choice(DAYS), str(date.today())]
    days += [day for day in days if day in database.unfinished] * 3
    if days := [day for day in days if _may_run(site, database, day, lone_scripts)]:
        day = choose.choice(days)
        dated = [] if day == str(date.today()) and choose.random() < 0.8 else ["--var", f"load_date={day}"]
        command = ["run", *words, *dated, *site.db_option(database)]
        _attempt(site, choose, command, lambda: _may_run(site, database, day, lone_scripts))


def rows_arrive(site, choose):
    begun = {batch for database in site.databases for batch in database.loaded | database.unfinished}
    for day in _days() if site.shape.is_by_date and not site.rows else choose.sample(_days(), 2):
        if day not in begun:
            site.rows[len(site.rows) + 1] = day
    site.note(f"the source has rows 1 to {len(site.rows)}")
    for database in site.databases:
        database.deliver(site.rows)


def script_breaks(site, choose):
    script, is_typo = choose.choice(list(site.shape.all_scripts)), choose.random() < 0.25
    site.note(f"{script} {'gets a typo' if is_typo else 'meets bad data'}")
    (site.typos if is_typo else site.faults).add(script)
    site.write_files() if is_typo else site.apply_faults()


def repair(site, choose):
    site.note("all is repaired")
    site.faults, site.typos = set(), set()
    site.apply_faults()
    site.write_files()


def night(site, choose, plan="nightly"):
    if choose.random() < 0.7:
        rows_arrive(site, choose)
    _run(site, choose, _database(site, choose), [site.name(plan)])


def bad_night(site, choose):
    script_breaks(site, choose)
    night(site, choose, choose.choice(["nightly", "nightly", "outer"]))
    if choose.random() < 0.7:
        repair(site, choose)


def including_plan(site, choose):
    night(site, choose, "outer")


def selection(site, choose):
    database, script = _database(site, choose), choose.choice(list(site.shape.scripts))
    name = f"part_{script[-1]}" if site.shape.name == "own watermarks" else site.name(script)
    words = [choose.choice(["--select", "--exclude"]), choose.choice([name, name, f"+{name}", f"{name}+"])]
    # loadplan guards a selection itself, except where only the date tells one load from the next.
    scripts = site.shape.scripts if site.shape.is_by_date else ()
    _run(site, choose, database, [site.name("nightly"), *words], scripts)


def single_scenario(site, choose):
    database, script = _database(site, choose), choose.choice(list(site.shape.scripts))
    _run(site, choose, database, [site.name(script)], [script])


def restart(site, choose):
    if failed := [number for number, instance in site.instances.items() if instance.status == "error"]:
        _attempt(site, choose, ["restart", str(choose.choice(failed))])


def backfill(site, choose):
    first = choose.randrange(len(DAYS) - 1)
    days = DAYS[first : first + choose.randint(2, 3)]
    reply = _attempt(site, choose, ["backfill", site.name("nightly"), "--from", days[0], "--to", days[-1]])
    for day in days if reply.code == DONE and site.shape.is_by_date else ():
        site.check_complete(site.own, day)


def _replace(site, source, database):
    source.copy_to(database)
    database.lost_instances |= {number for number, each in site.instances.items() if each.database is database}
    database.deliver(site.rows)
    site.apply_faults()


def trial(site, choose):
    """On a new copy, or on one that is copied again."""
    if not site.copies or (len(site.copies) < 2 and choose.random() < 0.5):
        site.copies.append(site.own.sibling(f"copy{len(site.copies)}"))
    site.note(f"the database is copied to {site.copies[-1].url}")
    _replace(site, site.own, site.copies[-1])
    site.copies[-1].is_half_loaded = site.is_in_mid_load()
    _run(site, choose, site.copies[-1], [site.name("nightly")])


def backup_or_restore(site, choose):
    if site.backup and choose.random() < 0.8:
        site.note("the backup is restored")
        _replace(site, site.backup, site.own)
    elif not site.is_in_mid_load():
        site.note("a backup is taken")
        site.backup = site.backup or site.own.sibling("backup")
        site.own.copy_to(site.backup)


def database_moves(site, choose):
    site.own.move("m")
    site.note(f"the database moves to {site.own.url}")
    site.write_files()


def rename(site, choose):
    kinds = [["shop"], ["nightly"], list(site.shape.scripts), site.shape.kept]
    original = choose.choice(choose.choice([kind for kind in kinds if kind]))
    names = [name for name in (original, f"{original}_v2", f"{original}_v3") if name != site.name(original)]
    site.rename(choose.choice(names))


def purge(site, choose):
    site.type(["purge", "--days", "0"])


def catch_up(site, choose):
    finish(site)


WEIGHTS = {
    rows_arrive: 1,
    script_breaks: 1,
    repair: 2,
    night: 4,
    bad_night: 6,
    including_plan: 2,
    selection: 3,
    single_scenario: 4,
    restart: 5,
    backfill: 2,
    trial: 2,
    backup_or_restore: 3,
    database_moves: 1,
    rename: 4,
    purge: 1,
    catch_up: 1,
}
