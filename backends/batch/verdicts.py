"""The ways in which any batch system can end a job."""

from enum import Enum

from backends.base import HoldCode, PermanentError
from translators.reasons import Cause


class EndCause(Enum):
    TIME = HoldCode.EXECUTE_DURATION, "it reached its time limit. Raise batch_runtime"
    CPU_TIME = HoldCode.EXECUTE_DURATION, "it reached its limit of CPU time. Ask for more"
    MEMORY = HoldCode.OUT_OF_RESOURCES, "it ran out of memory. Raise request_memory"
    CANCELLED = HoldCode.SITE, "it was cancelled at the site. Release it to run it again"
    DEADLINE = HoldCode.SITE, "it could not finish by its deadline. Set a later one"
    NODE_FAILED = HoldCode.SITE, "its node failed"
    NOT_STARTED = HoldCode.SITE, "its node did not start"
    PREEMPTED = HoldCode.SITE, "it had to make way for another job"
    OTHER = HoldCode.SITE, "ask the site what that means, or release it to run it again"

    @property
    def evicts(self) -> bool:
        return self in (EndCause.NODE_FAILED, EndCause.NOT_STARTED, EndCause.PREEMPTED)

    def verdict(self, what: str) -> PermanentError:
        """`what` is the start of the sentence, with the system's own words."""
        code, meaning = self.value
        return PermanentError(
            f"{what}: {meaning}.", code, cause=Cause.OUT_OF_MEMORY if self is EndCause.MEMORY else Cause.OTHER
        )
