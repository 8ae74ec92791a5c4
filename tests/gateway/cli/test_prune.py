def test_only_clusters_that_finished_long_enough_ago_are_forgotten_and_ids_are_not_reused(user):
    user.submit("executable = /bin/true\nqueue\nhold = true\nqueue")
    user.submit("executable = /bin/false\noutput = out\nqueue 2")
    user.wait("1.0", 2)
    user.await_idle()
    assert user.run("prune", "--older-than", 1).stdout.startswith("Forgot 0 job(s)")
    assert user.run("prune", "--older-than", 0).stdout.startswith("Forgot 2 job(s) in 1 cluster(s)")
    assert list(user.jobs()) == ["1.0", "1.1"]
    assert [folder.name for folder in user.home.glob("spool/[0-9]*")] == ["1"]
    assert (user.folder / "out").exists()
    assert user.submit("executable = /bin/true\nqueue", "--wait") == 3
