"""Worker threads that wait in native code: they spin briefly after a job, and then sleep.

Each member of a job starts on a slice of its own, which keeps repeated calls in that core's cache,
and then takes from the others'. The caller therefore never waits for a worker that has not begun,
and a caller that finds the team busy does its work alone.
"""

import time

from poolsmith.geometry.window import ceil_div
from poolsmith.ir.expr import Expr, const, minimum, select
from poolsmith.ir.stmt import Function
from poolsmith.ir.types import I32
from poolsmith.runtime.native.words import WORD, Launch, Native, Seat, Team
from poolsmith.target import Target

#: The states of a seat.
_IDLE, _ASLEEP, _OFFERED, _WORKING = range(4)
#: Bridges the gaps in a run of calls, yet soon leaves the core to other libraries' threads.
_SPIN_NANOSECONDS = 100_000
_CHUNKS_PER_MEMBER = 8


def functions(target: Target) -> list[Function]:
    return [_take_chunks(), _worker_main(), _borrowed_main(target), _run()]


def _seat(team: Expr, number: Expr) -> Expr:
    return team + (number * Seat.SIZE + Team.SEATS) * WORD


def _now(b: Native, timespec: Expr) -> Expr:
    b.external("clock_gettime", time.CLOCK_MONOTONIC, timespec)
    return b.get(timespec, 0) * 1_000_000_000 + b.get(timespec, 1)


def _extents(launch: Expr) -> Expr:
    return launch + Launch.BATCH * WORD


def _take_chunks() -> Function:
    b = Native("take_chunks", "team", "number")
    team, number = b.parameters
    fields = Team.KERNEL, Team.LAUNCH, Team.BUFFERS, Team.MEMBERS
    kernel, launch, buffers, members = (b.get(team, field) for field in fields)
    scratch = b.get(team, Team.SCRATCH) + number * b.get(launch, Launch.SCRATCH_BYTES)
    chunk = b.let(ceil_div(b.get(launch, Launch.SLICE) // members + 1, _CHUNKS_PER_MEMBER))
    with b.loop(number, number + members) as turn:
        seat = b.let(_seat(team, select(turn < members, turn, turn - members)))
        with b.repeat() as more:
            begin = b.atomic("fetch_add", seat, Seat.NEXT_ITEM, chunk)
            end = b.get(seat, Seat.END_ITEM)
            b.assign(more, begin + chunk < end)
            with b.when(begin < end):
                stop = minimum(begin + chunk, end)
                status = b.call(kernel, buffers, scratch, _extents(launch), begin, stop)
                with b.when(status.ne(0)):
                    b.atomic("fetch_or", team, Team.STATUS, status)
    return b.returning(const(0))


def _worker_main() -> Function:
    b = Native("worker_main", "seat")
    (seat,) = b.parameters
    timespec = b.call("stack_words", 2)
    with b.repeat():
        deadline = b.let(_now(b, timespec) + _SPIN_NANOSECONDS)
        with b.repeat() as waiting:
            b.do("pause")
            b.assign(waiting, b.get(seat, Seat.STATE).eq(_IDLE) & (_now(b, timespec) < deadline))
        with b.when(b.atomic("compare_exchange", seat, Seat.STATE, _IDLE, _ASLEEP).eq(_IDLE)):
            b.external("PyThread_acquire_lock", b.get(seat, Seat.LOCK), 1)
        offer = b.atomic("compare_exchange", seat, Seat.STATE, _OFFERED, _WORKING)
        with b.when(offer.eq(_OFFERED)):
            b.call("take_chunks", b.get(seat, Seat.TEAM), b.get(seat, Seat.NUMBER))
            b.set(seat, Seat.STATE, _IDLE)
    return b.returning(const(0))


def _borrowed_main(target: Target) -> Function:
    """Another library's threads spin after each of its calls, and would crowd our own out."""
    b = Native("borrowed_main", "team")
    (team,) = b.parameters
    number = b.atomic("fetch_add", team, Team.ARRIVED, 1)
    with b.when(number < b.get(team, Team.MEMBERS)), b.usual_float_mode(target):
        b.call("take_chunks", team, number)
    return b.returning(const(0))


def _hire(b: Native, team: Expr, threads: Expr) -> Expr:
    """Start the workers that are missing, and return how many members there can be."""
    with b.loop(b.get(team, Team.WORKERS) + 1, threads):
        number = b.get(team, Team.WORKERS) + 1
        seat, lock = b.let(_seat(team, number)), b.external("PyThread_allocate_lock")
        with b.when(lock.ne(0)):
            b.external("PyThread_acquire_lock", lock, 1)
            for field, value in ((Seat.LOCK, lock), (Seat.TEAM, team), (Seat.NUMBER, number)):
                b.set(seat, field, value)
            thread = b.external("PyThread_start_new_thread", b.get(team, Team.WORKER_MAIN), seat)
            with b.when(thread.ne(-1)):
                b.set(team, Team.WORKERS, number)
            with b.otherwise():
                b.external("PyThread_free_lock", lock)
    return b.let(minimum(threads, b.get(team, Team.WORKERS) + 1))


def _offer(b: Native, seat: Expr, wakes: Expr) -> None:
    before = b.atomic("compare_exchange", seat, Seat.STATE, _IDLE, _OFFERED)
    with b.when(before.eq(_ASLEEP) & wakes):
        b.set(seat, Seat.STATE, _OFFERED)
        b.external("PyThread_release_lock", b.get(seat, Seat.LOCK))


def _dismiss(b: Native, seat: Expr) -> None:
    """Withdraw an offer that was not taken up, or else wait for the worker to finish."""
    b.atomic("compare_exchange", seat, Seat.STATE, _OFFERED, _IDLE)
    spins = b.variable("spins", const(0))
    with b.repeat() as waiting:
        b.assign(waiting, b.get(seat, Seat.STATE).eq(_WORKING))
        b.assign(spins, b.read(spins) + 1)
        with b.when(b.read(spins) > 2000):
            b.external("sched_yield", returns=I32)  # The worker may be waiting for this very core.
        with b.otherwise():
            b.do("pause")


def _with_own_workers(b: Native, team: Expr, launch: Expr, members: Expr) -> None:
    timespec = b.call("stack_words", 2)
    # Waking costs more than a short call gains, unless more calls are likely to follow.
    in_a_run = _now(b, timespec) - b.get(team, Team.LAST_USED) < _SPIN_NANOSECONDS
    wakes = b.let(b.get(launch, Launch.WAKES).ne(0) | in_a_run)
    with b.loop(1, members) as number:
        _offer(b, _seat(team, number), wakes)
    b.call("take_chunks", team, 0)
    with b.loop(1, members) as number:
        _dismiss(b, _seat(team, number))
    b.set(team, Team.LAST_USED, _now(b, timespec))


def _run() -> Function:
    """Do a range of a launch's items, and return the bitwise or of the kernel's statuses."""
    b = Native("run", "team", "kernel", "launch", "buffers", "scratch", "begin", "end")
    team, kernel, launch, buffers, scratch, begin, end = b.parameters
    threads, items = b.get(launch, Launch.THREADS), end - begin
    status, busy = b.variable("status", const(0)), b.variable("busy", const(1))
    with b.when(threads > 1):
        b.assign(busy, b.atomic("exchange", team, Team.BUSY, 1))
    with b.when(b.read(busy).ne(0)):
        b.assign(status, b.call(kernel, buffers, scratch, _extents(launch), begin, end))
    with b.otherwise():
        openmp, hired = b.get(team, Team.OPENMP), b.variable("members", threads)
        borrows = b.let(openmp.ne(0) & b.get(launch, Launch.BORROWS).ne(0))
        with b.when(~borrows):
            b.assign(hired, _hire(b, team, threads))
        members = b.read(hired)
        job = kernel, launch, buffers, scratch, members, const(0), const(0)
        for field, value in enumerate(job, Team.KERNEL):
            b.set(team, field, value)
        with b.loop(0, members) as number:
            b.set(_seat(team, number), Seat.NEXT_ITEM, begin + items * number // members)
            b.set(_seat(team, number), Seat.END_ITEM, begin + items * (number + 1) // members)
        with b.when(borrows):
            b.do(openmp, b.get(team, Team.BORROWED_MAIN), team, 0, 0)
        with b.otherwise():
            _with_own_workers(b, team, launch, members)
        b.assign(status, b.get(team, Team.STATUS))
        b.set(team, Team.BUSY, 0)
    return b.returning(b.read(status))
