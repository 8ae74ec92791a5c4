"""The backend against stand-in commands."""

import os
from dataclasses import replace

import pytest

from backends.base import FullError, HoldCode, PermanentError, RemoteState, TransientError, UnsureError
from backends.batch import access
from backends.staging import landing_folder
from backends.transport import shell
from tests.support.attempts import create, finish, pack, send
from tests.support.slurm import FakeSlurm, files_in, script_job
from translators.job import Input
from translators.translation import Order


@pytest.fixture
def slurm(tmp_path):
    return FakeSlurm(tmp_path / "site")


@pytest.fixture
def iwd(tmp_path):
    return tmp_path / "iwd"


def jobs(iwd, count, body="true", **fields):
    return [script_job(iwd, f"echo {n} >>{iwd}/runs; {body}", n, **fields) for n in range(count)]


def runs(iwd):
    return sorted((iwd / "runs").read_text().split()) if (iwd / "runs").exists() else []


def states(backend, attempts):
    return [report.state for report in backend.poll(attempts).values()]


@pytest.mark.parametrize("reply", ["Submitted batch job 42 on cluster c1", "42;c1"])
def test_a_reply_may_name_a_cluster(slurm, iwd, reply):
    slurm.answer_submits(f"echo 'sbatch: Warning: 7 days left'; echo '{reply}'")
    attempts = send(slurm.backend(), slurm.context, jobs(iwd, 1))
    slurm.set("42", "RUNNING")
    assert states(slurm.backend(), attempts) == [RemoteState.RUNNING]
    assert len(slurm.calls("squeue")) == 1 and " -M c1 " in slurm.calls("squeue")[0]
    slurm.backend().cancel(attempts)
    assert slurm.calls("scancel") == ["scancel -M c1 42"]


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("Invalid partition name specified", PermanentError),
        ("Requested node configuration is not available", PermanentError),
        ("QOSMaxWallDurationPerJobLimit\nsbatch: error: Job violates accounting/QOS policy", PermanentError),
        ("Required partition not available (inactive or drain)", TransientError),
        ("Unable to contact slurm controller (connect failure)", TransientError),
        ("Slurm temporarily unable to accept job, sleeping and retrying", TransientError),
        ("Socket timed out on send/recv operation", UnsureError),
        ("Zero Bytes were transmitted or received", UnsureError),
        ("Unable to contact slurm controller (receive failure)", UnsureError),
    ],
)
def test_errors_are_classified(slurm, iwd, said, kind):
    slurm.answer_submits(f"echo 'sbatch: error: {said}' >&2; exit 1")
    backend = slurm.backend()
    (error,) = backend.create(pack(backend, slurm.context, jobs(iwd, 1))).values()
    assert type(error) is kind and said.splitlines()[0] in str(error)


@pytest.mark.parametrize("ending", ["kill -9 $$", "exit 1", "exit 0", "sleep 30"])
def test_a_job_is_found_after_sbatch_hangs_or_fails(slurm, iwd, ending, monkeypatch):
    backend = slurm.backend()
    parcels = pack(backend, slurm.context, jobs(iwd, 3))
    slurm.answer_submits(ending)
    if "sleep" in ending:
        monkeypatch.setattr(shell, "SILENCE", 2)
    assert {type(error) for error in backend.create(parcels).values()} == {UnsureError}
    slurm.set("42_[0-2]", "PENDING")
    found = slurm.backend().find([parcels[2].attempt])
    assert found[parcels[2].attempt.token].startswith("42_2/")
    assert slurm.backend().create(parcels[2:]) == found and len(slurm.calls("sbatch")) == 1


@pytest.fixture
def twins(slurm, iwd):
    """One attempt whose id is 43, while the array task 42_1, which Slurm showed late, has the same token."""
    backend = slurm.backend()
    parcels = pack(backend, slurm.context, jobs(iwd, 2, "exit 3"))
    backend.create(parcels)
    (token, job, _), manifest, _ = parcels[1]
    alone = parcels[1]._replace(translation=backend.translate([Order(job, manifest, token)])[0])
    return [create(backend, [alone])[0].attempt]


def test_a_duplicates_end_is_not_the_jobs_end(slurm, iwd, twins):
    backend = slurm.backend()
    slurm.run("42_1")
    slurm.set("42_1", "RUNNING")
    slurm.run("43")
    assert isinstance(slurm.backend().collect(twins)[twins[0].token], TransientError)
    assert states(backend, twins) == [RemoteState.RUNNING]
    slurm.set("42_1", "FAILED")
    assert finish(backend, twins)[0].exit_code == 3 and runs(iwd) == ["1"]


def test_a_waiting_duplicate_delays_nothing_and_never_runs(slurm, iwd, twins):
    slurm.set("43", "PENDING")
    slurm.set("42_0", "PENDING")
    slurm.run("42_1")
    assert finish(slurm.backend(), twins)[0].exit_code == 3
    assert slurm.calls("scancel") == ["scancel 43"]
    slurm.run("43")
    assert runs(iwd) == ["1"] and not [path for path in files_in(slurm.workdir) if twins[0].token in str(path)]


def test_sending_again_leaves_a_used_sandbox_alone(slurm, iwd):
    backend = slurm.backend()
    parcels = pack(backend, slurm.context, jobs(iwd, 1, "echo new >made"))
    ids = backend.create(parcels)
    slurm.run("42")
    slurm.forget()
    again = create(slurm.backend(), parcels)[0].attempt
    assert again.remote_id == ids[again.token] and len(slurm.calls("sbatch")) == 1
    assert finish(backend, [again])[0].exit_code == 0 and (iwd / "made").read_text() == "new\n"


def test_a_cancelled_attempt_never_starts(slurm, iwd):
    backend = slurm.backend()
    parcels = create(backend, pack(backend, slurm.context, jobs(iwd, 1)))
    backend.cancel([parcels[0].attempt])
    slurm.run("42")
    (outcome,) = finish(backend, [parcels[0].attempt])
    assert runs(iwd) == [] and not outcome.ran and "never started" in str(outcome.failure)
    assert [type(error) for error in backend.create(parcels).values()] == [PermanentError]


@pytest.mark.parametrize("name", ["by hand", "gridgate.{gateway}0123456789abcdef", "a|b\n42|RUNNING"])
def test_a_reused_id_is_neither_believed_nor_touched(slurm, iwd, name):
    backend = slurm.backend()
    attempts = send(backend, slurm.context, jobs(iwd, 1))
    slurm.forget(f"42|RUNNING|None|{name.format(gateway=slurm.context.gateway_id)}\n")
    slurm.command("sacct", "echo '42|COMPLETED|0:0|by hand'")
    assert states(backend, attempts) == [RemoteState.ABSENT]
    backend.cancel(attempts)
    assert "no longer lists" in str(finish(backend, attempts)[0].failure) and slurm.calls("scancel") == []


def test_an_outage_is_no_result(slurm, iwd):
    backend = slurm.backend()
    attempts = send(backend, slurm.context, jobs(iwd, 1))
    slurm.command("squeue", "echo 'Unable to contact slurm controller (connect failure)' >&2; exit 1")
    for call in (backend.poll, backend.find, backend.collect):
        with pytest.raises(TransientError, match="Unable to contact"):
            call(attempts)


def test_a_forgotten_job_is_judged_by_its_record_or_is_lost(slurm, iwd):
    attempts = send(slurm.backend(), slurm.context, jobs(iwd, 2, "exit 3"))
    slurm.run("42_0")
    slurm.run("42_1")
    (slurm.workdir / slurm.context.gateway_id / "jobs" / attempts[1].token / ".gridgate/record").unlink()
    slurm.forget()
    recorded, lost = finish(slurm.backend(), attempts)
    assert (recorded.exit_code, recorded.failure) == (3, None)
    assert lost.exit_code is None and lost.ran and "lost" in str(lost.failure)


KILLED = "slurmstepd: error: *** JOB {} ON node1 CANCELLED AT 2026-01-01T00:00:00{} ***\n"


@pytest.mark.parametrize("source", ["squeue", "sacct", "log"])
@pytest.mark.parametrize(
    ("state", "words", "code", "evicted"),
    [
        ("TIMEOUT", KILLED.format(42, " DUE TO TIME LIMIT"), HoldCode.EXECUTE_DURATION, False),
        ("OUT_OF_MEMORY", "Detected 1 oom_kill event in StepId=42.batch.\n", HoldCode.OUT_OF_RESOURCES, False),
        ("CANCELLED by 1000", KILLED.format(42, ""), HoldCode.SITE, False),
        ("PREEMPTED", KILLED.format(42, " DUE TO PREEMPTION"), HoldCode.SITE, True),
    ],
)
def test_slurms_verdict_outranks_exit_code_0(slurm, iwd, source, state, words, code, evicted):
    attempts = send(slurm.backend(), slurm.context, jobs(iwd, 1, "echo mine >&2"))
    slurm.run("42", words if source == "log" else "")
    slurm.set("42", state) if source == "squeue" else slurm.forget()
    if source == "sacct":
        slurm.command("sacct", f"echo '42|{state}|0:0|{slurm.name('42')}'")
    (outcome,) = finish(slurm.backend(), attempts)
    assert (outcome.exit_code, outcome.failure.code, outcome.evicted) == (0, code, evicted)
    assert state.split()[0] in str(outcome.failure) and (iwd / "err.0").read_text() == "mine\n"


def test_only_slurms_words_on_this_very_job_are_a_verdict(slurm, iwd):
    attempts = send(slurm.backend(), slurm.context, jobs(iwd, 1, f"echo '{KILLED.format(42, '')}' >&2"))
    slurm.run("42", KILLED.format(420, ""))
    slurm.forget()
    assert finish(slurm.backend(), attempts)[0].failure is None


@pytest.mark.parametrize(
    ("state", "reason", "expected"),
    [
        ("CANCELLED by 1000", "None", RemoteState.ENDED),
        ("SUSPENDED", "None", RemoteState.RUNNING),
        ("COMPLETING", "TimeLimit", RemoteState.RUNNING),
        ("REQUEUED", "None", RemoteState.QUEUED),
        ("PONDERING", "None", RemoteState.UNKNOWN),
        ("SPECIAL_EXIT", "None", RemoteState.STUCK),
        ("PENDING", "QOSMaxWallDurationPerJobLimit", RemoteState.STUCK),
        ("PENDING", "AssocMaxCpuPerJobLimit", RemoteState.STUCK),
        ("PENDING", "QOSMaxJobsPerUserLimit", RemoteState.QUEUED),
        ("PENDING", "ReqNodeNotAvail, Reserved for maintenance", RemoteState.QUEUED),
    ],
)
def test_states(slurm, iwd, state, reason, expected):
    backend = slurm.backend()
    attempts = send(backend, slurm.context, jobs(iwd, 1))
    slurm.set("42", state, reason)
    (report,) = backend.poll(attempts).values()
    assert report.state is expected and (state if reason == "None" else reason) in report.detail


def test_arrays_split_at_the_sites_limit_and_poll_in_one_call(slurm, iwd):
    slurm.command("scontrol", "echo 'MaxArraySize = 9'; echo 'SchedulerParameters = bf_continue,max_array_tasks=2'")
    backend = slurm.backend()
    attempts = send(backend, slurm.context, jobs(iwd, 5))
    assert [attempt.remote_id.partition("/")[0] for attempt in attempts] == ["42_0", "42_1", "43_0", "43_1", "44"]
    backend.poll(attempts)
    assert len(slurm.calls("squeue")) == 1


def test_a_job_with_a_lost_input_fails_alone(slurm, iwd):
    backend = slurm.backend()
    parcels = pack(backend, slurm.context, jobs(iwd, 4))
    (iwd / "job1.sh").unlink()
    (iwd / "job3.sh").write_text("shorter")
    tokens = [parcel.attempt.token for parcel in parcels]
    failures = backend.create(parcels)
    assert {token: type(error) for token, error in failures.items()} == {
        tokens[1]: PermanentError,
        tokens[3]: TransientError,
    }
    create(backend, [parcels[0], parcels[2]])
    assert slurm.calls("sbatch")[0].endswith("--array=0-0,2-2")
    backend.clean([parcel.attempt for parcel in parcels])
    assert files_in(slurm.workdir) == []


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_common_input_is_sent_once_and_each_job_has_a_copy(slurm, iwd, hard_links, monkeypatch):
    """The jobs are of different clusters, and one names the file through a link."""
    body, sources = "echo x >>big; wc -c <big", ("big", "link", "big")
    everyone = [
        script_job(iwd, body, n, cluster=n + 1, outputs=(), inputs=(Input(source, "big"),))
        for n, source in enumerate(sources)
    ]
    (iwd / "big").write_bytes(b"x" * 1_000_000)
    (iwd / "link").symlink_to("big")
    received = iwd / "received"
    monkeypatch.setattr(access, "LOCAL_PATH", f"{slurm.bin}:{access.LOCAL_PATH}")
    slurm.command("tar", f'PATH={os.defpath}; case $1 in -x*) tee -a {received} | tar "$@" ;; *) tar "$@" ;; esac')
    if not hard_links:
        slurm.command("ln", "echo 'ln: Operation not permitted' >&2; exit 1")
    backend = slurm.backend()
    first = send(backend, slurm.context, everyone[:2])
    slurm.run("42_0")
    finish(backend, first[:1])
    rest = first[1:] + send(slurm.backend(), slurm.context, everyone[2:])
    slurm.run("42_1")
    slurm.run("43")
    finish(backend, rest)
    assert received.stat().st_size // 1_000_000 == (1 if hard_links else 3)
    assert [(iwd / f"out.{n}").read_text() for n in range(3)] == ["1000002\n"] * 3
    assert files_in(slurm.workdir) == []


def test_a_changed_input_is_sent_anew(slurm, iwd):
    backend, (job,) = slurm.backend(), jobs(iwd, 1, "head -c 1 big", inputs=(Input("big", "big"),))
    attempts = []
    for proc, letter in enumerate("ab"):
        (iwd / "big").write_text(letter * 5000)
        os.utime(iwd / "big", (proc, proc))
        attempts += send(backend, slurm.context, [replace(job, stdout=letter)])
    slurm.run("42")
    slurm.run("43")
    finish(backend, attempts)
    assert [(iwd / letter).read_text() for letter in "ab"] == ["a", "b"]


def test_unreadable_outputs_hold_only_their_own_job(slurm, iwd):
    backend = slurm.backend()
    bodies = ["touch d/x", "ln -s loop d/loop; echo kept", "ln -s nowhere d/x"]
    everyone = [script_job(iwd, f"mkdir d; {body}", n, outputs=("d",)) for n, body in enumerate(bodies)]
    attempts = send(backend, slurm.context, everyone)
    for n in range(3):
        slurm.run(f"42_{n}")
    assert [o.failure and o.failure.code for o in finish(backend, attempts)] == [None, HoldCode.OUTPUT_TRANSFER, None]
    assert (iwd / "out.1").read_text() == "kept\n"


def test_a_killed_collect_leaves_nothing_in_the_users_folder(slurm, iwd):
    attempts = send(slurm.backend(), slurm.context, jobs(iwd, 2))
    slurm.run("42_0")
    slurm.run("42_1")
    with landing_folder(attempts[1], slurm.context.folder) as left_behind:
        pass
    left_behind.mkdir()
    finish(slurm.backend(), attempts)
    assert not left_behind.exists()


def test_sweep_prunes_only_old_markers_that_nobody_wants(slurm, iwd):
    backend = slurm.backend()
    attempts = send(backend, slurm.context, jobs(iwd, 3))
    backend.clean(attempts)
    old, wanted, young = (slurm.workdir / slurm.context.gateway_id / "marks" / a.token for a in attempts)
    for marker in (old, wanted):
        os.utime(marker, (0, 0))
    backend.sweep({wanted.name}.__contains__)
    assert set(old.parent.iterdir()) == {wanted, young}


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("Arch=x86_64", "Arch=x86_64", "X86_64"),
        ("", "Arch=aarch64", "aarch64"),  # a node that has never been up
        ("Arch=x86_64", "Arch=aarch64", ""),
        ("", "", ""),
    ],
)
def test_arch_is_what_the_nodes_say(slurm, first, last, expected):
    rows = ("main*|up|infinite|7|4|4000|(null)|(null)|0/28/0/28|a[01-04,07],b[9-10]",)
    rows += ("big|up|infinite|1|8|4000|(null)|(null)|0/8/0/8|c",)
    slurm.command("sinfo", "\n".join(f"echo '{row}'" for row in rows))
    nodes = {"a01": first, "b10": last, "c": "Arch=ppc64le"}
    slurm.command("scontrol", "\n".join(f"echo NodeName={name} {arch} CPUAlloc=0" for name, arch in nodes.items()))
    assert [ad.text("Arch") for ad in slurm.backend().describe()] == [expected, "ppc64le"]
    assert slurm.calls("scontrol") == ["scontrol -o show node a01,b10,c"]


def test_nodes_that_scontrol_hides_are_still_described(slurm):
    slurm.command("scontrol", "echo 'Access/permission denied' >&2; exit 1")
    (ad,) = slurm.backend().describe()
    assert ad["Cpus"] == 4 and "Arch" not in ad


@pytest.mark.parametrize(
    ("said", "status", "cure"),
    [
        ("sbatch: Job 42 to start at 2026-01-01T00:00:00 using 1 processors", 0, ""),
        ("sbatch: unrecognized option --bogus", 255, "`extra_args`"),
        ("allocation failure: Invalid feature specification", 1, "`extra_args`"),
        ("allocation failure: Unable to contact slurm controller (connect failure)", 1, "later"),
    ],
)
def test_check_tries_the_extra_args_on_sbatch(slurm, said, status, cure):
    slurm.answer_submits(f"echo '{said}' >&2; exit {status}")
    *before, last = slurm.backend(extra_args="--constraint=ssd --bogus").check()
    assert all(step.passed for step in before) and (last.name, last.passed) == ("options", status == 0)
    assert cure in last.cure and (last.passed or said in last.detail)
    assert "#SBATCH --constraint=ssd\n#SBATCH --bogus\n" in slurm.script("42").read_text()
    assert {call.split()[-1] for call in slurm.calls("sbatch")} == {"--test-only"}


POLICY = (
    "Batch job submission failed: Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
)


@pytest.mark.parametrize(
    ("limit", "others", "waits"),
    [
        *((name, "7", True) for name in ("QOSMaxSubmitJobPerUserLimit", "AssocMaxSubmitJobLimit", "")),
        *((name, "", False) for name in ("QOSMaxSubmitJobPerUserLimit", "AssocMaxSubmitJobLimit", "")),
        *((name, "", True) for name in ("QOSGrpSubmitJobsLimit", "AssocGrpSubmitJobsLimit", "MaxSubmitJobsPerAccount")),
    ],
)
def test_a_submit_limit_holds_jobs_only_if_no_wait_could_help(slurm, iwd, limit, others, waits):
    (slurm.folder / "said").write_text(f"sbatch: error: {limit}\nsbatch: error: {POLICY}\n")
    slurm.answer_submits("cat said >&2; exit 1")
    slurm.list_jobs(others)
    backend = slurm.backend()
    errors = backend.create(pack(backend, slurm.context, jobs(iwd, 8))).values()
    assert [isinstance(error, FullError if waits else PermanentError) for error in errors] == [True] * 8
    assert {"`project`" in str(error) for error in errors} == {not waits or "PerUser" not in limit}
    assert len(slurm.calls("sbatch")) <= 2


@pytest.mark.parametrize(
    "words",
    [
        "slurmstepd: error: Detected 1 oom-kill event(s) in StepId=42.batch. Some of your processes were killed",
        "slurmstepd: error: Detected 2 oom-kill event(s) in step 42.batch cgroup.",
        "slurmstepd: error: Detected 1 oom_kill event in StepId=42.batch.",
        "slurmstepd: error: StepId=42.batch exceeded memory limit (173301760 > 104857600), being killed",
        "slurmstepd: error: Job 42 exceeded memory limit (173301760 > 104857600), being killed",
    ],
)
def test_each_wording_of_a_memory_kill_outranks_a_record_of_success(slurm, iwd, words):
    backend = slurm.backend()
    (attempt,) = attempts = send(backend, slurm.context, jobs(iwd, 1))
    slurm.run("42", f"{words}\n")
    seen = [backend.read_records(attempts)[attempt.token].state for _ in range(2)]
    assert seen == [RemoteState.RUNNING, RemoteState.ENDED]
    assert backend.collect(attempts)[attempt.token].failure.code == HoldCode.OUT_OF_RESOURCES
    backend.clean(attempts)
    assert slurm.calls("squeue") == []


@pytest.mark.parametrize("script", ["exit 3", "kill -9 $$"])
def test_only_slurm_can_say_how_a_failed_job_ended(slurm, iwd, script):
    backend = slurm.backend()
    attempts = send(backend, slurm.context, [script_job(iwd, script)])
    assert backend.read_records(attempts) == {}
    slurm.run("42")
    assert [report.state for _ in range(3) for report in backend.read_records(attempts).values()] == [
        RemoteState.RUNNING
    ]


def test_a_job_that_a_sibling_cluster_runs_is_followed_there(slurm, iwd):
    backend = slurm.backend()
    attempts = send(backend, slurm.context, jobs(iwd, 1))
    row = f"42|%s|None|{slurm.name('42')}\\n"
    slurm.command("squeue", f"case $1 in --federation) printf '{row}' RUNNING ;; esac; printf '{row}' REVOKED")
    assert states(backend, attempts) == [RemoteState.RUNNING]


@pytest.mark.parametrize(("nodes", "state"), [(2, RemoteState.QUEUED), (5, RemoteState.STUCK)])
def test_a_node_limit_is_final_only_if_the_partition_is_too_small(slurm, iwd, nodes, state):
    backend = slurm.backend()
    attempts = send(backend, slurm.context, jobs(iwd, 1))
    slurm.set("42", "PENDING", "PartitionNodeLimit")
    slurm.command("squeue", f"case $* in *%F*) echo '42|main|1:00|{nodes}' ;; *) cat '{slurm.folder}/queue' ;; esac")
    slurm.command("sinfo", "echo 'main|infinite|1-infinite|4'")
    assert [states(backend, attempts) for _ in range(3)] == [[state]] * 3
    assert len(slurm.calls("sinfo")) == 1


@pytest.mark.parametrize("had_started", [False, True])
def test_a_send_in_doubt_runs_once_although_the_workdir_changes(slurm, iwd, had_started):
    slurm.answer_submits("exit 1")
    backend = slurm.backend()
    (parcel,) = pack(backend, slurm.context, [script_job(iwd, f"echo ran >>{iwd}/runs")])
    assert isinstance(backend.create([parcel])[parcel.attempt.token], UnsureError)
    if had_started:
        slurm.run("42")
    slurm.answer_submits('echo "$n"')
    old, moved = slurm.workdir, slurm.backend(workdir=str(slurm.folder / "new"))
    (translation,) = moved.translate([Order(parcel.attempt.job, parcel.manifest, parcel.attempt.token)])
    (attempt,) = (each.attempt for each in create(moved, [parcel._replace(translation=translation)]))
    if not had_started:
        slurm.run("42")
        slurm.workdir = slurm.folder / "new"
        slurm.run("43")
    assert finish(moved, [attempt])[0].exit_code == 0 and (iwd / "runs").read_text() == "ran\n"
    assert files_in(old) == files_in(slurm.folder / "new") == []


def test_a_workdir_that_is_out_of_reach_for_a_while_loses_no_job(slurm, iwd):
    attempts = send(slurm.backend(), slurm.context, jobs(iwd, 1))
    slurm.run("42")
    away = slurm.workdir.rename(slurm.folder / "away")
    slurm.workdir.symlink_to(slurm.workdir)  # root could look past any mode
    moved = slurm.backend(workdir=str(slurm.folder / "new"))
    assert states(moved, attempts) == [RemoteState.ENDED]
    with pytest.raises(TransientError, match="Too many levels"):
        moved.collect(attempts)
    slurm.workdir.unlink()
    away.rename(slurm.workdir)
    assert finish(moved, attempts)[0].exit_code == 0
