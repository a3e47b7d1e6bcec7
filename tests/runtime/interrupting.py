"""Interrupts cold calls, and prints how many. It runs as a script, since a failure may be a crash.

A step is a place in the code where Python could run a signal's handler: as a function starts, or
as a call returns.
"""

import faulthandler
import inspect
import itertools
import os
import random
import signal
import sys
import threading
import time
import traceback

import numpy as np

import poolsmith as ps

X = np.float32([3e38, 3e38, 1, 3])
numbers = itertools.count(3)


def cold_call():
    """One that compiles anew. Its mean overflows, so the kernel then has its twin compiled too."""
    least = next(numbers)
    return lambda: ps.avg_pool(X, 2, clamp=(least, None)).tolist() == [X[0], least]


def check_usable(call):
    faulthandler.dump_traceback_later(60, exit=True)
    results = []
    # A lock that the main thread had kept would stop only the others.
    (other := threading.Thread(target=lambda: results.append(call()))).start()
    other.join()
    assert results == [call()] == [True]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    faulthandler.cancel_dump_traceback_later()


def traced(call, at_step):
    def profile(frame, event, _):
        # A generator that is being closed looks like one that is running, but meets no handler.
        if event != "c_call" and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            at_step((frame.f_code.co_filename, frame.f_lineno, frame.f_lasti, event))

    sys.setprofile(profile)
    try:
        call()
    finally:
        sys.setprofile(None)


def interrupt_at(step):
    """Whether the call came by that step."""
    call, sent = cold_call(), []

    def at_step(here):
        if here == step and not sent:
            sent.append(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)

    try:
        traced(call, at_step)
        assert not sent, f"the interrupt was lost at {step}"
    except KeyboardInterrupt:
        pass
    check_usable(call)
    return bool(sent)


def steps_of_a_call():
    """In order, so that a seed picks the same ones."""
    traced(cold_call(), (steps := []).append)
    return sorted(step for step in set(steps) if step[0] != __file__)


def in_a_child(function, *arguments):
    if not (child := os.fork()):
        try:
            os._exit(2 + function(*arguments))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (2, 3), f"status {status} at {arguments}"
    return status - 2


def steps(most):
    from poolsmith.plan import kernels
    from poolsmith.runtime import dispatcher

    # With such small caches, each call also drops an earlier kernel.
    dispatcher.MOST_LAUNCHES, kernels._library = 1, kernels._library.__wrapped__
    for _ in range(3):
        cold_call()()
    found = steps_of_a_call()
    random.shuffle(found)
    # The rest is plain Python that builds values, so these come first in a short run.
    delicate = "llvmlite", "interrupts", "lock", "runtime"
    found.sort(key=lambda step: random.random() > 0.05 + any(n in step[0] for n in delicate))
    parsed = [s for s in found if s[0].endswith("binding/module.py") and s[3] == "return"]
    return sum(map(interrupt_at, parsed + found[:most]))


def first(most):
    """Each child has yet to load the engine."""
    path = os.path.join(os.environ["POOLSMITH_CACHE_DIR"], "steps")

    def list_steps():
        with open(path, "w") as file:
            return print(steps_of_a_call(), file=file) or 0

    in_a_child(list_steps)
    with open(path) as file:
        found = [s for s in eval(file.read()) if "/schedule/" not in s[0] and "/emit/" not in s[0]]
    random.shuffle(found)
    reached = filter(None, (in_a_child(interrupt_at, step) for step in found))
    return sum(itertools.islice(reached, most))


def signals(count):
    """From another process, at random moments of calls that compile and drop kernels."""
    from poolsmith.plan import kernels
    from poolsmith.runtime import dispatcher

    dispatcher.MOST_LAUNCHES, kernels._library = 1, kernels._library.__wrapped__
    (reading, writing), parent = os.pipe(), os.getpid()
    if not os.fork():
        os.close(writing)
        while os.read(reading, 1):
            time.sleep(random.uniform(0, 0.06))
            os.kill(parent, signal.SIGINT)
        os._exit(0)
    caught, call = 0, cold_call()
    for _ in range(count):
        faulthandler.dump_traceback_later(60, exit=True)  # A lost interrupt never ends the loop.
        try:
            os.write(writing, b".")
            while True:
                call = cold_call()
                assert call()
        except KeyboardInterrupt:
            caught += 1
        check_usable(call)
    return caught


if __name__ == "__main__":
    os.environ["POOLSMITH_CACHE_DIR"], trial, count = sys.argv[1:]
    random.seed(int(os.environ.get("SOAK_SEED", 0)))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts deaf to it.
    print(globals()[trial](int(count)), "interrupts")
