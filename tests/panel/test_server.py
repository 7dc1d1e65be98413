"""The server's access control, start-up and shutdown, tested on panels that the tests start."""

import os
import signal
import socket
import subprocess
from urllib.parse import urlsplit

import pytest
from panel.client import get_initial_state, run_action, send_request, upload_file
from panel.driver import SHUTDOWN_TIMEOUT_SECONDS, start_panel

import leastbias as lb
from leastbias.panel.initial_state import create_initial_state
from leastbias.panel.uploads import MAX_UPLOAD_BYTES, UPLOAD_LIMIT_MESSAGE, UploadStore


@pytest.mark.parametrize("path, body", [("/", None), ("/config", None), ("/files?name=a", b"a")])
def test_foreign_origin_or_host_is_rejected(panel, path, body):
    def get_status(**headers):
        return send_request(panel, path, body, **headers).status

    assert get_status() == 200
    assert get_status(Origin=f"http://{urlsplit(panel.url).netloc}") == 200
    for origin in ("https://example.org", "null", "http://127.0.0.1:1"):
        assert get_status(Origin=origin) == 403
    for host in ("example.org", "127.0.0.1.example.org"):
        assert get_status(Host=host, Origin=f"http://{host}") == 403


def test_nothing_is_served_without_the_token(panel):
    file_path = "/files/" + upload_file(panel, "a", b"private")["id"]
    response = send_request(panel, file_path)
    assert response.read() == b"private"
    assert response.getheader("Referrer-Policy") == "no-referrer"
    assert send_request(panel, "/").getheader("Set-Cookie") is None

    token = urlsplit(panel.url).path.strip("/")
    requests = [
        ("/", None),
        ("/config", None),
        (file_path, None),
        ("/files?name=b", b"b"),
        ("/actions/weights/interactive", b"{}"),
    ]
    for prefix in ("", "/", f"/{token[:-1]}", f"/{token}0", "/" + "0" * len(token), "/%C3%A9"):
        for path, body in requests:
            response = send_request(panel, path, body, prefix)
            assert response.status == 403
            assert token.encode() not in response.read()


def test_file_id_cannot_be_a_path(panel, examples):
    name = str(examples / "final_devoicing.txt")
    for file_id in (str(examples), "..", ".", "*"):
        response = run_action(panel, "grammar", "render", {"file": {"id": file_id, "name": name}})
        assert response["errorType"] == "FileNotStored"
    assert send_request(panel, "/../server.py").status == 404
    assert send_request(panel, "/files/..").status == 404


def test_upload_name_cannot_be_a_path(panel, tmp_path):
    target = tmp_path / "target.txt"
    assert "/" not in upload_file(panel, str(target), b"text")["name"]
    assert not target.exists()


def test_uploaded_problem_cannot_name_a_data_file(panel, tmp_path):
    def import_problem(data):
        text = f"over = '1..6'\nfacts = ['mean(x)']\ndata = {data!r}"
        handle = upload_file(panel, "a.toml", text)
        return run_action(panel, "distribution", "import_problem", {}, file=handle)

    data_path = tmp_path / "data.csv"
    data_path.write_text("x\n1\n2\n")
    assert import_problem([1, 2])["result"]["facts"] == [{"text": "mean(x) = 1.5", "on": True}]
    assert import_problem(str(data_path))["errorType"] == "InputError"


def test_oversized_upload_is_rejected_before_its_body_is_sent(panel):
    headers = {"Content-Length": str(MAX_UPLOAD_BYTES + 1)}
    response = send_request(panel, "/files?name=a", b"", **headers)
    assert (response.status, response.read().decode()) == (413, UPLOAD_LIMIT_MESSAGE)


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_busy_port_is_skipped_and_shutdown_leaves_nothing(stop_signal, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with socket.create_server(("127.0.0.1", 0)) as busy_socket:
        busy_port = busy_socket.getsockname()[1]
        with start_panel(port=busy_port, stderr=subprocess.PIPE, env=environment) as panel:
            port = urlsplit(panel.url).port
            assert port > busy_port
            upload_file(panel, "a", b"private")
            body = '{"action": "load_example", "state": {}}'
            pending_response = send_request(panel, "/actions/weights/interactive", body)
            assert list(tmp_path.iterdir())
            panel.send_signal(stop_signal)
            # The workers inherit this pipe, so its end of file shows that they have exited too.
            (message,) = panel.stderr.read().splitlines()
            assert str(busy_port) in message and str(port) in message
            assert panel.wait(SHUTDOWN_TIMEOUT_SECONDS) == 0
            pending_response.close()
    assert not list(tmp_path.iterdir())


def test_problem_file_opens_with_the_targets_and_notes_of_its_data(panel, tmp_path):
    (tmp_path / "throws.csv").write_text("x,player\n3,a\n6,b\n\nSource: a die on my desk\n")
    path = tmp_path / "die.toml"
    path.write_text("over = '1..6'\nfacts = ['mean(x)']\ndata = 'throws.csv'")
    with start_panel(path) as problem_panel:
        initial_state = get_initial_state(problem_panel)
    assert initial_state["view"] == "distribution"
    assert initial_state["state"]["facts"] == [{"text": "mean(x) = 4.5", "on": True}]
    (note,) = run_action(panel, "distribution", "render", initial_state["state"])["notes"]
    assert "throws.csv" in note and "Source: a die" in note


@pytest.mark.parametrize("suffix", [".OTGrammar", ".PairDistribution"])
def test_either_praat_file_opens_both(examples, tmp_path, suffix):
    lb.grammar.read(examples / "final_devoicing.txt").write(tmp_path / "codas.OTGrammar")
    state = create_initial_state(tmp_path / f"codas{suffix}", UploadStore(tmp_path))["state"]
    assert state["file"]["name"] == "codas.OTGrammar"
    assert state["counts"]["name"] == "codas.PairDistribution"


def test_unreadable_file_is_reported_in_the_terminal(run, tmp_path):
    outcome = run("panel", tmp_path / "missing.txt", "--no-browser")
    assert outcome.exit_code == 2
    assert "missing.txt" in outcome.stderr
