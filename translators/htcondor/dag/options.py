"""The options of one run of a DAG, and the names of its files."""

import dataclasses
import posixpath
from dataclasses import dataclass, field

from translators.htcondor.dag.settings import Settings

# The options that the DAG's own process is given, each with DAGMan's flag.
FLAGS = {
    "max_jobs": "-maxjobs",
    "max_idle": "-maxidle",
    "max_pre": "-maxpre",
    "max_post": "-maxpost",
    "max_hold": "-maxhold",
    "auto_rescue": "-autorescue",
    "rescue_from": "-dorescuefrom",
    "rescue_file": "-rescuefile",
    "save_file": "-load_save",
    "priority": "-priority",
    "config": "-config",
    "use_dag_dir": "-usedagdir",
    "outfile_dir": "-outfile_dir",
    "lock_file": "-lockfile",
    "notification": "-notification",
    "force": "-force",
    "import_env": "-import_env",
    "include_env": "-include_env",
    "insert_env": "-insert_env",
    "dagman": "-dagman",
    "dump_rescue": "-dumprescue",
    "site": "--site",
    "pack": "--pack",
}
# For each of these, the flag that turns it on and the one that turns it off.
SWITCHES = {
    "always_run_post": ("-alwaysrunpost", "-dontalwaysrunpost"),
    "suppress_notification": ("-suppress_notification", "-dont_suppress_notification"),
}
_SETTINGS = {
    "max_jobs": "max_jobs_submitted",
    "max_idle": "max_jobs_idle",
    "max_pre": "max_pre_scripts",
    "max_post": "max_post_scripts",
    "max_hold": "max_hold_scripts",
    "auto_rescue": "auto_rescue",
    "priority": "default_priority",
    "always_run_post": "always_run_post",
    "suppress_notification": "suppress_notification",
}
_INHERITED = (
    *("use_dag_dir", "outfile_dir", "auto_rescue", "notification", "suppress_notification", "site", "dagman"),
    *("import_env", "include_env", "insert_env", "pack"),
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """None leaves a matter to the settings."""

    files: tuple[str, ...]
    max_jobs: int | None = None
    max_idle: int | None = None
    max_pre: int | None = None
    max_post: int | None = None
    max_hold: int | None = None
    auto_rescue: int | None = None
    rescue_from: int | None = None
    rescue_file: str = ""
    save_file: str = ""
    priority: int | None = None
    config: str = ""
    use_dag_dir: bool = False
    outfile_dir: str = ""
    lock_file: str = ""
    always_run_post: bool | None = None
    suppress_notification: bool | None = None
    notification: str = ""
    force: bool = False
    import_env: bool = False
    include_env: list[str] = field(default_factory=list)
    insert_env: list[str] = field(default_factory=list)
    dagman: str = ""  # a program to run in the place of ours
    dump_rescue: bool = False
    site: str = ""
    pack: bool = False
    # These concern only the submit.
    update_submit: bool = False
    recurse: bool = False
    recover: bool = False
    batch_name: str = ""
    insert_sub_file: str = ""
    append: list[str] = field(default_factory=list)

    def beside(self, suffix: str) -> str:
        """The name of one of the DAG's files, such as `.lock`."""
        return self.files[0] + suffix

    @property
    def lock(self) -> str:
        return self.lock_file or self.beside(".lock")

    @property
    def debug_log(self) -> str:
        name = self.beside(".dagman.out")
        return posixpath.join(self.outfile_dir, posixpath.basename(name)) if self.outfile_dir else name

    @property
    def rescue_stem(self) -> str:
        """A rescue file's name, without its three digits."""
        return self.beside("_multi.rescue" if len(self.files) > 1 else ".rescue")

    def save_path(self, name: str) -> str:
        """A bare name is in the folder `save_files`."""
        folder = posixpath.dirname(self.files[0]) if self.use_dag_dir else ""
        return posixpath.join(folder, "" if "/" in name else "save_files", name)

    def over(self, settings: Settings) -> Settings:
        given = {setting: value for name, setting in _SETTINGS.items() if (value := getattr(self, name)) is not None}
        return dataclasses.replace(settings, **given)

    def for_subdag(self, file: str, priority: int, *, force: bool) -> "Options":
        inherited = {name: getattr(self, name) for name in _INHERITED}
        return Options(files=(file,), priority=priority or None, force=force, update_submit=True, **inherited)

    def arguments(self) -> list[str]:
        """For the DAG's own process."""
        words = [word for file in self.files for word in ("-dag", file)]
        for name, flag in FLAGS.items():
            value = getattr(self, name)
            for each in value if isinstance(value, list) else [value]:
                if each is not None and each is not False and each != "":
                    words += [flag] if each is True else [flag, str(each)]
        return words + [
            flags[not getattr(self, name)] for name, flags in SWITCHES.items() if getattr(self, name) is not None
        ]
