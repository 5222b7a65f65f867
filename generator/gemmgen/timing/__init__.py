"""How fast a design runs, by arithmetic rather than simulation."""

from gemmgen.timing.prediction import Prediction, call_cycles, merge_calls, predict, predict_work

__all__ = ["Prediction", "call_cycles", "merge_calls", "predict", "predict_work"]
