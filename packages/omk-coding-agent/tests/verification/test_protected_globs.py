def test_a_glob_that_matches_nothing_is_pointed_out(rig):
    (rig.project / "tests").mkdir()
    (rig.project / "tests" / "test_a.py").touch()
    rig.serve([{"text": "done"}])
    done = rig.run("-p", "--protect", "tsets/**", "--protect", "test_*.py", "go")
    assert done.returncode == 0
    warnings = [line for line in done.stderr.splitlines() if "No file matches" in line]
    assert len(warnings) == 1
    assert "tsets/**" in warnings[0]
