"""Flyway's and Liquibase's command lines on PostgreSQL, with the migrations in the bundle."""

import base64
import json
import shutil
from pathlib import Path

import pytest

from devenv import maven
from devenv.waiting import wait_for
from tests.programs.outcome import directly, in_a_pod, spelled
from tests.programs.recipes import start_recipe

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

HERE = Path(__file__).parent
COUNT = 120
TIMES = r"\d\d:\d\d[:.]\d+s?"
# Both programs would call their makers. With an empty hosts file, no name resolves either.
JVM_ARGS = ["-Djdk.net.hosts.file=/dev/null", "-XX:TieredStopAtLevel=1"]
FLYWAY_ENV = {"REDGATE_DISABLE_TELEMETRY": "true", "JAVA_ARGS": " ".join(JVM_ARGS)}


@pytest.fixture
def bundle(tmp_path, postgres, warehouse):
    """Half way through, a migration reads a table that holds the password, and prints that."""
    postgres.query(f"CREATE TABLE {warehouse.login}_vault AS SELECT '{warehouse.password}' AS password")
    postgres.query(f"GRANT SELECT ON {warehouse.login}_vault TO {warehouse.login}")
    statements = ["CREATE TABLE notes (text text)"]
    statements += [f"INSERT INTO notes VALUES ('grün {number}')" for number in range(2, COUNT + 1)]
    statements[COUNT // 2] = f"""DO 'BEGIN
        RAISE WARNING ''It is %.'', (SELECT password FROM {warehouse.login}_vault); END'"""
    (folder := tmp_path / "dags/db/migrations").mkdir(parents=True)
    for number, sql in enumerate(statements, 1):
        (folder / f"V{number:03}__größe {number}.sql").write_text(f"{sql};\n", encoding="utf-8")
    return tmp_path / "dags"


def places_with_the_password(site, postgres, warehouse, start):
    """Return the task, and those of Kubernetes' records that had the password while it ran."""
    with postgres.locked(f"{warehouse.login}_vault") as held_up:
        task = start()
        wait_for(lambda: held_up() or task.done, "the migration that reads the password", 300)
        assert not task.done, task.describe()
        cluster, namespace, pod = site.cluster, site.namespace, site.pod_of(task)
        kinds = ("Pod", "JvmTask", "JvmPool", "ConfigMap", "Event")
        places = {kind: json.dumps(cluster.list(kind, namespace)) for kind in kinds}
        stored = [value for found in cluster.list("Secret", namespace) for value in found["data"].values()]
        places["Secret"] = str([base64.b64decode(value) for value in stored])
        places |= {name: cluster.pod_log(namespace, pod, name) for name in ("task", "sidecar")}
        assert task.ti.id in places["Pod"]
    task.wait(300)
    places["operator"] = site.release.operator_log()
    places["Airflow"] = task.text() + task.worker.output.read_text() + str(task.ti.reports)
    return task, [place for place, text in places.items() if warehouse.token in text]


def notes(warehouse):
    return warehouse.query("SELECT count(*), max(text) FROM notes")


@pytest.fixture
def flyway(cluster, tmp_path):
    """Its folder, which is also /flyway in an image that has the name and the layout of Flyway's."""
    home = tmp_path / "flyway"
    shutil.copytree(maven.build(HERE / "flyway") / "lib", home / "lib")
    shutil.copy(HERE / "flyway/flyway", home)
    env = {**FLYWAY_ENV, "PATH": "/flyway:/opt/java/openjdk/bin:/usr/bin:/bin"}
    layout = {"entrypoint": ["flyway"], "cmd": ["-?"], "working_dir": "/flyway", "env": env}
    cluster.node.publish_image("flyway/flyway:12", like=cluster.node.build_image({"/flyway": home}, **layout))
    return home


def flyway_directly(flyway, warehouse, folder, *options):
    login = {
        "FLYWAY_URL": warehouse.url,
        "FLYWAY_USER": warehouse.login,
        "FLYWAY_PASSWORD": warehouse.password,
    }
    command = [flyway / "flyway", "migrate", f"-locations=filesystem:{folder}", "-skipCheckForUpdate"]
    outcome = directly([*command, *options], flyway, {**FLYWAY_ENV, **login})
    return outcome.without(TIMES).masked(warehouse.password)


def test_the_recipe_for_flyway(module_site, postgres, warehouse, flyway, bundle):
    expected = flyway_directly(flyway, warehouse, bundle / "db/migrations")
    assert (expected.code, notes(warehouse)) == (0, "118|grün 99"), expected
    warehouse.empty()

    task, leaks = places_with_the_password(
        module_site, postgres, warehouse, lambda: start_recipe(module_site, bundle, "Flyway")
    )
    assert in_a_pod(task).without(TIMES) == expected, task.describe()
    assert (leaks, notes(warehouse)) == ([], "118|grün 99")
    assert "It is ***." in task.text()


def test_flyway_sees_a_migration_that_has_changed_since_the_last_run(module_site, warehouse, flyway, bundle):
    assert in_a_pod(start_recipe(module_site, bundle, "Flyway", run_id="first")).code == 0
    (bundle / "db/migrations/V007__größe 7.sql").write_text("INSERT INTO notes VALUES ('grün 0');\n")
    expected = flyway_directly(flyway, warehouse, bundle / "db/migrations")
    task = start_recipe(module_site, bundle, "Flyway", run_id="second")
    assert in_a_pod(task).without(TIMES) == expected, task.describe()
    assert (task.state, "checksum mismatch for migration version 007" in task.text()) == ("failed", True)


def test_flyway_needs_the_recipes_flag_to_fail_on_a_wrong_folder(module_site, warehouse, flyway, bundle):
    assert flyway_directly(flyway, warehouse, "/absent").code == 0
    task = start_recipe(module_site, bundle, "Flyway", {"filesystem:/flyway/sql": "filesystem:/absent"})
    expected = flyway_directly(flyway, warehouse, "/absent", "-failOnMissingLocations=true")
    assert (in_a_pod(task).without(TIMES), task.state) == (expected, "failed"), task.describe()


def test_liquibase_with_its_login_in_a_file(site, postgres, warehouse, bundle, tmp_path):
    shutil.copytree(maven.build(HERE / "liquibase") / "lib", bundle / "liquibase")
    (bundle / "db/changelog.yaml").write_text(
        "databaseChangeLog: [{includeAll: {path: migrations, relativeToChangelogFile: true}}]"
    )
    settings = (
        f"url={warehouse.url}\nusername={warehouse.login}\nliquibase.analytics.enabled=false\npassword="
    )
    main_class = "liquibase.integration.commandline.LiquibaseCommandLine"
    args = ["update", "--changelog-file=db/changelog.yaml"]

    by_hand = shutil.copytree(bundle, tmp_path / "by-hand")
    (by_hand / "liquibase.properties").write_text(settings + warehouse.password)
    expected = directly(["java", *JVM_ARGS, "-cp", "liquibase/*", main_class, *args], by_hand)
    assert (expected.code, notes(warehouse)) == (0, "118|grün 99"), expected
    warehouse.empty()

    job = spelled(
        classpath="liquibase",
        main_class=main_class,
        args=args,
        jvm_args=JVM_ARGS,
        files=["db"],
        file_contents={"liquibase.properties": settings + "{{ conn.warehouse.password }}"},
    )
    task, leaks = places_with_the_password(site, postgres, warehouse, lambda: site.start_job(bundle, job))
    assert in_a_pod(task).without(TIMES) == expected.without(TIMES).masked(warehouse.password), (
        task.describe()
    )
    assert (leaks, notes(warehouse)) == ([], "118|grün 99")
    assert "It is ***." in task.text()


@pytest.mark.parametrize("where", ["command", "env"])
def test_migrations_that_were_left_out_of_files_get_a_warning(module_site, flyway, bundle, where):
    """Flyway itself succeeds, having found nothing."""
    location = "filesystem:db/migrations"
    changes = {'files={"db/migrations": "/flyway/sql"},': "", ', "-failOnMissingLocations=true"': ""}
    if where == "command":
        changes["filesystem:/flyway/sql"] = location
    else:
        changes[', "-locations=filesystem:/flyway/sql"'] = ""
        changes["env={"] = f'env={{"FLYWAY_LOCATIONS": "{location}",'
    task = start_recipe(module_site, bundle, "Flyway", changes, run_id=f"left-out-{where}").wait(300)
    warnings = [record["event"] for record in task.records() if record.get("level") == "warning"]
    assert any("db/migrations" in text and "`files`" in text for text in warnings), task.describe()
