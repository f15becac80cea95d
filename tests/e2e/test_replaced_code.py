"""Names come from the code that ran, whatever has become of its file."""

import os
import re
import resource
import shutil

import pytest
from support import as_nobody, folded, record, run, tool

FOREVER = 600000
NO_BUILD_ID = "-Wl,--build-id=none"
SAMPLERS = ["--sampler=perf", "--sampler=timer"]


class Scene:
    """An ordinary user's copy of library_host, and of the two versions of its library."""

    def __init__(self, build, spawn, folder, dwell):
        self.build, self.spawn, self.folder, self.dwell = build, spawn, folder, dwell
        self.host = shutil.copy(build("library_host.c"), folder / "host")
        self.library, self.output = folder / "libwork.so", folder / "out.dwell"

    def version(self, *flags):
        return self.build("replaceable_library.c", "-shared", "-fPIC", *flags)

    def install(self, *flags):
        shutil.copy(self.version(*flags), self.folder / "next")
        os.rename(self.folder / "next", self.library)

    def start(self, how="plain"):
        process = self.spawn(self.host, how, FOREVER, self.library, **as_nobody())
        assert process.stdout.readline() == "ready\n"
        return process

    def attach(self, command, process, *more, **options):
        words = (command, "-p", process.pid, "--duration=500ms", "-o", self.output, *more)
        return run(self.dwell, *words, **as_nobody(), **options)

    def record(self, *command, options=(), **more):
        return record(
            self.output, *command, options=options, dwell=[self.dwell], **as_nobody(), **more
        )

    def called(self):
        return run(self.dwell, "calls", "--summary", self.output).stdout


@pytest.fixture
def scene(build, spawn, workspace, moved_dwell):
    return Scene(build, spawn, workspace, moved_dwell)


def assert_named(stacks):
    working = stacks.where(lambda stack: "main" in stack and "real_work" in stack).whole
    sampled = stacks.where(lambda stack: not {"[unsampled]", "[kernel]"} & set(stack))
    assert working.total() > 0.8 * sampled.total(), stacks
    assert not stacks.through("never_called")


@pytest.mark.parametrize(
    "flags", [(), (NO_BUILD_ID,), ("-Wl,--hash-style=sysv,-z,noseparate-code",)]
)
def test_a_library_that_was_upgraded_before_the_attach(scene, flags):
    scene.install(*flags)
    process = scene.start()
    scene.install("-DSECOND_VERSION", *flags)
    scene.attach("record", process)
    assert_named(folded(scene.output))
    assert (
        "debugger" not in scene.attach("trace", process, "--follow-calls=2", "^real_work$").stderr
    )
    assert re.search(r"\breal_work\b", scene.called()) and "getppid" in scene.called()
    assert len(set(re.findall(r"libwork\.so\+0x\w+", scene.called()))) == 1  # hidden_work


def test_a_rebuilt_library_finds_its_debug_file(scene):
    scene.install()
    build_id = re.search(r"Build ID: (\w+)", run(tool("readelf"), "-n", scene.library).stdout)[1]
    debug = scene.folder / f".build-id/{build_id[:2]}/{build_id[2:]}.debug"
    debug.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", scene.library, debug)
    process = scene.start()
    scene.library.unlink()
    scene.attach("record", process, env={**os.environ, "DWELL_DEBUG_PATH": str(scene.folder)})
    assert folded(scene.output).ending_in("main", "real_work", "hidden_work")


def test_a_program_that_was_replaced_before_the_attach(scene):
    scene.install()
    process = scene.start()
    os.rename(shutil.copy("/bin/ls", scene.folder), scene.host)
    scene.attach("record", process)
    assert_named(folded(scene.output))


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("change", ["cp second libwork.so", ": >libwork.so", "rm libwork.so"])
def test_a_library_that_changes_during_the_recording(scene, sampler, change):
    scene.install(NO_BUILD_ID)
    scene.library.chmod(0o777)
    shutil.copy(scene.version("-DSECOND_VERSION", NO_BUILD_ID), scene.folder / "second")
    script = f"./host plain 500 ./libwork.so; {change}; sleep 0.1"
    recorded = scene.record("sh", "-c", script, options=[sampler], cwd=scene.folder)
    assert_named(recorded.stacks)
    assert "no names" not in recorded.stderr


def test_a_library_too_large_to_copy_is_cut_during_the_recording(scene):
    scene.install()
    scene.library.chmod(0o777)
    os.truncate(scene.library, 32 << 20)
    script = "./host plain 500 ./libwork.so; : >libwork.so; sleep 0.1"
    recorded = scene.record("sh", "-c", script, cwd=scene.folder)
    assert "libwork.so has no names or callers: it was overwritten in place" in recorded.stderr


@pytest.mark.parametrize("option", [*SAMPLERS, "--heap"])
def test_a_library_that_is_only_in_memory(scene, option):
    scene.install()
    recorded = scene.record(scene.host, "memfd", 500, scene.library, options=[option])
    assert_named(recorded.stacks)
    assert "no names" not in recorded.stderr


def test_calls_in_a_library_that_is_only_in_memory(scene):
    scene.install()
    command = (scene.host, "memfd", 20, scene.library)
    run(
        scene.dwell,
        "trace",
        "-o",
        scene.output,
        "--follow-calls=2",
        "^real_work$",
        "--",
        *command,
        **as_nobody(),
    )
    assert "hidden_work" in scene.called()


def test_code_that_is_moved_to_anonymous_memory(scene):
    scene.install()
    assert_named(scene.record(scene.host, "moved", 500, scene.library).stacks)
    scene.attach("record", scene.start("moved"))
    assert_named(folded(scene.output))


def test_other_code_in_the_place_of_a_library_does_not_get_its_names(scene):
    scene.install()
    stacks = scene.record(scene.host, "foreign", 300, scene.library).stacks
    assert stacks.through("[unknown]") and not stacks.through("real_work")


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_more_libraries_than_descriptors(scene, sampler):
    libraries = [shutil.copy(scene.version(), scene.folder / f"{i}.so") for i in range(300)]
    recorded = scene.record(
        *(scene.host, "plain", 1000, *libraries),
        options=[sampler],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
    )
    assert_named(recorded.stacks)
    assert "no names" not in recorded.stderr
    assert "no lines" not in recorded.stderr
    lines = folded("-lines", "-symbolize=none", scene.output)
    assert not lines.through("real_work")
