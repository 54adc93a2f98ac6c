from tests.core.conftest import bench  # noqa: F401
