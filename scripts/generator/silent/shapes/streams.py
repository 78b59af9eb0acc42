"""Work in two streams with the wait between them left out. All data is floats that were set, so nothing faults."""

from silent.draft import Draft, Kind, shape

STREAMS = Kind("stream-race", ("stream-race",))
FLOATS = ("float", "double")
PRODUCE = "if (i < n) mid[i] = src[i] * T(2) + T(1);"
CONSUME = "if (i < n) dst[i] = mid[i] * mid[n - 1 - i];"


def pipeline(d: Draft) -> tuple[int, int]:
    n, grid = d.ragged()
    d.input("src", n)
    d.updated("mid", n)
    d.cleared("dst", n)
    d.streams("first", "second")
    return n, grid


def hand_over(d: Draft) -> None:
    """Makes `second` wait for `first`, in the twin."""
    d.host("done = record(first)")
    if not d.faulty:
        d.call("cuStreamWaitEvent", "second", "done", 0)


@shape(STREAMS, FLOATS)
def producer_and_consumer(d: Draft) -> None:
    n, grid = pipeline(d)
    d.launch(d.kernel(PRODUCE, "n"), grid, stream="first", n=n)
    hand_over(d)
    d.launch(d.kernel(CONSUME, "n"), grid, stream="second", n=n)


@shape(STREAMS, FLOATS)
def upload_and_consumer(d: Draft) -> None:
    n, grid = pipeline(d)
    d.host(f"staging = pinned({d.data(n)})")
    d.call("cuMemcpyHtoDAsync_v2", "mid", "staging", n * d.width(), "first")
    hand_over(d)
    d.launch(d.kernel(CONSUME, "n"), grid, stream="second", n=n)
    d.call("cuCtxSynchronize")
    d.call("cuMemFreeHost", "staging")


@shape(STREAMS, FLOATS)
def fill_and_accumulation(d: Draft) -> None:
    n, grid = pipeline(d)
    d.call("cuMemsetD8Async", "mid", 0, n * d.width(), "first")
    hand_over(d)
    d.launch(d.kernel("if (i < n) mid[i] += src[i];", "n"), grid, stream="second", n=n)


@shape(STREAMS, FLOATS)
def producer_and_copy(d: Draft) -> None:
    n, grid = pipeline(d)
    d.launch(d.kernel(PRODUCE, "n"), grid, stream="first", n=n)
    hand_over(d)
    d.call("cuMemcpyDtoDAsync_v2", "dst", "mid", n * d.width(), "second")


@shape(STREAMS, FLOATS)
def overwritten_input(d: Draft) -> None:
    n, grid = pipeline(d)
    d.launch(d.kernel(CONSUME, "n"), grid, stream="first", n=n)
    hand_over(d)
    d.launch(d.kernel(PRODUCE, "n"), grid, stream="second", n=n)
