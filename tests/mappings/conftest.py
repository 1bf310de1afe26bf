import pytest


@pytest.fixture(params=["duckdb", "sqlite", "postgresql", "mariadb"])
def warehouse(request, on):
    return on(request.param)
