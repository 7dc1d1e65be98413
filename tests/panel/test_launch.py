"""The browser reaches the panel without the token in its command line."""

import os
import stat
from pathlib import Path
from urllib.parse import urlsplit

from panel.driver import start_panel, wait_until_idle


def test_browser_receives_a_private_file_that_redirects(browser):
    # With `echo` as the browser, its argument follows the panel's URL on standard output.
    with start_panel(open_browser=True, env=os.environ | {"BROWSER": "echo"}) as panel:
        file_url = panel.stdout.readline().strip()
        token = urlsplit(panel.url).path.strip("/")
        assert token not in file_url
        assert stat.S_IMODE(Path(urlsplit(file_url).path).parent.stat().st_mode) == 0o700
        with browser.new_context() as context:
            page = context.new_page()
            page.goto(file_url, wait_until="commit")
            page.wait_for_url(panel.url)
            assert wait_until_idle(page).get_attribute("id") == "distribution"
