"""`leastbias panel`: starts the browser interface."""

from contextlib import suppress
from pathlib import Path

import click

from leastbias.cli.command import Command

_DEFAULT_PORT = 8765


@click.command("panel", cls=Command)
@click.argument("file", required=False)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=_DEFAULT_PORT,
    show_default=True,
    help="If it is busy, the next free one is taken. 0 lets the system choose.",
)
@click.option("--no-browser", is_flag=True, help="Print the address, and do not open it.")
def command(file: str | None, port: int, no_browser: bool) -> None:
    """Drag a multiplier and watch the entropy fall; fit grammars, spectra and weights.

    FILE is a problem file (.toml) or a file of tableaux. The page is served to this computer
    only, at an address with a random token, and needs no network. Ctrl-C ends it.

    \b
    Examples:
      leastbias panel
      leastbias panel examples/final_devoicing.txt
    """
    # Imported here, so that `leastbias --help` does not load the server.
    import threading
    import webbrowser
    from tempfile import TemporaryDirectory

    from leastbias.panel.initial_state import create_initial_state
    from leastbias.panel.server import create_listener, serve
    from leastbias.panel.uploads import UploadStore

    def show_url(url: str) -> None:
        actual_port = listener.getsockname()[1]
        if port not in (0, actual_port):
            click.echo(f"Port {port} is not free, so the panel uses {actual_port}.", err=True)
        click.echo(f"The panel is at {url} (Ctrl-C ends it)")
        if not no_browser:
            redirect_uri = _write_redirect_page(uploads.directory, url).as_uri()
            threading.Thread(target=webbrowser.open, args=[redirect_uri], daemon=True).start()

    with suppress(KeyboardInterrupt), TemporaryDirectory(prefix="leastbias-") as directory:
        uploads = UploadStore(Path(directory))
        initial_state = None if file is None else create_initial_state(Path(file), uploads)
        with create_listener(port) as listener:
            serve(listener, uploads, initial_state, show_url)


def _write_redirect_page(private_directory: Path, url: str) -> Path:
    """Write a page that redirects to `url`, which must stay out of the browser's command line.

    Every account can read a process's arguments, but only the user can read this directory.
    """
    path = private_directory / "panel.html"
    path.write_text(
        "<!doctype html><title>leastbias</title>"
        f'<meta http-equiv="refresh" content="0;url={url}">'
        f'<a href="{url}">Open the panel</a>',
        encoding="utf-8",
    )
    return path
