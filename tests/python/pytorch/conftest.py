"""pytest puts this file's folder on sys.path, so that the tests beneath it find its helpers.

The folder mirrors python/rmsnorm/torch. It is not called `torch`, since that could shadow PyTorch.
"""

import pytest

pytest.register_assert_rewrite("pairs")
