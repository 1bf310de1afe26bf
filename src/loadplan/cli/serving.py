"""serve."""

import os
import sys

import click

from loadplan.cli import options
from loadplan.cli.logs_setup import log_format, set_up_logs
from loadplan.cli.output import say

DEFAULT_PORT = 8642
_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, metavar="ADDRESS", help="Where to listen.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    metavar="N",
    help="0 takes a free one.",
)
@click.option("--url", metavar="URL", help="The address that users type, if it differs: for links and cookies.")
@click.option("--allow-host", "hosts", multiple=True, metavar="NAME", help="Another name that the server goes by.")
@click.option("--proxy", "proxies", multiple=True, metavar="ADDRESS", help="Believe this proxy's X-Forwarded-For.")
@click.option("--tls-cert", type=_FILE, help="Speak HTTPS, with this certificate chain in PEM.")
@click.option("--tls-key", type=_FILE, help="The certificate's private key.")
@log_format
@options.local_project
def serve(
    host: str,
    port: int,
    url: str | None,
    hosts: tuple[str, ...],
    proxies: tuple[str, ...],
    tls_cert: str | None,
    tls_key: str | None,
    log_format: str,
    project: str | None,
) -> None:
    """Fire the project's schedules, and serve its console and HTTP API.

    Each run is a process of its own, so stopping the server stops no load.
    """
    import logging
    import threading

    from loadplan.odi.invoking.service import odi_router
    from loadplan.operations.access.users import is_unclaimed
    from loadplan.scheduler.scheduler import Scheduler
    from loadplan.web import hosting
    from loadplan.web.app import create_app

    opened, url = options.open_local_project(project), url and hosting.check_url(url)
    hosting.check_tls(tls_cert, tls_key)
    hosting.check_proxies(proxies)
    listener = hosting.listen(host, port)
    url = url or hosting.own_url(listener, host, bool(tls_cert))
    app = create_app(opened, url, hosts=[*hosts, host], routers=[odi_router()], last_tick=lambda: scheduler.last_tick)
    os.chdir(opened.folder)  # what a request names must not depend on where this command was typed
    set_up_logs(log_format)
    log, served, stop = logging.getLogger(__name__), app.state.served, threading.Event()
    scheduler = Scheduler(served.project(), url=url)
    scheduling = threading.Thread(target=scheduler.run, args=(stop,), name="scheduler", daemon=True)

    def on_ready() -> None:
        scheduling.start()
        log.info("Serving %s at %s", served.name, url, extra={"url": url, "port": listener.getsockname()[1]})
        if not hosting.is_private(listener) and not url.startswith("https:"):
            log.warning("Passwords and tokens cross the network unencrypted. Add --tls-cert, or a proxy and its --url.")
        with served.workspace() as workspace:
            if not is_unclaimed(workspace):
                return
        if "JOURNAL_STREAM" in os.environ and not sys.stdout.isatty():  # others read systemd's journal
            log.warning("Nobody can sign in yet. Type 'loadplan users link'.")
        else:
            say(f"Sign in with this link. It works once, within 15 minutes:\n{served.project().sign_in_link(url=url)}")

    try:
        hosting.host_app(app, listener, tls_cert, tls_key, proxies, on_ready)
    finally:
        stop.set()
        if scheduling.is_alive():
            scheduling.join(hosting.GRACE_SECONDS)
    log.info("Stopped. Runs under way go on.")
