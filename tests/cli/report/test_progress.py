"""Long work shows on a terminal's stderr, and leaves nothing there."""

import contextlib
import json
import os
import pty
import re
import select
import signal
import subprocess
import termios
from pathlib import Path

import pytest
from cli_helpers import MOCK, f32, faulty, write_f32
from command import TIMEOUT_SECONDS, start
from tensor_files import read_safetensors, write_npy

ERASE_LINE = b"\r\x1b[K"


class OnTerminal:
    """A command whose stderr is a terminal. The mock's calls last until `finish` is called."""

    def __init__(self, line, *words, columns=0, **options):
        self.terminal, commands_end = pty.openpty()
        termios.tcsetwinsize(self.terminal, (24, columns))
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": commands_end}
        self.process = start(line, *words, env={"MOCK_WAITS": "1"}, **streams | options)
        os.close(commands_end)
        self.shown = b""

    def read_more(self):
        ready, _, _ = select.select([self.terminal], [], [], TIMEOUT_SECONDS)
        assert ready, self.shown
        self.shown += os.read(self.terminal, 4096)

    def wait_for(self, pattern):
        while not re.search(pattern, self.shown):
            self.read_more()

    def read_to_end(self):
        with contextlib.suppress(OSError):  # which is how a terminal says that its writers are gone
            while True:
                self.read_more()

    def finish(self):
        """Returns what the command wrote, if its stderr was replaced by a pipe."""
        _, piped = self.process.communicate(timeout=TIMEOUT_SECONDS)
        return piped

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        os.close(self.terminal)


@pytest.fixture
def on_terminal():
    """Starts commands, and ends those that are still running after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *words, **options: stack.enter_context(
            contextlib.closing(OnTerminal(*words, **options))
        )


def test_one_long_call_shows_only_on_a_terminal_and_is_erased(on_terminal):
    write_f32("x", [2])
    line = "forward x --eps 0 -o y.safetensors --backend"
    piped = on_terminal(line, MOCK, stderr=subprocess.PIPE)
    command = on_terminal(line, MOCK)
    command.wait_for(rb"computing y, \d")
    assert b", 0 s" not in command.shown
    assert piped.finish() == b""
    assert piped.process.returncode == 0

    command.finish()
    command.read_to_end()
    assert command.shown.endswith(ERASE_LINE)
    assert b"\n" not in command.shown
    assert command.process.returncode == 0
    assert read_safetensors("y.safetensors") == {"y": f32([1])}


def test_an_interrupt_erases_it(on_terminal):
    write_f32("x", [2])
    command = on_terminal(
        "forward x -o y.npy --backend",
        MOCK,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    command.wait_for(b"computing y")
    command.process.send_signal(signal.SIGINT)
    command.read_to_end()
    assert command.shown.endswith(ERASE_LINE)
    assert command.process.wait() == -signal.SIGINT


def test_each_command_shows_its_percentage_and_erases_it_before_an_error(on_terminal):
    """The input is practically endless, until the test cuts it short."""
    write_npy("x", (1 << 26, 1024))
    Path("y.npy").write_text("old")
    slowly = "--backend reference --output-dtype f16 -o y.npy"  # so that little is written
    commands = {
        b"computing y: 0%": on_terminal(f"forward x {slowly}"),
        b"computing dx: 0%": on_terminal(f"backward x --grad x {slowly}"),
        b"comparing array: 0%": on_terminal("diff x x"),
        b"checking your tensors: 0%": on_terminal("check cpu reference x"),
    }
    for stage, command in commands.items():
        command.wait_for(stage)

    os.truncate("x", 1000)
    for command in commands.values():
        command.read_to_end()
        message = command.shown.split(ERASE_LINE)[-1]
        assert re.fullmatch(rb"rmsnorm: .*x: it was (cut short|changed) while .*\r\n", message)
        assert command.process.wait() == 2
    assert sorted(os.listdir()) == ["x", "y.npy"]
    assert Path("y.npy").read_text() == "old"


def test_a_line_is_cut_between_characters_by_their_width(on_terminal):
    """Each of these characters takes three bytes and two columns."""
    name = "語" * 100
    header = json.dumps({name: {"dtype": "F32", "shape": [1 << 36], "data_offsets": [0, 1 << 38]}})
    Path("x").write_bytes(len(header).to_bytes(8, "little") + header.encode())
    os.truncate("x", 8 + len(header) + (1 << 38))
    command = on_terminal("diff x x", columns=140)
    command.wait_for(rb"\x1b\[K")
    assert command.shown.startswith(f"\rcomparing {'語' * 64}\x1b[K".encode())


def test_conform_shows_its_case(on_terminal):
    command = on_terminal("conform", faulty("hang"))
    command.wait_for(rb"\rcase \d+ of \d+, 0 failed")
    assert b"\n" not in command.shown
