"""The server's side of a worker: a subprocess that serves one request at a time."""

import asyncio
import json
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

_MAX_LINE_BYTES = 2**28  # a response is one line and may hold images; asyncio's default is 64 KiB
_PROGRESS_PREFIX = b'{"progress"'
_CRASH_RESPONSE = {"error": "The computation ended with no result. It may have run out of memory."}


class WorkerProcess:
    """The subprocess starts with the first request, and again after a cancellation or a crash."""

    def __init__(self, view_name: str, upload_directory: Path) -> None:
        # -P keeps the user's own modules in the current directory from being imported.
        self._command = [sys.executable, "-P", "-m", "leastbias.panel.worker"]
        self._command += [view_name, str(upload_directory)]
        self._lock = asyncio.Lock()
        self._process: Process | None = None

    async def stream_response(self, request: bytes) -> AsyncIterator[bytes]:
        """Yield progress lines and then the response. A client's disconnection kills the worker."""
        async with self._lock:
            is_complete = False
            try:
                process = await self._ensure_started()
                assert process.stdin and process.stdout
                process.stdin.write(request.replace(b"\n", b" ") + b"\n")
                while (line := await process.stdout.readline()).startswith(_PROGRESS_PREFIX):
                    yield line
                is_complete = line.endswith(b"\n")
            finally:
                if not is_complete:
                    self._kill()
        yield line if is_complete else json.dumps(_CRASH_RESPONSE).encode() + b"\n"

    async def stop(self) -> None:
        """Kill the subprocess, if there is one, and wait until it has exited."""
        process = self._process
        self._kill()
        if process is not None:
            await process.wait()

    def _kill(self) -> None:
        if self._process is not None:
            with suppress(ProcessLookupError):
                self._process.kill()
        self._process = None

    async def _ensure_started(self) -> Process:
        if self._process is None or self._process.returncode is not None:
            self._process = await asyncio.create_subprocess_exec(
                *self._command,
                stdin=PIPE,
                stdout=PIPE,
                limit=_MAX_LINE_BYTES,
                start_new_session=True,
            )
        return self._process
