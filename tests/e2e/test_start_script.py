"""A start script that ignores its arguments does its work once, for its own task."""

import pytest

from devenv.waiting import wait_for

SCRIPT = ["/bin/sh", "-c", "echo did the job"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sdk", "job"])
def test_it_fails_without_retries_and_leaves_its_pool_empty(module_site, tmp_path, kind):
    site, options = module_site, {"entrypoint": SCRIPT, "warm_pods": 3, "retries_left": True}
    if kind == "sdk":
        task = site.start(**options)
    else:
        task = site.start_job(tmp_path, f"jar={str(site.bundle / 'probe.jar')!r}", **options)
    assert (task.wait().state, "ArgumentsIgnored: " in task.text()) == ("failed", True), task.describe()
    assert task.events("task.stdout") == ["did the job"]

    def reasons():
        return [pool.get("status", {}).get("reason") for pool in site.release.pools()]

    wait_for(lambda: reasons() == ["ArgumentsIgnored"] and not site.idle_pods(), "an empty pool")
