from pytest import approx


def claim_two_devices_learn_what_one_does(results, losses):
    assert results[0] == approx(results[1], rel=1e-3)
    assert losses[-1] < losses[0] / 10


def claim_fewer_copies_and_slightly_more_bytes(traffic, separate, together, step, buffer):
    (many, fewer_bytes), (few, more_bytes) = traffic(separate, step), traffic(together, step)
    assert (many, few) == (16, 2)
    assert fewer_bytes < more_bytes < 1.1 * fewer_bytes
    sizes = [field.nbytes for _, field in buffer.fields]
    assert (len(sizes), min(sizes), max(sizes)) == (8, 4, 576)
    assert all(field.offset % 64 == 0 for _, field in buffer.fields)


def claim_the_exercise(counts):
    assert counts == [96, 12]
