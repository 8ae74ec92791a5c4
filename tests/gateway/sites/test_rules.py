"""Rules and profiles, through the commands that read job files."""

import json
import re

import pytest

from gateway.cli import main
from translators import profiles

ALL = f"profiles = {json.dumps(profiles.NAMES)}\n"
HPC = '[sites.hpc]\nresource = "batch slurm"\n'


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GRIDGATE_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    monkeypatch.chdir(tmp_path)

    def run(command, config, lines="", *, text=None, name="j.sub", subject=""):
        (tmp_path / "config.toml").write_text(config)
        (tmp_path / name).write_text(text or f"executable = /bin/true\n{lines}\nqueue\n")
        verb, *flags = command.split()
        return main([verb, subject or name, *flags]), *capsys.readouterr()

    return run


def ads(run, config, lines="", **file):
    status, out, err = run("submit -disable -dry-run -", config, lines, **file)
    assert status == 0, err
    jobs, found = [block for block in out.split("\n\n") if " = " in block or "=" in block], []
    for block in jobs:
        own = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in block.split("\n"))}
        found.append((found[0] if found else {}) | own)
    return found


def audit(run, config, lines, target="--to slurm", **file):
    """The batch script, and each command's last fate."""
    status, out, err = run(f"audit {target} --format json", config, lines, **file)
    assert status == 0, err
    (job,) = json.loads(out)["jobs"]
    return job["documents"][0]["text"], {fate["command"]: fate for fate in job["fates"]}


def dropped(fates):
    return [name for name, fate in fates.items() if fate["fate"] == "dropped"]


@pytest.mark.parametrize(
    ("profile", "line", "option"),
    [
        ("cern", '+JobFlavour = "espresso"', "--time=20"),
        ("cern", 'MY.JobFlavour = "NextWeek"', "--time=10080"),
        ("cern", '+JobFlavour = "espresso"\n+MaxRuntime = 2*60*60', "--time=120"),
        ("cern", '+JobFlavour = "espresso"\nbatch_runtime = 300', "--time=5"),
        ("cern", '+JobFlavour = "espresso"\nbatch_extra_submit_args = -t 7', "--time=7"),
        ("cern", '+AccountingGroup = "group_u_X.all"', "--account=group_u_X.all"),
        ("desy", "+RequestRuntime = 7200", "--time=120"),
        ("desy", '+MyProject = "af-cms"', "--account=af-cms"),
        ("osg", '+ProjectName = "a $(DOLLAR)(b)"', '--account="a $(b)"'),
        ("osg", '+JobDurationCategory = "Long"', "--time=2400"),
        ("osg", '+WantGPULab = true\n+GPUJobLength = "short"', "--time=720"),
        ("osg", "+WantGPULab = true", "--time=1440"),
        ("osg", "+maxWallTime = 90\n+xcount = 8\nrequest_cpus = 1", "--cpus-per-task=8"),
        ("igwn", "accounting_group = ligo.dev.o4", "--account=ligo.dev.o4"),
    ],
)
def test_a_profile_turns_its_site_s_attributes_into_options_and_is_named_while_it_is_off(run, profile, line, option):
    for config in (f'profiles = ["{profile}"]', ALL):
        script, fates = audit(run, config, line)
        assert (f"#SBATCH {option}\n" in script, dropped(fates)) == (True, [])
    assert f"#SBATCH {option}\n" in run("translate --to slurm", ALL, line)[1]
    assert f'profiles = ["{profile}"]' in run("submit -disable -dry-run /dev/null --site hpc", HPC, line)[2]


def test_a_profile_names_only_what_its_rules_read():
    import tomllib

    for name in profiles.NAMES:
        tables = tomllib.loads(profiles.text_of(name))
        read = " ".join(rule["when"] for rule in tables["rules"]).lower()
        spelt = {"use_oauth_services": "oauthservices", "accounting_group": "acctgroup"}
        words = (spelt.get(each, re.sub("[+_]", "", each.lower())) for each in tables["understands"])
        assert [word for word in words if word not in read.replace("_", "")] == []


@pytest.mark.parametrize(
    "line",
    [
        *('+JobFlavour = "workdy"', "+JobFlavour = 5", "+JobFlavour = nextweek", '+JobDurationCategory = "Short"'),
        *("+ProjectName = Bare", "+MaxRuntime = 0", "+RequestRuntime = long", 'Request_OpSysAndVer = "SL6"'),
    ],
)
def test_a_value_that_a_profile_does_not_know_is_a_loss_at_its_own_line(run, line):
    config = ALL + HPC + "[[rules]]\ndefault = { batch_runtime = 600 }"
    assert re.search(
        r"j\.sub:2: .* has no effect, since", run("submit -disable -dry-run - --site hpc", config, line)[2]
    )
    assert "--time=10\n" in audit(run, config, line)[0]
    (verdict,) = json.loads(run("audit --site hpc --format json", config, line, subject=".")[1])["summary"]
    assert verdict["standing"] == "loses"


def test_a_default_time_limit_does_not_undercut_the_job_s_own(run):
    config = '[[rules]]\ndefault = { batch_runtime = 600 }\nwarning = "mind the time"'
    limits = [ads(run, config, f"allowed_execute_duration = {own}")[0]["BatchRuntime"] for own in (60, 6000)]
    assert (limits, "j.sub: mind the time" in run("audit", config)[2]) == (["600", "6000"], True)


def test_profiles_leave_other_jobs_and_the_built_in_pool_alone(run):
    assert ads(run, ALL)[0].keys() == ads(run, "")[0].keys()
    assert run("audit --to local --strict", ALL, '+ProjectName = "p"\n+JobFlavour = "workday"')[0] == 0


def test_default_yields_set_overrides_and_later_rules_see_earlier_ones(run):
    config = """
        [[rules]]
        name = "first"
        default = { request_memory = "2GB", batch_queue = "short", "+Stage" = 1 }
        [[rules]]
        when = "Stage == 1 && RequestMemory > 1000"
        default = { batch_queue = "never" }
        [rules.set]
        batch_project = "big"
    """
    script, fates = audit(run, config, "batch_project = mine")
    assert re.findall(r"--(partition|account|mem)=(\S+)", script) == [
        ("partition", "short"),
        ("account", "big"),
        ("mem", "2048M"),
    ]
    assert "`first`" in fates["batch_queue"]["reason"] and dropped(fates) == []
    assert (fates["batch_project"]["line"], "config.toml:5" in fates["batch_project"]["reason"]) == (9, True)
    assert "--account=mine" in audit(run, config, "batch_project = mine\nrequest_memory = 100")[0]


def test_each_job_of_a_statement_gets_its_own_rules(run):
    text = 'executable = /bin/true\n+JobFlavour = "$(f)"\nqueue f in (espresso, workday, espresso, none)'
    limits = re.findall(r"--time=(\d+)|^exec", run("translate --to slurm", ALL, text=text)[1], re.MULTILINE)
    assert limits == ["20", "", "480", "", "20", "", ""]


@pytest.mark.parametrize(
    ("name", "text"),
    [("j.sbatch", "#!/bin/sh\n#SBATCH --mem=5\ntrue\n"), ("j.xrsl", '&(executable="/bin/true")(memory="5")')],
)
def test_rules_act_on_every_language(run, name, text):
    config = '[[rules]]\ndefault = { request_memory = 900, batch_runtime = 600, environment = "A=1" }'
    script = run("translate --to slurm", config, text=text, name=name)[1]
    assert all(part in script for part in ("--mem=5M", "--time=10", "export A=1"))


@pytest.mark.parametrize(
    ("own", "added"),
    [
        ("", "container_image = /images/el9.sif"),
        ("transfer_input_files = a, b", "container_image = el9.sif"),
        ("transfer_input_files = a\ncontainer_image = old.sif", "container_image = docker://new"),
        ("", "transfer_input_files = a"),
        ("", "max_retries = 3"),
        ("on_exit_remove = ExitCode < 5", "max_retries = 3"),
        ("notification = always", "notification = never"),
        ("hold = true", "hold = false"),
        ("request_memory = 1GB", "retry_request_memory = 2GB, 4GB"),
        ("", "grid_resource = batch slurm"),
        ("", "should_transfer_files = YES"),
        ("arguments = a b", "arguments = c"),
        ("initialdir = /tmp", "x509userproxy = proxy"),
        ("", "accounting_group = g"),
        ("", "output = out.$(Process)"),
        ("request_disk = 5", "request_disk = "),
    ],
)
def test_a_rule_s_command_does_what_the_same_line_would_in_the_file(run, own, added):
    key, _, value = map(str.strip, added.partition("="))
    own = f"transfer_executable = true\n{own}"
    (by_rule,), (by_line,) = ads(run, f'[[rules]]\nset = {{ {key} = "{value}" }}', own), ads(run, "", f"{own}\n{added}")
    for ad in (by_rule, by_line):
        for name in ("QDate", "EnteredCurrentStatus", "GlobalJobId", "GridgateReadByRules"):
            ad.pop(name, None)
    assert by_rule == by_line


def test_variables_are_set_one_by_one_and_requirements_can_be_added_to(run):
    config = """[[rules]]
        default = { environment = "A=rule B=rule" }
        set = { environment = "C=rule", requirements = "$(MY.Requirements:true) && HasY" }"""
    (ad,) = ads(run, config, "environment = A=own;C=own\nrequirements = HasX || HasZ")
    assert (ad["Environment"], ad["Requirements"]) == ('"A=own C=rule B=rule"', "(HasX || HasZ) && HasY")


def test_a_value_stays_text(run):
    config = """[[rules]]\nset = { "+Bare" = "$(MY.Name)", "+Quoted" = '"<$(MY.Name)>"' }"""
    (ad,) = ads(run, config, r'+Name = "a\" || \"$(DOLLAR)ENV(HOME)"')
    assert (ad["Bare"], ad["Quoted"]) == (ad["Name"], f'"<{ad["Name"][1:-1]}>"')


def test_a_dag_s_own_job_is_left_alone(run):
    assert "BatchRuntime" not in ads(run, "[[rules]]\ndefault = { batch_runtime = 5 }", "universe = scheduler")[0]


def test_what_a_route_that_did_not_match_reads_is_not_dropped(run):
    config = HPC + '[[routes]]\nwhen = "Big"\nsites = ["local"]\n[[routes]]\nsites = ["hpc"]'
    assert dropped(audit(run, config, "+Big = false", "")[1]) == []


@pytest.mark.parametrize(
    ("table", "line", "words"),
    [
        ('when = "A >"\nset = { priority = 1 }', 5, "not a ClassAd expression"),
        ("when = '\"text\"'\nset = { priority = 1 }", 5, "must be a condition"),
        ("defaults = { priority = 1 }", 5, "did you mean `default`"),
        ('when = "true"', 4, "needs a line"),
        ("[rules.set]\npriority = 1\nbatch_projet = 'a'", 7, "did you mean batch_project"),
        ("set = { request_memory = 'lots of it' }", 5, "request_memory"),
        ("set = { batch_runtime = '2h' }", 5, "number of seconds"),
        ("set = { executable = 'x' }", 5, "can't change"),
        ("set = { queue = 2 }", 5, "not a submit command"),
        ("set = { priority = [1] }", 5, "must be text"),
        ("set = { batch_project = '$(ProjectName2)' }", 5, "$(MY.projectname2)"),
        ("set = { batch_project = '$(MY.A' }", 5, "not closed"),
        ("set = 5", 5, "must be a table"),
        ("set = { request_memory = '$(MY.Cmd)' }", 5, "for job 0 of j.sub"),
    ],
)
def test_a_bad_rule_is_refused_with_its_line(run, table, line, words):
    for command in ("audit", "translate --to slurm", "submit -dry-run -"):
        status, _, err = run(command, f"[[rules]]\nset = {{ priority = 2 }}\n\n[[rules]]\n{table}")
        assert (status, f"config.toml:{line}:" in err, words in err) == (1, True, True), err


def test_an_unknown_or_misplaced_profile_is_named(run):
    assert "config.toml:1: there is no profile `cren`" in run("audit", 'profiles = ["cren"]')[2]
    assert "move it above" in run("config", HPC + ALL, subject="sites")[2]


def test_rules_act_in_every_way_of_submitting(user):
    user.configure("[[rules]]\nwhen = 'Lab =!= undefined'\nset = { environment = 'LAB=$(MY.Lab)' }")
    description = 'executable = /usr/bin/printenv\narguments = LAB\noutput = {0}.out\n+Lab = "{0}"\nqueue\n'
    user.submit(description.format("file"))
    user.write("node.sub", description.format("node"))
    user.write("a.dag", "JOB a node.sub\n")
    user.run("submit-dag", "a.dag", "--wait")
    from gateway import Gateway

    user.write("api.sub", description.format("api").replace("queue", f"initialdir = {user.folder}\nqueue"))
    Gateway(user.home).submit(user.folder / "api.sub")
    user.wait()
    assert [user.read(f"{way}.out") for way in ("file", "node", "api")] == ["file\n", "node\n", "api\n"]


GPUS = (
    HPC
    + """
attributes = { OpSysAndVer = "AlmaLinux9", HasSingularity = true }
[sites.hpc.features]
v100 = { GPUs_Capability = 7.0, GPUs_GlobalMemoryMb = 16000, GPUs_DeviceName = "V100" }
a100 = { GPUs_Capability = 8.0, GPUs_GlobalMemoryMb = 40000, GPUs_DeviceName = "A100" }
HasAVX2 = "avx2"
"""
)


@pytest.mark.parametrize(
    ("line", "constraint"),
    [
        ("requirements = OpSysMajorVer == 9 && HAS_SINGULARITY", ""),
        ('MY.WantOS = "el9"', ""),
        ("gpus_minimum_capability = 7.5", "a100"),
        ("gpus_minimum_memory = 10GB", "v100|a100"),
        ("gpus_maximum_capability = 7.5\nrequirements = HasAVX2", "avx2&v100"),
        ('require_gpus = DeviceName == "A100"', "a100"),
        ("requirements = CUDACapability >= 8", "a100"),
        ("gpus_minimum_capability = 9", None),
        ('MY.WantOS = "el7"', None),
        ("requirements = OpSysMajorVer == 8", None),
    ],
)
def test_one_declaration_serves_matching_and_translation(run, line, constraint):
    """None: no node meets it."""
    from gateway.placement import match
    from gateway.sites import config
    from translators.ad import Ad
    from translators.classad import classads

    lines = f"request_gpus = 1\n{line}"
    script, fates = audit(run, ALL + GPUS, lines, "--site hpc")
    _, plain, losses = run("translate --site hpc", ALL + GPUS, lines)
    for text in (script, plain):
        assert "".join(re.findall(r"--constraint=\"?([^\s\"]+)", text)) == (constraint or "")
    assert (bool(dropped(fates)), "no node meets it" in losses) == (constraint is None,) * 2
    nodes = [Ad({"Queue": "q", "GPUs": 1, "Features": (gpu, "avx2")}) for gpu in ("v100", "a100")]
    machines = match.advertised(config.parse(GPUS, "").site("hpc"), nodes)
    (job,) = ads(run, ALL, lines)
    needs = match.conditions(Ad({name: classads.parse(value) for name, value in job.items() if value}), machines)
    fitting = [node["Features"][0] for index, node in enumerate(nodes) if all(need.met[index] for need in needs)]
    assert fitting == ([] if constraint is None else re.findall(".100", constraint) or ["v100", "a100"])
