"""Made-up inputs that the source accepts, and that look for trouble."""

from mo.verify.inputs.search import Trial, TrialSearch, describe
from mo.verify.inputs.ties import Limits
from mo.verify.inputs.usage import Landmarks

__all__ = ["Landmarks", "Limits", "Trial", "TrialSearch", "describe"]
