"""The power iteration's widget runs what its boxes show, and keeps what is typed in them."""

import bz2

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def upload(widget, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    widget.locator("input[type=file]").set_input_files(file)


def test_typed_text_is_kept_and_results_of_other_text_are_old(lab):
    lab.run("import workbench as wb\n(w := wb.PowerIterationWidget())")
    lab.hurry_play()
    widget = lab.view("power-iteration")
    box, alert = widget.get_by_label("Matrix, one row"), widget.get_by_role("alert")
    play, old = widget.get_by_role("button", name="Play"), widget.locator(".wb-outdated")
    answer, steps = (
        widget.locator("[data-state=converged] .wb-eigenvalue"),
        widget.locator("dd").last,
    )
    play.click()
    expect(answer).to_have_text("2")

    box.fill(text := "sqrt(2), 1\n1, 3")
    expect(old).to_contain_text("from before your change")
    lab.python("w._handle_custom_msg({'type': 'type', 'form': {'text': '7'}}, [])")  # another view
    expect(steps).to_have_text("0")
    lab.python("w._handle_custom_msg({'type': 'play'}, [])")
    expect(widget.locator("[data-state=old] .wb-verdict")).to_contain_text("Converged")
    expect(box).to_have_value(text)
    play.click()
    expect(alert).to_contain_text("sqrt(2)")
    expect(old).to_contain_text("the input that was refused")
    expect(answer).to_have_count(0)
    widget.get_by_role("button", name="Reset").click()
    expect(steps).to_have_text("0")
    play.click()
    assert lab.python("w.result is None") == "True"
    expect(box).to_have_value(text)

    box.fill(text := "from,sun,rain\nsun,9/10,1/10\nrain,50%,50%")
    widget.get_by_label("max_steps").fill("3")
    play.click()
    expect(widget.locator(".wb-verdict")).to_contain_text("after max_steps=3")
    expect(widget.locator(".wb-matrix")).to_contain_text("column 1 (the labels: sun, rain)")
    widget.get_by_label("max_steps").fill("100")
    widget.get_by_label("tol", exact=True).fill("1e-6")
    play.click()
    expect(answer).to_have_text("1")
    expect(widget.locator(".wb-verdict")).to_contain_text("tol=1e-06")
    expect(box).to_have_value(text)

    upload(widget, "broken.csv", b"#DIV/0!,1\n1,3\n")
    expect(alert).to_contain_text("#DIV/0!")
    expect(old).to_be_visible()
    upload(widget, "printed.txt.bz2", bz2.compress(b"[[0.+2.j 1.+0.j]\n [0.+0.j 1.+0.j]]"))
    expect(widget.locator(".wb-matrix")).to_contain_text("printed.txt.bz2: 2×2")
    play.click()
    expect(answer).to_have_text("2j")

    box.fill("1 2 3")
    widget.get_by_label("Example matrix").select_option("A mirror")
    expect(box).to_have_value("0  1\n1  0")
    expect(alert).to_have_count(0)
