"""The arguments that every kernel begins with, in order. The plainest one has no others."""

from gemmgen import Spec

ARGUMENTS = Spec(dtype="int32", pes=1, inner_n=1, lanes=1, inner_m=1).interface.arguments
