def test_the_site_runs_a_job_for_its_own_client(sites, scratch):
    sites.run("qsub", "-sync", "y", "-cwd", "-b", "y", "-o", "out", "-e", "/dev/null", "echo", "hello", cwd=scratch)
    assert (scratch / "out").read_text().endswith("hello\n")
