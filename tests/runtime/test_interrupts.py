"""Ctrl-C at any moment gives KeyboardInterrupt, and leaves the process usable."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from poolsmith.interrupts import uninterrupted

#: `make soak` tries every step, and sends a thousand real signals.
IS_SOAK = "SOAK_COUNT" in os.environ


def trials(tmp_path, *arguments):
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", Path(__file__).with_name("interrupting.py")]
        + [str(each) for each in (tmp_path, *arguments)],
        capture_output=True,
        text=True,
        timeout=3000 if IS_SOAK else 300,
    )
    assert (done.returncode, done.stderr) == (0, "")
    print(done.stdout)
    return int(done.stdout.split()[0])


def test_at_each_step_of_a_cold_call(tmp_path):
    assert trials(tmp_path, "steps", 10**6 if IS_SOAK else 60) >= 60


def test_in_the_first_call_of_a_process(tmp_path):
    assert trials(tmp_path, "first", 400 if IS_SOAK else 8) >= 8


def test_real_signals(tmp_path):
    assert trials(tmp_path, "signals", count := 1000 if IS_SOAK else 40) == count


def test_every_signal_that_was_held_back_is_handled_afterwards():
    order, numbers = [], (signal.SIGUSR1, signal.SIGUSR2)

    def handler(number, _):
        order.append(number)
        raise TimeoutError

    @uninterrupted
    def work():
        for number in numbers:
            uninterrupted(signal.raise_signal)(number)
        order.append(0)

    earlier = [signal.signal(number, handler) for number in numbers]
    try:
        with pytest.raises(TimeoutError):
            work()
        assert (order[0], sorted(order[1:])) == (0, sorted(numbers))
        assert list(map(signal.getsignal, numbers)) == [handler] * 2
    finally:
        list(map(signal.signal, numbers, earlier))


def test_a_native_librarys_handler_stays_in_place(python, tmp_path):
    script = f"""
    import faulthandler, signal
    signal.signal(signal.SIGINT, lambda *_: print("handled"))
    faulthandler.register(signal.SIGINT, log := open({str(tmp_path / "log")!r}, "w"), chain=True)
    ps.max_pool([1, 2], 2)
    signal.raise_signal(signal.SIGINT)
    """
    assert python(script) == "handled"
    assert "most recent call first" in (tmp_path / "log").read_text()
