"""Every trace in the corpus, against a plain count of what its file holds."""

import gzip
import json
import re
from collections import Counter, defaultdict

import pytest

import workbench as wb
from workbench.views.timeline import timeline_document


@pytest.fixture(scope="module")
def files(corpus):
    paths = [path for path in sorted((corpus / "traces").iterdir()) if path.suffix != ".tsv"]
    return {path: wb.load_trace(path) for path in paths}


def events_in(path):
    text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode().strip()
    document = json.loads(text[:-1] + "]" if text.endswith(",") else text)
    return document["traceEvents"] if isinstance(document, dict) else document


def test_each_slice_of_a_json_file_is_one_span(files):
    checked = [path for path in files if ".json" in path.suffixes]
    for path in checked:
        events = events_in(path)
        repeating = {
            event["pid"]
            for event in events
            if event["ph"] == "M" and re.search("/(stream:all|memcpy) ", str(event["args"]))
        }
        slices = [e for e in events if e["ph"] in ("X", "B") and e["pid"] not in repeating]
        spans = files[path].spans
        assert Counter((span.op or span.name, span.start_ns) for span in spans) == Counter(
            (event["name"], round(event["ts"] * 1000)) for event in slices
        ), path.name
        whole = Counter(
            (round(e["ts"] * 1000), round(e["dur"] * 1000)) for e in slices if "dur" in e
        )
        assert whole <= Counter((span.start_ns, span.duration_ns) for span in spans), path.name
    assert checked


def test_each_node_of_a_run_metadata_is_one_span(files):
    config = pytest.importorskip("tensorflow.core.protobuf.config_pb2")
    from google.protobuf import text_format

    checked = [path for path in files if ".run_metadata" in path.suffixes]
    for path in checked:
        if path.suffix == ".pb":
            metadata = config.RunMetadata.FromString(path.read_bytes())
        else:
            metadata = text_format.Parse(path.read_text(), config.RunMetadata())
        assert Counter((s.name, s.start_ns, s.duration_ns) for s in files[path].spans) == Counter(
            (node.node_name, node.all_start_micros * 1000, node.all_end_rel_micros * 1000)
            for device in metadata.step_stats.dev_stats
            for node in device.node_stats
        )
    assert checked


def test_self_times_add_up_to_the_time_that_lanes_were_busy(files):
    for path, trace in files.items():
        busy, ends = 0, defaultdict(int)
        for span in trace.spans:
            lane, end = (span.device, span.lane), span.start_ns + span.duration_ns
            busy += max(end - max(span.start_ns, ends[lane]), 0)
            ends[lane] = max(ends[lane], end)
        assert sum(row.self_ns for row in trace.summary()) == busy, path.name


def test_no_bar_covers_another(files):
    for path, trace in files.items():
        document = timeline_document(trace)
        spans, ends = document["spans"], defaultdict(int)
        columns = (spans[name] for name in ("start", "duration", "activity", "row"))
        for start, duration, activity, row in sorted(zip(*columns, strict=True)):
            place = (document["activities"][activity]["lane"], row)
            assert start >= ends[place], path.name
            ends[place] = start + duration
        assert trace.figure().data
