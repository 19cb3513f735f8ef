import workbench as wb


def claim_the_detour_is_two_copies_and_most_of_the_bytes(
    g, session, feeds, bytes_before, bytes_after
):
    assert round(bytes_before / bytes_after) == 50
    for device, copies in [("gpu:0", 2), ("cpu:0", 4)]:
        g.place("squashed", device)
        spans = session.trace("scores", feeds, steps=2).spans
        assert sum(span.kind == "copy" and span.step == 1 for span in spans) == copies


def claim_a_finding_offers_the_cure(g, bench):
    g.place("squashed", "cpu:0")
    bench.run(5, wait=True)
    assert "Move 'squashed' to GPU:0" in [found.fix.label for found in bench.trace.findings()]


def claim_every_job_copies_twelve_bytes_an_entry(job):
    for one in [lambda a, b: a @ b, lambda a, b: a + b, job]:
        with wb.Graph() as graph, wb.device("gpu:0"):
            inputs = [wb.placeholder("float32", (10, 10)) for _ in range(2)]
            result = one(*inputs)
        with wb.Session(graph, emulate=True) as session:
            assert sum(copy.nbytes for copy in session.explain(result, inputs).copies) == 1200
