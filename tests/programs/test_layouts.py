"""Programs that need what lies beside their JARs, each compared with the same command run directly."""

import shutil
import subprocess
from pathlib import Path

import pytest

from devenv import maven
from devenv.java import compile_classes, write_jar
from devenv.site import start_record
from devenv.tools import java_home
from tests.programs.outcome import directly, in_a_pod, spelled

HERE = Path(__file__).parent
FINDER = """class Finder { public static void main(String[] args) throws Exception {
  var jar = java.nio.file.Path.of(Finder.class.getProtectionDomain().getCodeSource().getLocation().toURI());
  for (String name : args) {
    if (name.startsWith("../")) {
      System.out.println(java.nio.file.Files.readString(jar.resolveSibling(name)));
    } else if (name.startsWith("/")) {
      System.out.println(new String(Finder.class.getResourceAsStream(name).readAllBytes()));
    } else {
      System.out.println(Class.forName(name));
    }
  }
  for (String entry : System.getProperty("java.class.path").split(":")) {
    System.out.println(new java.io.File(entry).getName());
  }
} }"""
TIMES = r"^[\d-]+[ T][\d:.,]+Z?|\d+\.\d+ ?s(econds)?|running for [\d.]+"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def finder(path, class_path=""):
    write_jar(path, compile_classes(FINDER), f"Main-Class: Finder\nClass-Path: {class_path}\n")


def library():
    return compile_classes("package library; class Library {}")


def compare(site, folder, words, ignoring="^$", **arguments):
    """Return what both printed."""
    task = site.start_job(folder, spelled(**arguments))
    expected = directly(["java", *words, *arguments.get("args", ())], folder).without(ignoring)
    assert in_a_pod(task).without(ignoring) == expected, task.describe()
    return expected


def test_a_classpath_has_its_folders_settings_and_what_its_manifests_name(site, tmp_path):
    finder(tmp_path / "app/thin.jar", "lib/library.jar")
    write_jar(tmp_path / "app/lib/library.jar", library())
    write_jar(tmp_path / "conf/driver.jar", {"driver.txt": "a driver"})
    write(tmp_path, {"conf/app.conf": "size = 1"})
    job = {"main_class": "Finder", "args": ["library.Library", "/app.conf", "/driver.txt"]}
    command = ["-cp", "conf:conf/driver.jar:app/thin.jar", "Finder"]
    assert compare(site, tmp_path, command, classpath=["conf", "app/thin.jar"], **job).code == 0


def test_a_jar_among_the_files_finds_its_neighbours(site, tmp_path):
    finder(tmp_path / "dist/lib/app.jar", "../../shared/library.jar")
    write_jar(tmp_path / "shared/library.jar", library())
    write(tmp_path, {"dist/etc/app.conf": "size = 1"})
    job = {"jar": "dist/lib/app.jar", "files": ["dist"], "args": ["../etc/app.conf", "library.Library"]}
    assert compare(site, tmp_path, ["-jar", job["jar"]], **job).code == 0


@pytest.mark.slow
def test_a_folder_of_classes_needs_no_jar(site, tmp_path):
    write(tmp_path / "classes", compile_classes(FINDER) | library())
    job = {"classpath": "classes", "main_class": "Finder", "args": ["library.Library"]}
    assert compare(site, tmp_path, ["-cp", "classes", "Finder"], "^(classes|jars)$", **job).code == 0


@pytest.mark.slow
def test_a_class_path_of_its_own_folder_may_have_thousands_of_files(site, tmp_path):
    finder(tmp_path / "app/app.jar", ".")
    write(tmp_path / "app", {f"texts/{number}.txt": f"text {number}" for number in range(3000)} | library())
    job = {"jar": "app/app.jar", "args": ["/texts/2999.txt", "library.Library"]}
    assert compare(site, tmp_path, ["-jar", job["jar"]], **job).code == 0


@pytest.mark.slow
def test_a_modular_application(site, tmp_path):
    sources = {
        "acme.api/module-info.java": "module acme.api { exports api; }",
        "acme.api/api/Rate.java": "package api; public interface Rate {}",
        "acme.rates/module-info.java": """module acme.rates {
          requires acme.api; provides api.Rate with r.Flat;
        }""",
        "acme.rates/r/Flat.java": "package r; public class Flat implements api.Rate {}",
        "acme.app/module-info.java": "module acme.app { requires acme.api; uses api.Rate; }",
        "acme.app/acme/Main.java": """package acme; public class Main { public static void main(String[] a) {
          System.out.println(Main.class.getModule().getName());
          for (var rate : java.util.ServiceLoader.load(api.Rate.class)) {
            System.out.println(rate.getClass().getModule());
          }
        } }""",
    }
    write(tmp_path / "src", sources)
    options = ["-d", "out", "--module-source-path", "src", "-m", "acme.api,acme.rates,acme.app"]
    subprocess.run([java_home() / "bin/javac", *options], cwd=tmp_path, check=True)
    for module in (tmp_path / "out").iterdir():
        classes = {str(path.relative_to(module)): path.read_bytes() for path in module.rglob("*.class")}
        write_jar(tmp_path / f"mods/{module.name}.jar", classes, "Main-Class: acme.Main\n")

    words = ["-p", "mods", "-m", "acme.app/acme.Main"]
    printed = compare(site, tmp_path, words, command=["java", *words], files=["mods"]).stdout
    assert printed == ["acme.app", "module acme.rates"]
    flags, jar = ["-p", "mods", "--add-modules", "acme.app"], "mods/acme.app.jar"
    assert (
        compare(site, tmp_path, [*flags, "-jar", jar], jar=jar, jvm_args=flags, files=["mods"]).stdout
        == printed
    )


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_quarkus_in_its_default_layout(new_site, tmp_path):
    site, jar = new_site(), "quarkus-app/quarkus-run.jar"
    shutil.copytree(maven.build(HERE / "quarkus") / "quarkus-app", tmp_path / "quarkus-app")
    expected = directly(["java", "-jar", jar, "a", "b"], tmp_path).without(TIMES)
    assert (expected.code, "built in a b" in expected.stdout) == (2, True)
    for start in ("cold", "warm"):
        task = site.start_job(tmp_path, spelled(jar=jar, args=["a", "b"], warm_pods=1))
        assert (in_a_pod(task).without(TIMES), start_record(task)["start"]) == (expected, start)
        site.wait_until_warm(1)
    write(tmp_path, {"config/application.properties": "greeting=from the bundle"})
    assert (
        "from the bundle " in compare(site, tmp_path, ["-jar", jar], TIMES, jar=jar, files=["config"]).stdout
    )


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_spring_boot_with_a_folder_of_settings_and_with_loader_path(site, tmp_path):
    shutil.copy(maven.build(HERE / "spring_plugins") / "spring-plugins.jar", tmp_path / "app.jar")
    # That line has the process's id, user and paths.
    write(tmp_path, {"config/application.yaml": "ledger.size: 50\nspring.main.log-startup-info: false"})
    write_jar(tmp_path / "plugins/library.jar", library())
    assert "size 50" in compare(site, tmp_path, ["-jar", "app.jar"], jar="app.jar", files=["config"]).stdout

    job = {
        "files": ["config", "plugins"],
        "properties": {"loader.path": "plugins"},
        "args": ["library.Library"],
    }
    found = compare(site, tmp_path, ["-Dloader.path=plugins", "-jar", "app.jar"], jar="app.jar", **job)
    assert found.stdout[-2:] == ["size 50", "class library.Library"]

    (tmp_path / "config").rename(tmp_path / "settings")
    launcher = "org.springframework.boot.loader.launch.PropertiesLauncher"
    job = {"classpath": ["settings", "app.jar"], "main_class": launcher}
    assert "size 50" in compare(site, tmp_path, ["-cp", "settings:app.jar", launcher], **job).stdout
