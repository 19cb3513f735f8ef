import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks.lab import NOTEBOOK

pytestmark = pytest.mark.browser

SQUARES = """
with wb.Graph() as g:
    x = wb.placeholder("float32", (1000,), name="x")
    y = wb.op("Square", x, name="y")
    total = wb.op("Sum", y, 0, name="total")
bench = wb.Workbench(session=wb.Session(g, panel.cluster.target))
display(panel, bench)
"""


def test_a_cluster_is_started_given_a_node_and_stopped(lab):
    lab.run("import workbench as wb\npanel = wb.ClusterWidget()\npanel")
    panel, bench = lab.view("cluster"), lab.view("workbench")
    panel.get_by_role("button", name="Start").click()
    expect(panel.get_by_role("status")).to_have_text("2 tasks running")

    lab.run(SQUARES)
    bench.locator(".wb-card[data-node=y]").click()
    task = bench.locator(".wb-inspector").get_by_role("group", name="Task 1")
    task.get_by_role("button", name="Move to task 1 CPU:0").click()
    expect(bench.locator("[data-node=y]")).to_have_attribute("data-device", "task:1/CPU:0")
    bench.get_by_role("button", name="Step").click()
    expect(bench.locator(".wb-lane-task").filter(has_text="task")).to_have_text(
        ["task 0", "task 1"]
    )
    expect(bench.locator(".wb-transfer")).to_have_count(2)
    lab.click_centre(bench.locator(".wb-bar[data-kind=network][data-name=y]"))
    expect(bench.locator(".wb-tooltip")).to_contain_text(
        re.compile("y:0 from task 1 CPU:0 to task 0 CPU:0.*4 kB · over the network")
    )
    expect(panel.get_by_role("table", name="Sessions")).to_contain_text("1 step run")

    panel.get_by_role("button", name="Stop").click()
    expect(panel.get_by_role("status")).to_have_text("Stopped")
    bench.get_by_role("button", name="Step").click()
    expect(bench.get_by_role("alert")).to_contain_text("grpc://127.0.0.1")


def test_a_saved_cluster_and_its_timeline_open_without_a_kernel(lab):
    name = Path(
        shutil.copy(Path(__file__).parent / "fixtures/cluster_version_1.ipynb", lab.folder)
    ).name
    lab.command("docmanager:open", path=name, kernelPreference={"shouldStart": False})
    lab.page.wait_for_function(f"name => {NOTEBOOK}?.context?.path === name", arg=name)
    panel = lab.view("cluster")
    expect(panel.get_by_role("rowheader")).to_have_text(["task 0", "task 1", "session 1"])
    expect(panel.get_by_role("button")).to_have_count(0)
    expect(lab.view("workbench").locator(".wb-transfer")).to_have_count(2)
    lab.page.evaluate(f"{NOTEBOOK}.dispose()")
