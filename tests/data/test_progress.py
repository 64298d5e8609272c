import io
import sys
import threading

import pytest

from conceptleak.data import progress


class Log(io.StringIO):
    """Lets a test wait for the next write, however slow the machine."""

    def __init__(self, is_terminal):
        super().__init__()
        self.is_terminal, self.written = is_terminal, threading.Semaphore(0)

    def isatty(self):
        return self.is_terminal

    def write(self, text):
        count = super().write(text)
        self.written.release()
        return count


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.delenv("CONCEPTLEAK_QUIET", raising=False)
    for name in ("_QUIET_SECONDS", "_LOG_SECONDS", "_TICK_SECONDS"):
        monkeypatch.setattr(progress, name, 0.01)


def test_short_work_is_silent(capsys, monkeypatch):
    monkeypatch.delenv("CONCEPTLEAK_QUIET", raising=False)
    assert list(progress.track("abc", "Letters")) == ["a", "b", "c"]
    assert capsys.readouterr().err == ""


def test_one_long_step_keeps_reporting(impatient, monkeypatch):
    monkeypatch.setattr(sys, "stderr", log := Log(is_terminal=False))
    for _ in progress.track("a", "Letters"):
        while log.getvalue().count("\n") < 3:
            assert log.written.acquire(timeout=30)
    assert all(line.startswith("Letters: 0 of 1 (") for line in log.getvalue().splitlines()[:3])


def test_output_on_a_terminal_first_clears_the_line(impatient, monkeypatch):
    screen = Log(is_terminal=True)
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(sys, "stdout", screen)
    monkeypatch.setenv("TERM", "xterm")
    with progress.whole_command("Working"):
        while "Working (" not in screen.getvalue():
            assert screen.written.acquire(timeout=30)
        print("ok")
    assert screen.getvalue().partition("ok")[0].endswith("\x1b[2K")  # which erases a line
    assert sys.stdout is screen


def test_a_closed_stream_does_not_end_the_work(impatient, monkeypatch):
    monkeypatch.setattr(sys, "stderr", closed := io.StringIO())
    closed.close()
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    progress.say("Starting")
    assert list(progress.track("ab", "Letters")) == ["a", "b"]
