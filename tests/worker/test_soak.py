import pytest

from benchmarks.soak import run_soak_test

# Each server or worker that is killed costs a start-up, so the backends share the faults.
FAULTS = {
    "sqlite": [("undo", "server"), ("import", "command")],
    "postgres": [("push", "worker"), ("push", "postgres"), ("undo", "postgres")],
}


@pytest.mark.timeout(900)
def test_no_data_is_lost_when_processes_are_killed(backend, request, capsys):
    if backend == "postgres":
        request.getfixturevalue("postgres")
    faults, server_count = FAULTS[backend], {"sqlite": 1, "postgres": 2}[backend]

    run_soak_test(len(faults), 0, backend, faults, server_count, workers="0")

    assert "Nothing was lost" in capsys.readouterr().out
