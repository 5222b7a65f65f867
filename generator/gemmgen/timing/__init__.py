"""How fast a design runs, by arithmetic rather than simulation."""

from gemmgen.timing.prediction import Prediction, merge_calls, predict, predict_work

__all__ = ["Prediction", "merge_calls", "predict", "predict_work"]
