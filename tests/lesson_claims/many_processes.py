def claim_the_job_ends_as_if_nothing_had_happened(answer, cluster):
    assert answer == 5050
    assert cluster.tasks == ()
