"""Sends the page's HTTP requests to a panel that the test started, without a browser."""

import json
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

REQUEST_TIMEOUT_SECONDS = 60


def send_request(panel, path, body=None, prefix=None, **headers):
    """Send a GET, or a POST if there is a `body`. `prefix` replaces the token in the path."""
    url = urlsplit(panel.url)
    if prefix is None:
        prefix = url.path.rstrip("/")
    connection = HTTPConnection(url.netloc, timeout=REQUEST_TIMEOUT_SECONDS)
    connection.request("GET" if body is None else "POST", prefix + path, body, headers)
    return connection.getresponse()


def upload_file(panel, name, content):
    return json.load(send_request(panel, f"/files?name={quote(name)}", content))


def run_action(panel, view_name, action, state, **arguments):
    """Return the final message of the response, after any progress lines."""
    body = json.dumps({"action": action, "state": state, "arguments": arguments})
    response = send_request(panel, f"/actions/{view_name}/interactive", body)
    return json.loads(response.read().splitlines()[-1])


def get_initial_state(panel):
    return json.load(send_request(panel, "/config"))["initialState"]
