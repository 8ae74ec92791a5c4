"""The proxy and token that a job's file names, as the job finds them in its sandbox."""

import posixpath
import re

from translators.classad import own_attributes
from translators.job import SCRATCH, Job
from translators.ledger import Ledger
from translators.translation import Manifest

FOLDER = ".condor_creds"  # where HTCondor keeps a job's tokens

_TOKEN = f"{FOLDER}/scitokens.use"
_COMMANDS = {
    own_attributes.PROXY_FILE: ("proxy", "X509_USER_PROXY", "x509userproxy", "use_x509userproxy"),
    own_attributes.TOKEN_FILE: ("token", "BEARER_TOKEN_FILE", "scitokens_file", "use_scitokens"),
}


def files_of(job: Job) -> dict[str, str]:
    """Each credential's path in the sandbox, with its file on this machine."""
    files = {}
    if proxy := _proxy(job):
        files[_proxy_name(job)] = proxy
    if token := _named(job, own_attributes.TOKEN_FILE):
        services = re.findall(r"\w[\w.-]*", job.ad.text("OAuthServicesNeeded"))
        files |= dict.fromkeys((_TOKEN, *(f"{FOLDER}/{service}.use" for service in services)), token)
    return files


def variables_of(job: Job, manifest: Manifest) -> dict[str, str]:
    """Only for those that could be read when the job was sent."""
    wanted = files_of(job)
    sent = {file.name for file in manifest.files if file.name in wanted} if wanted else set()
    variables = {}
    if _proxy(job) and _proxy_name(job) in sent:
        variables["X509_USER_PROXY"] = f"{SCRATCH}/{_proxy_name(job)}"
    if _TOKEN in sent:
        variables |= {"BEARER_TOKEN_FILE": f"{SCRATCH}/{_TOKEN}", "_CONDOR_CREDS": f"{SCRATCH}/{FOLDER}"}
    return variables


def claim(ledger: Ledger, job: Job, limit: str = "") -> None:
    """`limit` says when the target does not pass a renewed one on."""
    for attribute, (kind, variable, *commands) in _COMMANDS.items():
        commands += ["use_oauth_services"] * (kind == "token")
        for command in commands if job.ad.text(attribute) else ():
            ledger.emulated(command, f"the job gets a private copy of the {kind}, named by {variable}")
            if limit:
                ledger.approximate(command, "", limit)


def _proxy(job: Job) -> str:
    """With ENV/PROXY, an ARC CE gives the job its own delegated one."""
    delegated = any("ENV/PROXY" in name.upper() for name in job.runtime_environments)
    return "" if delegated else _named(job, own_attributes.PROXY_FILE)


def _named(job: Job, attribute: str) -> str:
    return posixpath.normpath(job.path(name)) if (name := job.ad.text(attribute)) else ""


def _proxy_name(job: Job) -> str:
    """As in HTCondor it keeps its name, unless another input has that."""
    proxy = _proxy(job)
    name = posixpath.basename(proxy)
    is_taken = any(item.name == name and posixpath.normpath(job.path(item.source)) != proxy for item in job.inputs)
    return f"{FOLDER}/{name}" if is_taken else name
