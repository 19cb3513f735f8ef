import random
from concurrent.futures import ThreadPoolExecutor

from workbench.runtime.step import Mailbox


def test_values_are_taken_in_another_order_than_they_came():
    box, event = Mailbox(), object()
    box.post(0, "first", event)
    box.post(1, None, None)  # a control edge carries no value
    box.post(2, "third", None)
    assert [box.take(index) for index in (2, 1, 0)] == [
        ("third", None),
        (None, None),
        ("first", event),
    ]


def test_each_value_from_several_threads_arrives_with_its_own_event():
    box, order = Mailbox(), random.Random(0).sample(range(2000), 2000)
    with ThreadPoolExecutor(4) as pool:
        taken = pool.submit(lambda: [box.take(index) for index in range(2000)])
        list(pool.map(lambda index: box.post(index, index, f"event {index}"), order))
        box.wake()  # so that a lost value fails the test and does not hang it
        assert taken.result() == [(index, f"event {index}") for index in range(2000)]


def test_wake_releases_a_taker_whose_value_never_comes():
    box = Mailbox()
    with ThreadPoolExecutor(1) as pool:
        taken = pool.submit(box.take, 7)
        box.post(3, "another value", None)
        box.wake()
        assert taken.result() == (None, None)
