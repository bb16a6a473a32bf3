"""`for job in take_jobs(counter)` yields numbers that no other thread gets, until none is left, or a stop."""

from typing import Any

from numba import extending, types
from numba.core import imputils

from netloupe.engine.cancellation import STOP, TAKEN, TOTAL
from netloupe.engine.kernels.simd.compiler import INDEX, intrinsic


class _Jobs(types.SimpleIteratorType):  # type: ignore[misc]
    pass


class _JobsModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Jobs) -> None:
        super().__init__(manager, kind, INDEX.as_pointer())


def _next(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    taken, total, stop = (builder.gep(args[0], [INDEX(place)]) for place in (TAKEN, TOTAL, STOP))
    job = builder.atomic_rmw("add", taken, INDEX(1), "monotonic")
    going = builder.icmp_signed("==", builder.load_atomic(stop, "monotonic", 8), INDEX(0))
    result.set_valid(builder.and_(going, builder.icmp_signed("<", job, builder.load(total))))
    result.yield_(job)


extending.register_model(_Jobs)(_JobsModel)
extending.lower_builtin("iternext", _Jobs)(imputils.iternext_impl(imputils.RefType.UNTRACKED)(_next))


@intrinsic
def take_jobs(_: Any, counter: Any) -> Any:
    return _Jobs("Jobs", types.int64)(counter), lambda c, b, _, args: c.make_array(counter)(c, b, args[0]).data
