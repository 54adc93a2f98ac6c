"""The worker's side of `supervisor.sh`: asking a server for a run, and reading how it ended."""

import hashlib
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Literal

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from stackroll_workers.output import REASON_BYTES, tail, with_words
from stackroll_workers.resource_type import PermanentError
from stackroll_workers.software.shell import Answer, Severed, Shell, Unreachable
from stackroll_workers.software.tools import Program

MAX_STREAM_BYTES = 32 * 1024
MAX_OUTPUT_BYTES = 256 * 1024
MAX_VARIABLE_BYTES = 128 * 1024 - 1
"""Linux's limit on one variable, with its name."""
_MAX_SEVERANCES = 20
_ESCAPES = [chr(byte) if 32 <= byte < 127 and byte != ord("\\") else f"\\0{byte:03o}" for byte in range(256)]

Mode = Literal["once", "repeatable", "collect"]
"""`once` puts the start on disk first, so that not even a power cut hides it. `collect` starts nothing."""


@dataclass(frozen=True, slots=True)
class Ending:
    exit_code: int | None
    """None if the program was stopped, or if nobody saw it end."""
    timed_out: bool
    stdout: str
    stderr: str
    last_words: str
    outputs: dict[str, str]

    @property
    def unknown(self) -> bool:
        return self.exit_code is None and not self.timed_out

    def tidied(self) -> "Ending":
        """Without final newlines, as the shell's `$(...)` gives text."""
        stdout, stderr = self.stdout.rstrip("\n"), self.stderr.rstrip("\n")
        outputs = {name: text.rstrip("\n") for name, text in self.outputs.items()}
        return replace(self, stdout=stdout, stderr=stderr, outputs=outputs)


@dataclass(frozen=True, slots=True)
class Runs:
    """The runs of one action on one server."""

    shell: Shell
    root: str
    """The server's folder of records. If it is empty, the server chooses."""
    step: str

    async def run(
        self, name: str, program: Program, mode: Mode, seconds: float, outputs: Sequence[str] = ()
    ) -> Ending:
        """Start the program unless a run of this name has been started, and wait for the end of that run."""
        variables = [_variable(*pair) for pair in program.env.items()]
        boundary = hashlib.sha256(self.step.encode()).hexdigest()
        limits = [MAX_STREAM_BYTES, MAX_OUTPUT_BYTES + 1]
        request = _request(
            [
                mode,
                self.root,
                self.step,
                name,
                program.command,
                max(1, math.ceil(seconds)),
                boundary,
                *limits,
            ],
            [" ".join(outputs), len(program.files), len(variables)],
            *program.files.items(),
            variables,
        )
        answer = await self._persist(request)
        _, *parts = answer.printed.split(f"\n{boundary}\n".encode())
        if len(parts) != 6 + len(outputs):
            words = self._words(answer.printed, len(answer.printed))
            raise PermanentError(with_words(f"the server's shell exited with code {answer.exit_code}", words))
        return self._ending(parts[:-1], outputs)

    async def forget(self, *, for_good: bool) -> None:
        """Erase the records. `for_good` leaves a mark that keeps a late attempt from starting anew."""
        await self.shell(_request(["settle" if for_good else "forget", self.root, self.step]))

    async def _persist(self, request: bytes) -> Answer:
        """Asking again is safe, and is how a lost connection is made good."""
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Severed),
            stop=stop_after_attempt(_MAX_SEVERANCES),
            wait=wait_exponential(0.05, max=2),
            reraise=True,
        )
        try:
            answer: Answer = await retrying(self.shell, request)
        except (Severed, Unreachable) as error:
            if retrying.statistics["attempt_number"] == 1:
                raise
            raise Unreachable(
                f"the connection was lost, so the script's outcome is unknown: {error}"
            ) from None
        return answer

    def _ending(self, parts: list[bytes], outputs: Sequence[str]) -> Ending:
        status, stdout, stdout_size, stderr, stderr_size, *written = parts
        out, err = (stdout, int(stdout_size or 0)), (stderr, int(stderr_size or 0))
        return Ending(
            exit_code=int(status) if status.isdigit() else None,
            timed_out=status == b"late",
            stdout=tail(*out, MAX_STREAM_BYTES),
            stderr=tail(*err, MAX_STREAM_BYTES),
            last_words=self._words(*(err if stderr.strip() else out)),
            outputs={name: _output(name, raw[1:]) for name, raw in zip(outputs, written, strict=True) if raw}
            if status == b"0"
            else {},
        )

    def _words(self, end: bytes, size: int) -> str:
        """For a reason. An interpreter names the script by its whole path, in a folder that is soon gone."""
        words = tail(end, size, REASON_BYTES)
        return re.sub(rf"/\S*/{re.escape(self.step)}\.[\w.]+/files/", "", words).strip()


def _output(name: str, raw: bytes) -> str:
    if len(raw) > MAX_OUTPUT_BYTES:
        raise PermanentError(
            f"the output {name!r} is larger than the limit of {MAX_OUTPUT_BYTES // 1024} KiB"
        )
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise PermanentError(f"the output {name!r} is not UTF-8 text; encode it, as with base64") from None


def _variable(name: str, value: str) -> str:
    variable = f"{name}={value}"
    if len(variable.encode()) > MAX_VARIABLE_BYTES:
        raise PermanentError(f"the input {name!r} is larger than the 128 KiB that a variable can hold")
    if "\0" in value:
        raise PermanentError(f"the input {name!r} has a NUL character, which a variable cannot hold")
    return variable


def _request(*groups: Iterable[object]) -> bytes:
    return _supervisor() + b"".join(_line(str(value)) for group in groups for value in group)


def _line(text: str) -> bytes:
    """As `printf %b` reads it. Shells differ on anything but plain ASCII."""
    if "\0" in text:
        raise PermanentError("a script cannot have a NUL character")
    return f"{text.encode().decode('latin-1').translate(_ESCAPES)}\n".encode()


@cache
def _supervisor() -> bytes:
    """Without comments and indentation, since a shell reads its input a byte at a time."""
    source = files(__package__).joinpath("supervisor.sh").read_text(encoding="utf-8")
    return _line(re.sub(r"(?m)^\s*(#.*\n)?", "", source))
