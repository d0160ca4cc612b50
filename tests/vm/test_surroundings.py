"""What the JVM finds around it, under a real container runtime."""

import shutil

import pytest

from devenv.java import LOGIN, probe_after
from devenv.probe import steps
from devenv.vm import images

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def locale(release, tmp_path_factory):
    """A claim with the data of C.UTF-8, which stock JRE images have and the guest's minimal ones lack."""
    folder = tmp_path_factory.mktemp("locale")
    shutil.copytree("/usr/lib/locale/C.utf8", folder / "C.utf8")
    release.cluster.claim(release.namespace, "locale", folder)
    return {"name": "locale", "persistentVolumeClaim": {"claimName": "locale"}}


@pytest.mark.parametrize(
    ("image", "user"),
    [(images.JRE_DASH, 65532), (images.JRE_BUSYBOX, 1_000_650_000), (images.JRE_NO_SHELL, 1234)],
)
def test_the_passwd_entry_the_locale_and_variables_of_any_name(site, locale, tmp_path, image, user):
    env = {"ledger.batch.size": "50", "ledger-mode": "a\n'b'", "logs": "archive", "run": "nightly"}
    refers = [{"name": "first.name", "value": "a"}, {"name": "second-name", "value": "$(first.name)b"}]
    container = {"name": "task", "securityContext": {"runAsUser": user}, "env": refers}
    container["volumeMounts"] = [{"name": "locale", "mountPath": "/usr/lib/locale"}]
    task = site.run(
        [steps.report("env")],
        bundle=probe_after(tmp_path, LOGIN),
        image=image,
        image_has_shell=image != images.JRE_NO_SHELL,
        env=env,
        pod_template={"spec": {"containers": [container], "volumes": [locale]}},
    )
    assert task.events("task.stdout") == ["jvmpods /tmp", "jvmpods grün-日本"]
    assert {**env, "second-name": "ab"}.items() <= task.xcoms["env"].items()


def test_a_c_library_that_does_not_reach_our_nscd_socket_gets_the_entry_too(site, locale, tmp_path):
    """A mount of the template's own hides that socket, which is as if the library had no client for it."""
    mounts = [
        {"name": "locale", "mountPath": "/usr/lib/locale"},
        {"name": "empty", "mountPath": "/var/run/nscd"},
    ]
    volumes = [locale, {"name": "empty", "emptyDir": {}}]
    task = site.run(
        bundle=probe_after(tmp_path, LOGIN),
        image=images.JRE_DASH,
        pod_template={"spec": {"containers": [{"name": "task", "volumeMounts": mounts}], "volumes": volumes}},
    )
    assert task.events("task.stdout") == ["jvmpods /tmp", "jvmpods grün-日本"]
