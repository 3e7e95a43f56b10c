"""Running the command as a user does."""

import subprocess
import sys
import threading
import time

COMMAND = (sys.executable, "-m", "rtbss")
PATIENCE_S = 120  # covers compiling the kernels on a busy machine


def rtbss(*arguments, **options):
    """Run to the end. Output is captured, as text unless `text=False`."""
    options = {"capture_output": True, "text": True, "timeout": PATIENCE_S} | options
    return subprocess.run([*COMMAND, *map(str, arguments)], check=False, **options)


def refusal(*arguments, **options):
    """Run a command that must fail with one line, and give that line."""
    result = rtbss(*arguments, **options)
    lines = [line for line in result.stderr.splitlines() if not line.startswith("compiling")]
    assert result.returncode != 0 and len(lines) == 1, result.stderr
    return lines[0]


def wait_until(condition, timeout=PATIENCE_S, what="a condition"):
    """Give the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return value


class Running(subprocess.Popen):
    """The command in the background. `lines` gathers its standard error; leaving `with` kills it."""

    def __init__(self, *arguments, command=COMMAND, **options):
        super().__init__([*command, *map(str, arguments)], stderr=subprocess.PIPE, **options)
        self.lines = []
        self._reader = threading.Thread(target=self._gather, daemon=True)
        self._reader.start()

    @property
    def log(self):
        return "\n".join(self.lines)

    def expect(self, text, count=1, timeout=PATIENCE_S):
        """Wait until `count` lines hold `text`, and give the last of them."""

        def found():
            return [line for line in self.lines if text in line][count - 1 : count]

        try:
            wait_until(lambda: found() or not self._reader.is_alive(), timeout)
            return found()[0]
        except TimeoutError, IndexError:
            raise AssertionError(f"no line {count} with {text!r} in:\n{self.log}") from None

    def finish(self, signal=None, timeout=PATIENCE_S):
        """Wait for the end, after sending `signal` if one is given. Gives the exit code."""
        if signal:
            self.send_signal(signal)
        code = self.wait(timeout)
        self._reader.join(timeout)
        return code

    def __exit__(self, *details):
        self.kill()
        self.finish()
        super().__exit__(*details)

    def _gather(self):
        for line in self.stderr:
            self.lines.append(line.decode(errors="replace").rstrip("\n"))


spawn = Running
