from pytest import approx


def claim_the_gradient_reads_h(tiny):
    read = {name for node in tiny if node.name.startswith("gradients") for name in node.inputs}
    assert "h" in read and "z" not in read


def claim_only_training_grows_with_depth(peaks, training):
    assert [alone for alone, _ in peaks.values()] == approx([2, 2, 2], abs=0.3)
    assert (peaks[8][1] - peaks[2][1]) / 6 == approx(1, abs=0.1)
    alive = {buffer.name for buffer in training.memory()["GPU:0"].alive}
    assert alive >= {f"layer{layer}/Relu" for layer in range(1, 9)}


def claim_the_nan_comes_of_success(frame, losses, bad):
    assert losses[bad[0] - 1] < 0.05
    assert "Mul(0, -inf)" in frame.reason
    assert frame.cause == "output/Log_1"  # of 1 - p


def claim_the_solution_is_the_same_loss_and_stays_finite(network, stable_loss, data, losses):
    session, step = network(2, stable_loss)
    stable = [session.run("loss", data, targets=step) for _ in losses]
    assert stable[:5] == approx(losses[:5], rel=1e-3)
    assert stable[-1] < 0.05
