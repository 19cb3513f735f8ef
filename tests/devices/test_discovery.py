"""A card counts once it has run a kernel. Otherwise the cause is told, and emulation works."""

import sys

import pytest

import workbench as wb
from tests.support import strict_cuda, strict_cupy
from workbench.devices import discovery

pytestmark = pytest.mark.parametrize("gpu", ["cupy stand-in"], indirect=True)


def assert_only_emulation_works(cause):
    with wb.Graph() as g, wb.device("gpu:0"):
        x = wb.placeholder("float32")
        y = x + 1
    with pytest.raises(wb.errors.FailedPreconditionError, match=f"has 0.*{cause}.*emulate=True"):
        wb.Session(g, gpus=1)
    with wb.Session(g, emulate=True) as session:
        assert session.devices[-1].label == "GPU:0 (emulated)"
        assert session.run(y, {x: 2}) == 3


def test_each_card_runs_one_kernel(gpu):
    strict_cuda.counts.clear()
    assert discovery.find_gpus() == (("stand-in", "stand-in"), None)
    assert strict_cuda.counts["kernels"] == 2


def test_a_card_without_a_compiler(gpu):
    def arange(*_, **__):
        raise OSError("libnvrtc.so.12:\ncannot open shared object file")

    sys.modules["cupy"].arange = arange
    assert_only_emulation_works(r"card 0 \(stand-in\).*libnvrtc.so.12: cannot open.*cuda12 extra")


def test_a_full_card(gpu, monkeypatch):
    monkeypatch.setattr(strict_cupy, "limit_bytes", 0)
    assert_only_emulation_works("Out of memory.*CUDA_VISIBLE_DEVICES")


def test_a_card_that_computes_nothing(gpu):
    sys.modules["cupy"].arange = sys.modules["cupy"].zeros
    assert_only_emulation_works(r"it gave \[0.0, 0.0, 0.0\]")


def test_the_cards_before_a_broken_one_are_used(gpu):
    cupy = sys.modules["cupy"]
    arange = cupy.arange
    cupy.arange = lambda *a, **k: (cupy.zeros if strict_cuda._card() else arange)(*a, **k)
    devices = gpu.session(wb.Graph(), gpus=2, emulate=True).devices
    assert [device.label for device in devices] == ["CPU:0", "GPU:0", "GPU:1 (emulated)"]
    with pytest.raises(wb.errors.FailedPreconditionError, match=r"has 1.*card 1 .*cannot run"):
        gpu.session(wb.Graph(), gpus=2)


def test_cupy_13(gpu):
    sys.modules["cupy"].__version__ = "13.6.0"
    assert_only_emulation_works("CuPy 13.6.0 is too old")


@pytest.mark.parametrize(
    ("source", "cause"), [("", "__version__"), ("raise OSError('no libcuda')", "no libcuda")]
)
def test_a_cupy_that_does_not_load(gpu, monkeypatch, tmp_path, source, cause):
    (tmp_path / "cupy.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy")
    assert_only_emulation_works(f"does not load.*{cause}.*Only one CuPy")
