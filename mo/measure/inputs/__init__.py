"""Made-up inputs that the source accepts, and that look for trouble."""

from mo.measure.inputs.search import Trial, TrialSearch, describe
from mo.measure.inputs.ties import Limits
from mo.measure.inputs.usage import Landmarks

__all__ = ["Landmarks", "Limits", "Trial", "TrialSearch", "describe"]
