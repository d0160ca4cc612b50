"""The real logging libraries' output: as it was recorded, and in the slow tests as they print it now."""

import pytest

from jvmpods_coordinator.output.excerpt import EARLIER
from tests.logs import libraries
from tests.logs.printed import ERR, OUT

SOURCES = [
    libraries.recorded,
    pytest.param(libraries.run, marks=[pytest.mark.slow, pytest.mark.timeout(1200)]),
]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", libraries.PROGRAMS)
def test_levels_traces_and_the_cause(job, source, name):
    output = source(name)
    printed = job().print(output, OUT).end()

    def levels(words):
        return {level for level, text in printed.records if words in text}

    assert "\n".join(printed.texts) + "\n" == output.decode().replace("\r\n", "\n")
    assert levels("said at debug") == (set() if "spark" in name else {"debug"})
    assert levels("said at info") == levels("plain ERROR") == {"info"}
    assert levels("said at warning") == levels("handled at warning") == {"warning"}
    assert levels("said at error") == levels("handled at error") == levels("in two lines") == {"error"}
    assert not [text for text in printed.texts if text.startswith(("\t", "Caused by"))]
    level, thrown = [record for record in printed.records if "the job broke" in record[1]][-1]
    assert (level, "the root cause" in thrown) == ("error", True)

    excerpt = printed.excerpt()
    assert "java.lang.IllegalStateException: the job broke\n\tat Speak.failure(" in excerpt
    assert "\nCaused by: java.lang.ArithmeticException: the root cause\n" in excerpt
    cause = excerpt.partition(EARLIER)[0]
    assert not [words for words in ("handled at", "between", "not the root", "INFO") if words in cause]

    assert job().print(output, ERR, size=211).end().records == printed.records


@pytest.mark.parametrize("name", [name for name in libraries.PROGRAMS if name.endswith("json")])
def test_an_exception_that_is_only_logged_as_json_is_quoted(job, name):
    output = libraries.recorded(name).partition(b"plain ERROR")[0]
    excerpt = job().print(output).excerpt()
    assert "java.io.IOException: handled at error\nin two lines" in excerpt
    assert "{" not in excerpt


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("name", "cause"), libraries.PYSPARK.items())
def test_pythons_traceback_is_one_error(job, source, name, cause):
    printed = job().print(source(name)).end()
    [(level, traceback)] = [record for record in printed.records if record[1].startswith("Traceback")]
    assert (level, cause in traceback) == ("error", True)
    assert not [text for text in printed.texts if text.startswith(("\t", "  File"))]
    assert cause in printed.excerpt()
