from dscan.machine.memory import Needs


def speeds(needs):
    """Return the budgets, and their relative speeds, for rising amounts of memory."""
    budgets = [needs.fit(8, memory) for memory in range(needs.least, needs.least + 5000, 7)]
    assert all(b.total <= m for b, m in zip(budgets, range(needs.least, 10**6, 7), strict=False))
    return budgets, [b.threads * (needs.gain if b.has_working else 1) for b in budgets]


def test_more_memory_is_never_slower_and_the_least_does_without_sparse_counting():
    budgets, rates = speeds(Needs(base=300, thread=100, working=250, gain=3, block=10, blocks=50))
    assert rates == sorted(rates)
    assert [(b.threads, b.has_working) for b in (budgets[0], budgets[-1])] == [
        (1, False),
        (8, True),
    ]


def test_a_job_that_gains_nothing_gives_up_no_thread():
    _, rates = speeds(Needs(base=300, thread=100, working=250, block=10, blocks=50))
    assert rates == speeds(Needs(base=300, thread=100, block=10, blocks=50))[1]
