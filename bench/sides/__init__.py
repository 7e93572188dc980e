"""The sides of the benchmark. A side is one implementation, set up to run one case.

Each function in these modules takes a Problem and builds sides for it. A side's `repeat` holds
only the work that is timed.
"""
