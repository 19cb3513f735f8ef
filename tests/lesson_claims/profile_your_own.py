import gzip
import re


def claim_the_product_does_98_percent_of_the_arithmetic(before):
    flops = {r.name: (r.gflop_per_s or 0) * r.total_ns for r in before.summary("op").warm}
    assert round(sum(flops.values()) / flops["MatMul"] * 512) == 512 + 8


def claim_every_row_is_a_line_of_the_lesson(before):
    assert not [row.name for row in before.summary("line") if "capture.py" in row.name]


def claim_the_frozen_model_has_learned_and_has_no_variables(model, accuracy):
    assert accuracy > 0.9
    assert not any("Variable" in node.op or "Assign" in node.op for node in model)


def claim_the_last_batch_compiles(theirs, batches):
    *full, last = batches
    (compiling,) = [span for span in theirs.spans if span.name == "backend_compile_and_load"]
    assert len(full) == 7
    assert compiling.start_ns > last.start_ns
    assert compiling.duration_ns > last.duration_ns / 2 > 5 * max(s.duration_ns for s in full)


def claim_the_trace_names_no_folder(JAX_TRACE):
    assert set(re.findall(rb'"/[^"]*"', gzip.decompress(JAX_TRACE.read_bytes()))) == {
        b'"/host:CPU"'
    }


def claim_the_exercise(before, after):
    assert ["Pow" in {span.op for span in trace.spans} for trace in (before, after)] == [
        True,
        False,
    ]
