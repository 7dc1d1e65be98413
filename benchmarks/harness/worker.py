"""A subprocess that imports leastbias from a chosen directory, and measures on request.

A crash or a hang in a job or in a peer then costs one row, and not the run.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

from harness import measurement
from harness.jobs import ROOT

# Commands are timed with compiled bytecode, as when installed. A baseline may be read-only.
BYTECODE_DIRECTORY = ROOT / "benchmarks" / ".bytecode_cache"


class WorkerError(Exception):
    """A request raised an exception, timed out, or ended the worker's process."""


class RequestHandler:
    """The worker's side: each public method is a request."""

    def __init__(self, temporary_directory):
        self._temporary_directory = temporary_directory
        self._job = self._trial = None

    def load_trial(self, job, size, variant):
        self._job, self._trial = job, None  # frees the previous input before the next is drawn
        self._trial = job.create_trial(size, variant, self._temporary_directory)

    def compare_with_peers(self, min_seconds):
        return measurement.compare_with_peers(self._job, self._trial, min_seconds)

    def verify_accuracy(self):
        return measurement.verify_accuracy(self._trial, self._job.max_error)

    def time_call(self, min_seconds):
        return measurement.time_call(self._trial.call, min_seconds, min_call_count=1)

    def run_study(self, study, cases):
        return study.create_table(cases)


def serve_requests(connection, source_directory, temporary_directory):
    os.setsid()  # so that `Worker.stop` reaches the browsers and servers that a job starts
    sys.path.insert(0, str(source_directory))
    os.environ["PYTHONPATH"] = os.pathsep.join([str(source_directory), str(ROOT / "benchmarks")])
    os.environ["PYTHONPYCACHEPREFIX"] = str(BYTECODE_DIRECTORY)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    tempfile.tempdir = temporary_directory
    warnings.simplefilter("ignore")
    handler = RequestHandler(Path(temporary_directory))
    while True:
        message = connection.recv_bytes()
        try:
            # Unpickling imports the job's suite, which can fail on a baseline.
            method_name, arguments = pickle.loads(message)
            connection.send((getattr(handler, method_name)(*arguments), None))
        except Exception as exception:
            connection.send((None, measurement.format_exception(exception)))


class Worker:
    """The parent's side. The process starts on the first request, and again after a crash."""

    def __init__(self, source_directory, timeout):
        self._source_directory = source_directory
        self._timeout = timeout
        self._process = None

    def __enter__(self):
        return self

    def __exit__(self, *exception_info):
        self.stop()

    def send(self, method_name, *arguments):
        if self._process is None:
            self._start()
        with suppress(ConnectionError):  # `receive` reports a worker that has ended
            self._connection.send((method_name, arguments))

    def receive(self):
        if not self._connection.poll(self._timeout):
            self.stop()
            raise WorkerError(f"no result within {self._timeout} s")
        try:
            result, error_message = self._connection.recv()
        except (EOFError, ConnectionError):
            raise WorkerError(f"the worker ended with exit code {self.stop()}") from None
        if error_message is not None:
            raise WorkerError(error_message)
        return result

    def call(self, method_name, *arguments):
        self.send(method_name, *arguments)
        return self.receive()

    def stop(self):
        """End the process and its descendants, and return its exit code."""
        if self._process is None:
            return None
        process, self._process = self._process, None
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()  # it may not have created its process group yet
        process.join()
        self._connection.close()
        self._temporary_directory.cleanup()
        return process.exitcode

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._temporary_directory = tempfile.TemporaryDirectory()
        self._connection, child_connection = context.Pipe()
        arguments = child_connection, self._source_directory, self._temporary_directory.name
        self._process = context.Process(target=serve_requests, args=arguments)
        self._process.start()
        child_connection.close()
