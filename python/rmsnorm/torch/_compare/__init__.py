"""Finds the norm at which two models part. `a` is a model, and `b` is a model or a *dump*.

`compare.compare` takes these steps:

1. `recording` runs each model, and keeps every *call* of a norm. `dumps` reads calls from tensors.
   `borrowing` puts each model back as it was.
2. `pairing` finds the call of b that corresponds to each call of a.
3. `pair` lays the tensors of both calls out as `rows`, and measures how far apart they are.
4. `judging` asks whether b's norm computes what a's does, on b's own input and on revealing rows.
   `replay` runs the layers again, `formula` says what a's computes, and `causes` names a fault.
5. `drift` says how far apart rounding alone may have moved the two inputs.
6. `verdicts` joins those two answers, and `report` holds and prints the result.

Steps 4 and 5 are independent. So no norm is blamed for what came before it, and a fault is found
however much the models have already parted.
"""
