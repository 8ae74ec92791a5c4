"""Why a job is held or fits no machine, and what to type next. It is pure: ads go in, and words come out."""

from gateway.analysis.conditions import Condition, conditions, slots
from gateway.analysis.holds import explain_hold
from gateway.analysis.remedies import advice

__all__ = ["Condition", "advice", "conditions", "explain_hold", "slots"]
