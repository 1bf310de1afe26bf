import pytest


@pytest.fixture(params=["duckdb", "sqlite", "postgresql", "mariadb"])
def warehouse(request, on):
    return on(request.param)


@pytest.fixture(params=["duckdb", "sqlite", "postgresql"])
def psql_like(request, on):
    """Those that read strings, client commands and ON CONFLICT much as PostgreSQL does."""
    return on(request.param)
