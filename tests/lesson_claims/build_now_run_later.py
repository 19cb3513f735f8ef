from pytest import approx

import workbench as wb

FEEDS = {"x": 2, "target": 6}


def claim_fetches_and_feeds_decide_what_runs(session):
    def ran(fetch, feeds):
        return [span.name for span in session.trace(fetch, feeds).spans if span.kind == "op"]

    assert ran("loss", FEEDS) == ["w", "output", "error", "loss"]
    assert ran("output", {"x": 2}) == ["w", "output"]
    assert ran("loss", {"output": 5, "target": 6}) == ["error", "loss"]


def claim_only_a_session_that_fetched_learn_has_learnt(g, session):
    assert session.run("w") == approx(3, abs=0.01)
    with wb.Session(g) as another:
        another.run("loss", FEEDS)
        assert another.run("w") == 1


def claim_four_of_seven_operations_run(careless, plan):
    assert sum(bool(node.inputs) for node in careless) == 7
    assert plan.source.count("run_") == 4
    assert [change.nodes for change in plan.changes] == [("ratio",), ("same",), ("second",)]
    assert wb.Session(careless).run("mean", {"celsius": 100}) == 212


def claim_only_an_edge_makes_pythons_mistake(fibonacci, a, b, numbers):
    assert numbers == [1, 1, 2, 3, 5, 8, 13, 21, 34, 55]
    with fibonacci:
        mistake = wb.assign(b, wb.assign(a, b) + b)
    with wb.Session(fibonacci) as session:
        assert [session.run(mistake) for _ in range(4)] == [2, 4, 8, 16]
