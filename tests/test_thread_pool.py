"""The thread pool and the scratch arena, under real kernels: callers, fork, exit and MXCSR."""

import ctypes
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyonednn as dnn
from toy import ADD, f32, meeting, run_in_child, toy


@pytest.mark.parametrize("threads", [2, 5, 3])
def test_each_task_can_have_a_thread_and_keeps_it(threads):
    meet = meeting(threads)
    first = meet()[:, 1].tolist()
    assert first[0] == threading.get_native_id()
    assert len(set(first)) == threads
    time.sleep(0.05)  # The workers fall asleep.
    assert meet()[:, 1].tolist() == first


@pytest.mark.parametrize(("threads", "tasks"), [(2, 2), (2, 1001), (7, 3), (7, 100)])
def test_every_task_runs_exactly_once(threads, tasks):
    def build(s, _):
        one = s.constant(np.float32(1).tobytes())
        with s.loop(tasks, parallel=True) as task:
            own = s.buffer("dst") + 4 * task
            s.call(ADD, dst=own, a=own, b=one, b_step=0, count=1)

    counts = np.zeros(tasks, np.float32)
    count = toy(dst=f32(tasks), build=build, engine=dnn.Engine(threads=threads)).bind(dst=counts)
    for _ in range(2000):
        count()
    assert (counts == 2000).all()


def test_many_callers_share_primitives_of_different_widths():
    desc = f32(16, 200)
    primitives = [toy(src=desc, dst=desc, engine=dnn.Engine(threads=n)) for n in (1, 2, 4)]

    def wrong_results(caller):
        x = np.arange(3200, dtype=np.float32).reshape(desc.dims) * caller
        return sum((primitives[i % 3].execute(src=x) != x + 1).any() for i in range(500))

    with ThreadPoolExecutor(8) as callers:
        assert list(callers.map(wrong_results, range(8))) == [0] * 8


def test_a_child_forked_during_another_threads_call_has_its_own_pool():
    assert (
        run_in_child("""
        import signal, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, about forking.
        x = np.ones((64, 4096), np.float32)
        busy = toy(src=f32(*x.shape), dst=f32(*x.shape), engine=dnn.Engine(threads=2)).bind(src=x)
        def keep_busy():
            while True:
                busy()
        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(10):
            busy()
            if os.fork() == 0:
                signal.alarm(60)
                right = len(set(meeting(2)()[:, 1])) == 2 and (busy() == 2).all()
                os._exit(0 if right else 1)
            print(os.wait()[1], end="")
    """)
        == "0" * 10
    )


def test_exit_is_clean_wherever_in_a_call_a_daemon_thread_is():
    source = """
        import threading, time
        x, arrived = np.ones((8, 512), np.float32), threading.Semaphore(0)
        def stall(*_, sleep=time.sleep, **__):
            arrived.release()
            while True:
                sleep(0.001)
        class Stalls:
            __dlpack__ = __dlpack_device__ = __del__ = stall
        def add(invoker=None):
            return toy(src=f32(8, 512), dst=f32(8, 512), engine=engine_with(invoker, threads=2))

        def in_a_kernel():
            call = add().bind(src=x)
            arrived.release()
            while True:
                call()
        def in_a_conversion():
            add().execute(src=Stalls())
        def in_the_invoker():
            add(stall).execute(src=x)
        def in_a_destructor():
            add(lambda *_: Stalls()).execute(src=x)
        for place in in_a_kernel, in_a_conversion, in_the_invoker, in_a_destructor:
            threading.Thread(target=place, daemon=True).start()
            assert arrived.acquire(timeout=60)

        class SlowExit:
            def __del__(self, sleep=time.sleep, count=sys.getrefcount, write=os.write):
                sleep(0.1)  # The daemons wake to an interpreter that is shutting down.
                write(1, b"%d references dropped" % (self.before - count(self.x)))
        sys.slow_exit = SlowExit()
        sys.slow_exit.x = x
        sys.slow_exit.before = sys.getrefcount(sys.slow_exit.x)
    """
    assert run_in_child(source) == "0 references dropped"


@pytest.mark.parametrize("mode", [0x1F80, 0x1FA0, 0xDFC0])  # The last rounds up, with FTZ and DAZ.
def test_kernels_run_in_the_default_float_mode_and_the_callers_is_kept(mode):
    def build(s, _):
        scale = s.buffer("scales.src")
        s.call(ADD, dst=s.buffer("dst"), a=s.buffer("src"), b=scale, b_step=0, count=2)

    attr = dnn.PrimitiveAttr(scales={"src": 0})
    add, meet = toy(src=f32(2), dst=f32(2), build=build, attr=attr), meeting(3)
    x, y = np.array([0, 2**30], np.float32), np.empty(2, np.float32)
    libm = ctypes.CDLL("libm.so.6")
    saved, changed, after = ((ctypes.c_uint32 * 8)() for _ in range(3))  # fenv_t ends in MXCSR.
    libm.fegetenv(saved)
    changed[:] = [*saved[:7], mode]
    try:
        libm.fesetenv(changed)
        add.execute(src=x, dst=y, scales={"src": 1.00000001})
        libm.fegetenv(after)
        modes = meet()[:, 0]
    finally:
        libm.fesetenv(saved)
    assert after[7] == mode
    assert y.tolist() == [1, 2**30]
    assert (modes & ~0x3F == 0x1F80).all()


def test_scratch_beyond_memory_is_a_memory_error():
    greedy = toy(build=lambda s, _: s.scratch("everything", 2**50))
    with pytest.raises(MemoryError):
        greedy.execute()
    x = np.ones((2, 2**16), np.float32)
    assert (toy(src=f32(*x.shape), dst=f32(*x.shape)).execute(src=x) == 2).all()
