import email
import email.policy
import shutil

import pytest

from gateway import InputError
from gateway.operations import notifying
from tests.support.waiting import eventually

NOTIFY = 'cat >"message.$GRIDGATE_EVENT"; echo "$GRIDGATE_CLUSTER $GRIDGATE_EVENT" >>told'


def told(user, count):
    eventually(lambda: (user.folder / "told").exists() and len(user.read("told").splitlines()) >= count)
    return user.read("told").splitlines()


def test_one_message_for_the_first_hold_and_one_for_each_end(user):
    user.script("run.sh", f"[ -e {user.folder}/mended ]")
    lines = "executable = run.sh\non_exit_hold = ExitCode != 0\nqueue 3\nhold = true\nqueue"
    user.submit(lines, "--notify", NOTIFY)
    user.run("wait", "--check", 1, status=1)
    assert told(user, 1) == ["1 held"]
    user.run("retry", "1.0")
    user.run("wait", "--check", 1, status=1)
    user.await_idle()
    user.run("rm", "1.3")
    user.write("mended")
    user.run("release", 1)
    assert told(user, 2) == ["1 held", "1 failed"]
    assert user.read("message.failed").startswith("Cluster 1 has ended, with failures.\n\n1: 4 job(s); 3 succeeded")


def test_a_mail_comes_again_after_a_retry_and_the_batch_name_stays_text(user):
    user.script("bin/sendmail", 'cat >mail; echo "$@" >>told')
    user.env["PATH"] = f"{user.folder}/bin:{user.env['PATH']}"
    user.script("run.sh", "exit 1")
    user.submit("executable = run.sh\nqueue", "--mail", "me@example.org", "-batch-name", "größe; `id`")
    assert told(user, 1) == ["-i me@example.org"]
    user.script("run.sh", "")
    user.run("retry", 1, "--fresh")
    assert len(told(user, 2)) == 2
    mail = email.message_from_string(user.read("mail"), policy=email.policy.default)
    assert (mail["To"], mail["Subject"]) == ("me@example.org", "gridgate: Cluster 1 (größe; `id`) has succeeded.")
    assert "1 succeeded" in mail.get_content()


def test_a_dag_tells_of_a_hold_in_a_sub_dag_and_of_its_own_end(user):
    user.write("inner.dag", "JOB a {\nexecutable = /bin/cat\ntransfer_input_files = data\n}\n")
    user.write("work.dag", "JOB first {\nexecutable = /bin/true\n}\nSUBDAG EXTERNAL inner inner.dag\n")
    user.run("submit-dag", "work.dag", "--notify", NOTIFY)
    assert told(user, 1) == ["1 held"] and "data" in user.read("message.held")
    user.write("data")
    user.run("release", "-all")
    assert told(user, 2) == ["1 held", "1 succeeded"]


def test_a_command_that_fails_is_logged(user):
    user.submit("executable = /bin/true\nqueue", "--notify", "exit 7")
    eventually(lambda: "cluster 1 was not delivered" in user.log and "status 7" in user.log)


@pytest.mark.parametrize("address", ["-oQ/tmp", "a b@example.org", "a@example.org\nBcc: b", "|sh", "/tmp/file"])
def test_only_a_plain_address_is_taken(user, address):
    user.write("job.sub", "executable = /bin/true\nqueue")
    assert "is not a mail address" in user.run("submit", "job.sub", f"--mail={address}", status=1).stderr
    assert user.jobs() == {}


def test_mail_is_refused_where_none_can_be_sent(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(InputError, match="--notify"):
        notifying.listener("me@example.org", "", "/", {})
