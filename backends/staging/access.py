"""What a job may show to storage. It holds only paths: each transfer reads the files afresh."""

import os
from typing import NamedTuple, Self

from backends.base import CredentialError
from backends.credentials import inspect, places
from translators.classad import own_attributes
from translators.job import Job


class Credential(NamedTuple):
    """One of the two, or neither."""

    proxy: str = ""
    token: str = ""

    def fault(self) -> str:
        try:
            if path := self.proxy or self.token:
                inspect(path).require_fresh("Renew it.")
        except CredentialError as error:
            return str(error)
        return ""


class Access(NamedTuple):
    proxy: str = ""
    token: str = ""
    key_file: str = ""  # these three are for S3
    secret_file: str = ""
    region: str = ""

    @classmethod
    def of(cls, job: Job) -> Self:
        files = (own_attributes.PROXY_FILE, own_attributes.TOKEN_FILE, "EC2AccessKeyId", "EC2SecretAccessKey")
        proxy, token, key, secret = (job.path(name) if name else "" for name in map(job.ad.text, files))
        return cls(proxy, token, key, secret, job.ad.text("AWSRegion"))

    def to_try(self, scheme: str) -> list[Credential]:
        """The credentials to try, in order. Whoever sees a token can use it, so only the job's own is ever sent."""
        nobody, token = [Credential()], [Credential(token=self.token)] * bool(self.token)
        if scheme.startswith(("s3", "http")) or scheme == "dav":
            return nobody + (token + [Credential(self.proxy)] * bool(self.proxy) if scheme == "https" else [])
        if scheme.startswith("+") or scheme in ("osdf", "pelican", "stash"):
            return token + nobody
        usual = Credential(places.default_proxy_file(os.environ))
        has_usual = not self.proxy and not self.token and os.path.exists(usual.proxy) and not usual.fault()
        return token + [Credential(self.proxy)] * bool(self.proxy) + [usual] * has_usual + nobody
