import secrets
from urllib.parse import urlsplit

import pytest

from devenv.celery_stack import start_postgres


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with start_postgres(tmp_path_factory.mktemp("postgres") / "postgres.log") as server:
        yield server


class Warehouse:
    """A login with a schema of its own, whose password a careless shell would change."""

    def __init__(self, postgres):
        self._postgres = postgres
        self.login = f"user_{secrets.token_hex(4)}"
        self.token = secrets.token_hex(8)
        self.password = f'$HOME "{self.token}" *'
        self.port = urlsplit(postgres.url).port
        self.url = f"jdbc:postgresql://127.0.0.1:{self.port}/postgres"
        postgres.query(f"CREATE ROLE {self.login} LOGIN PASSWORD '{self.password}'")
        self.empty()

    def empty(self):
        self._postgres.query(
            f"DROP SCHEMA IF EXISTS {self.login} CASCADE; CREATE SCHEMA AUTHORIZATION {self.login}"
        )

    def query(self, sql):
        return self._postgres.query(f"SET ROLE {self.login}; {sql}")


@pytest.fixture
def warehouse(postgres, supervised):
    """It is also Airflow's connection `warehouse`."""
    made = Warehouse(postgres)
    where = {"host": "127.0.0.1", "port": made.port, "schema": "postgres"}
    supervised.api.connections["warehouse"] = {**where, "login": made.login, "password": made.password}
    return made
