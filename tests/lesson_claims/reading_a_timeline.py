import workbench as wb

BRANCHES = {"on_gpu": {"first", "second", "third", "on_gpu"}, "on_cpu": {"aside", "on_cpu"}}


def claim_only_the_first_step_is_cold(g, feeds):
    with wb.Session(g, emulate=True) as session:
        spans = session.trace("both", feeds, steps=3).spans
    assert {span.step for span in spans if span.cold} == {0}


def claim_the_host_waits_for_no_op_and_the_cpu_for_the_result(trace):
    waits = {(span.lane, span.name) for span in trace.spans if span.kind == "wait"}
    assert {name for lane, name in waits if lane == "launches"} <= {"x:0"}
    assert ("ops", "on_gpu:0") in waits


def claim_the_path_takes_one_branch_and_fits_in_the_step(path):
    assert set(path.nodes) - {"x", "both"} in BRANCHES.values()
    assert path.duration_ns <= path.step_ns


def claim_feeding_its_result_prunes_a_branch(session, feeds):
    for fed, other in [("on_gpu", "on_cpu"), ("on_cpu", "on_gpu")]:
        spans = session.trace("both", feeds | {fed: 0}).spans
        ran = {span.name for span in spans if span.kind == "op"}
        assert ran - {fed} == BRANCHES[other] | {"both"}
