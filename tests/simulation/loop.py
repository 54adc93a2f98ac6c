"""An event loop whose time jumps to the next timer, and whose processes can be frozen and killed."""

import asyncio
import contextvars
import heapq
import random
import time
import uuid
from collections import deque
from contextlib import ExitStack, suppress
from itertools import count
from unittest.mock import patch

EPOCH = 1_800_000_000.0
_MOST_STEPS_IN_AN_INSTANT = 200_000
_PROCESS = contextvars.ContextVar("process", default=None)


class Process:
    """Everything that it starts, directly or not, runs only while it is alive and not frozen."""

    def __init__(self, name):
        self.name, self.alive, self.frozen = name, True, False
        self.loop, self.held_up = asyncio.get_running_loop(), []
        self._context = contextvars.Context()
        self._context.run(_PROCESS.set, self)

    def spawn(self, work):
        return self.loop.create_task(work, context=self._context.copy())

    def thaw(self, rng):
        """A real loop would find its timers and its sockets ready together, so either may come first."""
        self.frozen, (held_up, self.held_up) = False, (self.held_up, [])
        timers_first = rng.random() < 0.5
        self.loop.ready += sorted(held_up, key=lambda call: call.rank(timers_first))


def current_process():
    return _PROCESS.get()


class _Call:
    __slots__ = ("args", "callback", "context", "is_timer", "live")

    def __init__(self, callback, args, context, is_timer):
        self.callback, self.args, self.is_timer, self.live = callback, args, is_timer, True
        self.context = contextvars.copy_context() if context is None else context

    def cancel(self):
        self.live = False

    def cancelled(self):
        return not self.live

    def rank(self, timers_first):
        return self.is_timer != timers_first


class VirtualLoop(asyncio.AbstractEventLoop):
    def __init__(self):
        self.now, self.ready = 0.0, deque()
        self._timers, self._numbers, self._tasks, self._errors = [], count(), {}, []

    def run(self, main, rng):
        """Run a coroutine to its end, with the clocks and the sources of ids replaced."""
        with ExitStack() as stack:
            stack.enter_context(patch.object(time, "time", lambda: EPOCH + self.now))
            stack.enter_context(patch.object(time, "monotonic", lambda: 1000 + self.now))
            stack.enter_context(
                patch.object(uuid, "uuid4", lambda: uuid.UUID(int=rng.getrandbits(128), version=4))
            )
            stack.enter_context(patch.object(random, "random", rng.random))
            asyncio._set_running_loop(self)
            stack.callback(asyncio._set_running_loop, None)
            stack.callback(self._discard_tasks)
            task = self.create_task(main)
            while not task.done():
                self._run_instant()
                if self._errors:
                    raise self._errors[0]
                if not task.done():
                    self._move_clock()
            return task.result()

    def fail(self, error):
        """End the run, from code whose own exceptions the engine would catch."""
        self._errors.append(error)

    def _run_instant(self):
        for _ in range(_MOST_STEPS_IN_AN_INSTANT):
            if not self.ready:
                return
            call = self.ready.popleft()
            process = call.context.get(_PROCESS)
            if not call.live or (process and not process.alive):
                continue
            if process and process.frozen:
                process.held_up.append(call)
            else:
                call.context.run(call.callback, *call.args)
        raise AssertionError("something spins without waiting for anything")

    def _move_clock(self):
        assert self._timers, "everything waits, and no timer is set"
        # A microsecond late, as a real timer is never early by the wall clock's coarser arithmetic.
        self.now = max(self.now, self._timers[0][0] + 1e-6)
        while self._timers and self._timers[0][0] <= self.now:
            self.ready.append(heapq.heappop(self._timers)[2])

    def _discard_tasks(self):
        """Or the collector would run the `finally` clauses of killed processes inside some later run."""
        while self._tasks:
            task, _ = self._tasks.popitem()
            task._log_destroy_pending = False
            with suppress(Exception):
                task.get_coro().close()

    def time(self):
        return self.now

    def call_soon(self, callback, *args, context=None):
        self.ready.append(call := _Call(callback, args, context, False))
        return call

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.now + delay, callback, *args, context=context)

    def call_at(self, when, callback, *args, context=None):
        call = _Call(callback, args, context, True)
        heapq.heappush(self._timers, (when, next(self._numbers), call))
        return call

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, *, name=None, context=None):
        task = asyncio.Task(coro, loop=self, name=name, context=context)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop, context=contextvars.Context())
        return task

    def run_in_executor(self, executor, work, *args):
        async def inline():
            return work(*args)

        return self.create_task(inline())

    def call_exception_handler(self, context):
        """The collector calls this, at times of its own, so it must not sway a run."""

    def get_debug(self):
        return False
