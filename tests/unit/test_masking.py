"""The forms in which a job's secrets are masked, by Airflow's own masker."""

import html
import json
from urllib.parse import quote

import pytest
from airflow.sdk._shared.secrets_masker import DEFAULT_SENSITIVE_FIELDS, _secrets_masker
from jinja2.utils import htmlsafe_json_dumps
from structlog.testing import CapturingLogger

from jvmpods.arguments import as_text
from jvmpods.masking import mask_secrets
from jvmpods_coordinator.airflow.masker import AirflowMasker
from jvmpods_coordinator.launch.job_log import JobLog
from jvmpods_link.protocol.messages import Channel, Data

KEY = 'BEGIN-KEY\r\nhunter2"first\\line\n  hunter2-é@last\n'


@pytest.fixture
def masker(monkeypatch):
    masker = _secrets_masker()
    fresh = {"patterns": set(), "replacer": None, "sensitive_variables_fields": DEFAULT_SENSITIVE_FIELDS}
    for name, value in fresh.items():
        monkeypatch.setattr(masker, name, value)
    return masker


@pytest.mark.parametrize(
    "args",
    [
        ["--password", "hunter2"],
        ["--db.password=hunter2"],
        ["-Djavax.net.ssl.keyStorePassword=hunter2"],
        ["--url=jdbc:postgresql://db/sales?user=etl&password=hunter2&ssl=true"],
        ["--url", "jdbc:sqlserver://db;user=etl;password={hunter2};encrypt=true"],
        ["jdbc:databricks://db:443;UID=etl;PWD=hunter2"],
        ["jdbc:oracle:thin:etl/hunter2@db:1521/sales"],
        ["jdbc:mysql://etl:hunter2@db/sales"],
        ["--conf", "spark.hadoop.fs.s3a.secret.key=hunter2"],
        ["host=db password='hunter2' user=etl"],
        ["-c", "load --user etl --password hunter2 --all"],
        [{"db": {"user": "etl", "password": "hunter2"}}],
        [{"secrets": [{"db": {"value": "hunter2"}}]}],
        ['--config={"db": {"url": "jdbc:h2:mem:;PASSWORD=hunter2"}}'],
        [{"config": json.dumps({"token": "hunter2"})}],
        ['run with {"password": "hunter2"} now'],
        ["db:\n  user: etl\n  password: hunter2\n  name: sales\n"],
    ],
    ids=str,
)
def test_a_password_is_found_inside_an_argument_and_nothing_else_is_hidden(masker, args):
    mask_secrets(args)
    assert masker.redact("hunter2 of sales, for encrypt=true") == "*** of sales, for encrypt=true"
    assert [masker.redact(as_text(each)) for each in args] == [
        as_text(each).replace("hunter2", "***") for each in args
    ]


def test_what_the_job_decodes_is_masked_too(masker):
    mask_secrets(
        {"url": "https://db/?token=hunter%402&useProxy=false", "PWD": "/work"}, [{"password": 123456}]
    )
    assert masker.redact("hunter@2 123456 false /work") == "*** *** false /work"


@pytest.mark.parametrize("known", [True, False])
def test_a_secret_of_several_lines_is_masked_line_by_line_and_in_json(masker, known):
    inner = {"key" if known else "private_key": KEY}
    if known:
        masker.add_mask(KEY)
    args = [inner, json.dumps(inner), {"nested": json.dumps(inner)}]
    mask_secrets(args)
    for line in (*KEY.split("\n"), *map(as_text, args)):
        assert "hunter2" not in masker.redact(line)


@pytest.mark.parametrize(
    "escape",
    [
        htmlsafe_json_dumps,
        lambda text: json.dumps(htmlsafe_json_dumps(text)),
        lambda text: json.dumps(json.dumps(text, ensure_ascii=False)),
        lambda text: json.dumps(text).replace("/", "\\/"),
        lambda text: quote(text, safe="@'").lower(),
        lambda text: quote(quote(text)),
        html.escape,
    ],
)
def test_a_known_secret_is_masked_whichever_characters_its_encoder_escapes(masker, escape):
    secret = "hunter2\"p@ss /&é\\\\<'\t🔑hunter2&"
    masker.add_mask(secret)
    argument = f"before {escape(secret)} after"
    mask_secrets([argument])
    assert masker.redact(argument).replace('"', "").replace("\\", "") == "before *** after"


@pytest.mark.parametrize(
    "printed",
    [
        r"Kk4\"m é\\P'w~<7",
        r"Kk4\"m \u00e9\\P'w~<7",
        r"""Kk4"m é\\P\'w~<7""",
        "Kk4%22m+%C3%A9%5CP%27w%7E%3C7",
        "Kk4%22m%20%C3%A9%5CP%27w%7E%3C7",
        "Kk4&quot;m é\\P&apos;w~&lt;7",
    ],
)
def test_a_secret_is_masked_when_the_job_itself_has_escaped_it(masker, printed):
    mask_secrets({"DB_PASSWORD": "Kk4\"m é\\P'w~<7"})
    assert masker.redact(f"used {printed}.") == "used ***."


def test_masking_again_adds_no_mask(masker):
    inputs = {"DB_PASSWORD": 'Kk4"m é\\&%$$7', "private_key": KEY}
    mask_secrets(inputs)
    first = set(masker.patterns)
    for _ in range(3):
        mask_secrets(inputs)
    assert masker.patterns == first


def test_a_line_is_masked_before_the_supervisor_copies_it_to_the_workers_stdout(masker):
    masker.add_mask("hunter2")
    logger = CapturingLogger()
    log = JobLog(AirflowMasker(), named=lambda name: logger)
    log.write(Data(0, Channel.STDOUT, b"with hunter2\n"))
    log.flush()
    assert [call.args for call in logger.calls] == [("with ***",)]


def test_a_known_secret_is_masked_as_a_url_has_it(masker):
    masker.add_mask("hunter2 @/+")
    mask_secrets(["https://db/?key=hunter2%20%40%2F%2B&other=hunter2+%40%2F%2B"])
    assert masker.redact("hunter2%20%40%2F%2B hunter2+%40%2F%2B") == "*** ***"


def test_the_start_of_a_known_secret_does_not_become_a_mask_that_would_bare_its_end(masker):
    masker.add_mask("hunter2;and-more")
    mask_secrets(["jdbc:h2:mem:;password=hunter2;and-more"])
    assert masker.redact("hunter2;and-more, hunter2") == "***, hunter2"


@pytest.mark.parametrize(
    "unit", ["a", "-a ", "a=", "://a:", "password={", "[", 'token="\\', "jdbc:oracle:a:b/"]
)
def test_the_search_gets_past_the_longest_argument(masker, unit):
    mask_secrets([unit * (128 * 1024 // len(unit)), "--password=hunter2"])
    assert masker.redact("hunter2") == "***"
